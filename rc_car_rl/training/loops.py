"""The loops that need no ROS: learning on the simulator, and training on what a run holds."""

import threading
from contextlib import closing
from shlex import quote

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.touch_log import log_touches
from rc_car_rl.training.trainer import Trainer, open_trainer


def learn(run: RunDir, config: Config, stop: threading.Event, on_progress: OnProgress) -> None:
    """Drive a rollout, train on it, and repeat: the nodes' loop, taking turns in one process."""
    config = run.in_own_colours(config)
    env = SimEnv(config)
    with run.held_by("sampler"):
        log_touches(env.touches, run)
        policies = PolicySwitch(run, env.config, lens=env.car.lens)
        sampler = resume_sampler(run, env, config.seed, simulated=True, policies=policies)
        with (
            closing(sampler.recorder),
            open_trainer(run, config, policies.offer, simulated=True) as trainer,
        ):
            while not stop.is_set():
                trainer.ingest(stop)
                if trainer.has_started or sampler.finished:
                    while trainer.updates_owed and not stop.is_set():
                        trainer.update()
                on_progress(sampler.steps, config.total_steps)
                if sampler.finished or stop.is_set():
                    break
                if policies.why_stand:
                    trainer.finish()
                if policies.why_stand:  # The trainer did not mend it, and nobody else will.
                    raise PolicyError(policies.why_stand)
                rollout = sampler.drive()
                policies.review(rollout.episode, rollout.intents)
                sampler.recorder.wait()


def train(
    run: RunDir, config: Config, updates: int | None, stop: threading.Event, on_progress: OnProgress
) -> Trainer:
    """Do ``updates`` more, or as many as the cap on updates per step still allows."""
    with open_trainer(run, config) as trainer:
        trainer.ingest(stop)
        if not (trainer.learns_from.steps or stop.is_set()):
            raise RcCarError(f"nothing to train on: {_why_nothing(run, trainer)}")
        total = trainer.updates_owed if updates is None else updates
        for done in range(total):
            if stop.is_set():
                break
            trainer.update()
            on_progress(done + 1, total)
    return trainer


def _why_nothing(run: RunDir, trainer: Trainer) -> str:
    aside, edit = trainer.catalog.aside, f"rc-car-rl episodes {quote(str(run.path))}"
    if steps := aside["unlabelled_steps"]:
        return (
            f"{steps} steps in {run.path} have no collision signal, so their labels are unknown. "
            f"Mark any crashes with `{edit} EPISODE --crash-at N`, and then say that there are no "
            f"others: {edit} --all --vouch. Or let a teacher mark them, as docs/teacher.md shows"
        )
    if not trainer.holdout.steps and aside["excluded_steps"]:
        return f"every episode in {run.path} is excluded; `{edit} --all --restore` undoes that"
    held = "only holdout" if trainer.holdout.steps else "no usable"
    return f"{run.path} has {held} bags; drive or ingest more"
