"""Training a student: by cloning recorded drives, and by DAgger."""

import logging
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.fields import scheduled
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.open_policy import trained_driver
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.model.file import pack_policy
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState, PerCarDriver
from rc_car_rl.policy.expert import expert_driver
from rc_car_rl.run.directory import first_config
from rc_car_rl.sim.simulator import Foresees, require
from rc_car_rl.toolkit.demonstrations import Paths, as_paths, demonstrations_in
from rc_car_rl.toolkit.likelihood import distributions_along
from rc_car_rl.toolkit.student_training import LabelledDrive, StudentTrainer

log = logging.getLogger(__name__)

MAX_IMAGE_BYTES = 8 << 30
EXPERTS = ("expert", "takeovers")
_DAGGER_ROLLOUT_STEPS = 100  # at most, so that a round sees many places


@dataclass(frozen=True)
class Imitation:
    policy: Path
    labels: int
    updates: int
    holdout: dict[str, float]


def imitate(
    paths: Paths = (),
    config: Config | None = None,
    *,
    out: str | Path,
    dagger: str | None = None,
    on_progress: OnProgress = no_progress,
) -> Imitation:
    """Train a student into ``out``. ``config`` defaults to that of the first run in ``paths``."""
    out, sources = Path(out), as_paths(paths)
    config = config or load_config(first_config(*sources))
    config.observation.require_camera("a student")
    env = SimEnv(config) if dagger == "expert" else None
    if env:
        require(env.simulator, Foresees, "DAgger's expert")
    _check(out, sources, config, dagger)
    settings = config.imitation
    trainer = StudentTrainer(config)
    train, holdout = _recorded(sources, config, people_only=dagger == "takeovers")
    trainer.add(train)
    if not (env or trainer.labels):
        what = "a person's driving" if dagger else "driving forward, clear of a crash"
        fix = "; all is holdout, so set trainer.holdout_share lower, or pin some" if holdout else ""
        raise RcCarError(f"nothing to imitate: no step of the train side is of {what}{fix}")
    rounds = settings.rounds if env else 1
    rng = np.random.default_rng((config.seed, 4))
    for done in range(rounds):
        if env:
            steps = settings.labels * (done + 1) // rounds - settings.labels * done // rounds
            beta = scheduled(settings.beta, done)
            drives = dagger_drives(env, _driver_of(trainer, config), beta, steps, rng)
            trainer.add(drives)
            crashes = sum(drive.episode.end == "collision" for drive in drives)
            log.info("round %d, at beta %.2g: %d crashes in %d steps", done, beta, crashes, steps)
        while trainer.labels and trainer.updates < settings.updates * (done + 1) // rounds:
            trainer.update()
            on_progress(trainer.updates, settings.updates)
    figures = _figures(_driver_of(trainer, config), train, holdout)
    write_whole(out, pack_policy(trainer.policy(figures)))
    return Imitation(out, trainer.labels, trainer.updates, figures)


def dagger_drives(
    env: SimEnv, student: Driver, beta: float, steps: int, rng: np.random.Generator
) -> list[LabelledDrive]:
    """Drive exactly ``steps``. The expert labels each, and drives it with the chance ``beta``."""
    expert = expert_driver(env.simulator, env.config)

    def decide(state: DriverState, observation: Any, rng: np.random.Generator) -> DriverDecision:
        chosen = label = expert.decide(state, observation, rng)
        if rng.random() >= beta:
            chosen = student.decide(replace(state, plan=label.state.plan), observation, rng)
        return DriverDecision(chosen.state, chosen.action, info={"label": label.action})

    drives = []
    while steps:
        seed = int(rng.integers(2**32, 2**63))  # above those that `eval` starts from
        most = min(steps, _DAGGER_ROLLOUT_STEPS)
        driven = run_episode(env, PerCarDriver(decide), rng, max_steps=most, seed=seed)
        labels = np.array([info["label"] for info in driven.policy_infos])
        drives.append(LabelledDrive(driven.episode, labels, np.ones(len(labels), bool)))
        steps -= len(labels)
    return drives


