"""Where a sampler resumes in a run directory."""

import logging

import numpy as np

from rc_car_rl.env.car_env import CarEnv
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
