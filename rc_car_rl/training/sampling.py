"""A sampler on a run directory: where it resumes, and which policy it drives with."""

import logging

import numpy as np

from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.core.files import write_whole
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.explore import Explorer
from rc_car_rl.policy.file import unpack_policy
from rc_car_rl.policy.model_driver import ModelDriver
from rc_car_rl.policy.tensor_file import read_bytes
from rc_car_rl.rollouts.sampler import Sampler
from rc_car_rl.training.run_dir import RunDir, bags_in

log = logging.getLogger(__name__)


def resume_sampler(run: RunDir, env: CarEnv, seed: int | None, *, simulated: bool) -> Sampler:
    run.recover_bags()
    driven = run.driven()
    # By the count of folders, so that a resumed run repeats neither its draws nor its bag ids.
    folders = len(bags_in(*run.drives.values(), run.quarantine, run.discarded))
    rng = np.random.default_rng(None if seed is None else (seed, folders))
    sampler = Sampler(env, run.drives, driven, simulated=simulated, rng=rng)
    if sampler.steps:
        log.info("resuming at step %d", sampler.steps)
    return sampler


class PolicyIntake:
    """Gives the explorer each usable policy, starting with the one that it last drove with."""

    def __init__(self, run: RunDir, config: Config, explorer: Explorer) -> None:
        self._run, self._config, self._explorer = run, config, explorer
        self._driving = b""
        for file in (run.sampler_policy, run.policy_file(run.newest_version())):
            if file.exists() and not self._driving:
                self.offer(read_bytes(file))

    def offer(self, data: bytes) -> None:
        if data == self._driving:
            return
        try:
            driver = ModelDriver(unpack_policy(data), self._config).warmed_up()
        except PolicyError as error:
            current = self._explorer.policy
            kept = f"policy {current.version}" if current else "random actions"
            log.warning("refused a policy, and going on with %s: %s", kept, error)
            return
        self._explorer.policy, self._driving = driver, data
        try:
            write_whole(self._run.sampler_policy, data)
        except OSError as error:
            log.warning("can't save policy %d for the next start: %s", driver.version, error)