def _driver_of(trainer: StudentTrainer, config: Config) -> Driver:
    return trained_driver(open_predictor(pack_policy(trainer.policy({}))), config)


def _check(out: Path, sources: list[Path], config: Config, dagger: str | None) -> None:
    if dagger not in (None, *EXPERTS):
        raise ConfigError(f"DAgger's expert is {' or '.join(EXPERTS)}, not {dagger!r}")
    if not (sources or dagger == "expert"):
        raise ConfigError("name some drives to imitate, or use DAgger with the simulator's expert")
    if out.suffix != ".safetensors":
        raise ConfigError(f"the student's name must end in .safetensors, unlike {out}")
    if out.exists():
        raise RcCarError(f"{out} exists; move it, or choose another name")
    if dagger == "expert":
        _check_size(config.imitation.labels * math.prod(config.observation.shape))
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()  # so that it fails now, and not at the end


def _check_size(image_bytes: int) -> None:
    if image_bytes > MAX_IMAGE_BYTES:
        raise RcCarError(
            f"the frames are over the limit of {MAX_IMAGE_BYTES >> 30} GiB; imitate fewer steps, "
            "or set a smaller observation"
        )


def _recorded(
    paths: list[Path], config: Config, *, people_only: bool
) -> tuple[list[LabelledDrive], list[LabelledDrive]]:
    sides: dict[str, list[LabelledDrive]] = {"train": [], "holdout": []}
    image_bytes = 0
    for _, summary, side, episode in demonstrations_in(paths, config):
        if summary.kind == "eval":
            log.warning("skipped %s: evaluations and playbacks are never trained on", summary.id)
            continue
        drive = _labelled(episode, config)
        if drive.shown.any() and (summary.human or not people_only):
            _check_size(image_bytes := image_bytes + episode.images.nbytes)
            sides[side].append(drive)
    if train := sides["train"]:
        _check_speed(np.concatenate([t.episode.applied[t.shown] for t in train]), config)
    return train, sides["holdout"]


def _labelled(episode: Episode, config: Config) -> LabelledDrive:
    shown = episode.applied[:, 1] >= DRIVING_MPS
    if episode.end == "collision":
        left_out = round(config.imitation.before_crash_s / config.step_s)
        shown[max(len(episode) - left_out, 0) :] = False
    return LabelledDrive(episode, episode.applied[:, : config.action.size], shown)


def _check_speed(actions: NDArray[np.float32], config: Config) -> None:
    limits, usual_mps = config.action, float(np.median(actions[:, 1]))
    if not 0.8 * limits.min_speed_mps <= usual_mps <= 1.25 * limits.max_speed_mps:
        log.warning(
            "these drives go at about %.2f m/s, and the student will at %g to %g; to match them, "
            "set action.min_speed_mps and action.max_speed_mps",
            *(usual_mps, limits.min_speed_mps, limits.max_speed_mps),
        )


def _figures(
    driver: Driver, train: list[LabelledDrive], holdout: list[LabelledDrive]
) -> dict[str, float]:
    """Score the holdout. ``error_share`` is steering's squared error over the train mean's."""
    if not (train and holdout):
        return {}
    rows = [
        (label[0], said.means[0, 0], said.log_density(label))
        for episode, labels, shown in holdout
        for label, said, counts in zip(
            labels, distributions_along(driver, episode), shown, strict=True
        )
        if counts
    ]
    truths, guesses, densities = np.array(rows, float).T
    mean = np.concatenate([drive.labels[drive.shown, 0] for drive in train]).mean()
    error, blind_error = (float(np.mean((truths - said) ** 2)) for said in (guesses, mean))
    figures = {"steps": len(rows), "squared_error": error, "log_likelihood": densities.mean()}
    return figures | ({"error_share": error / blind_error} if blind_error else {})
