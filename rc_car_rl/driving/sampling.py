"""Where a sampler resumes in a run directory."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.run.directory import RunDir, bags_in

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


@contextmanager
def sampler_in(run: RunDir, env: CarEnv, config: Config, *, trains: bool) -> Iterator[Sampler]:
    """In the sampler node's place. Only one that ``trains`` changes a config that the run has."""
    if simulated := env.car.is_simulated:
        run.refuse_real_drives()
    with run.held_by("sampler"):
        if trains or not run.has_config:
            run.adopt(config, drives=True)
        seed = None if env.state is None else config.seed
        sampler = resume_sampler(run, env, seed, simulated=simulated)
        with closing(sampler.recorder):
            yield sampler
