"""Saving an evaluation in its policy's run: the scores, and a bag of each crash."""

import hashlib
import logging
import math
import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.files import sync, write_whole
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.driving.open_policy import PolicyFile, completed
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.report.evaluations import (
    CRASHES_PREFIX,
    FINAL_NAME,
    Course,
    SavedEvaluation,
    settings_of,
)
from rc_car_rl.run.decisions import digest_of
from rc_car_rl.run.directory import RunDir
from rc_car_rl.toolkit.evaluate import evaluate, scoring_env

log = logging.getLogger(__name__)

MOST_CRASHES_KEPT = 30
# So many of a run's evaluations keep their bags, besides the one that it ended with.
MOST_WITH_BAGS = 5
# A simulator that repeats ends this near to where it did before.
_SAME_PLACE_M = 0.01


def save_from_simulator(
    run: RunDir, policy: PolicyFile, config: Config, found: Evaluation
) -> SavedEvaluation:
    """Save ``found``, which ``config`` gave. Raise OSError where the run can't be written to."""
    config = completed(policy, config)
    # However many rollouts the policy had, so that a course has one baseline.
    random = evaluate("random", config).metres_per_crash
    saved = _record(
        run, policy, config, found, course=Course.of(config), random_metres_per_crash=random
    )
    crashed = [drive for drive in found.drives if drive.end == "collision"][:MOST_CRASHES_KEPT]
    write_whole(saved.file_in(run), saved.model_dump_json().encode())
    try:
        if (folder := saved.crashes_in(run)).is_dir():
            folder.touch()
        elif crashed:
            _make_room(run)
            _keep_bags(folder, crashed, policy.info().version, scoring_env(config, found.frames))
    except (BagError, OSError) as error:
        log.warning("the report will have no cards of these crashes: %s", error)
    return saved


def save_from_car(
    run: RunDir,
    policy: PolicyFile,
    config: Config,
    found: Evaluation,
    bags_in: RunDir,
    *,
    is_mock: bool,
) -> SavedEvaluation:
    """Save the scores alone, since ``bags_in`` has every rollout already."""
    course = Course(world="mock" if is_mock else "car")
    facts = {"course": course, "bags_in": str(bags_in.path.resolve())}
    saved = _record(run, policy, config, found, random_metres_per_crash=None, **facts)
    write_whole(saved.file_in(run), saved.model_dump_json().encode())
    return saved


def _record(
    run: RunDir, policy: PolicyFile, config: Config, found: Evaluation, **facts: Any
) -> SavedEvaluation:
    """Return what is saved. Its key follows from what it says, so an evaluation is kept once."""
    saved = SavedEvaluation(
        policy=policy.path.resolve().name,
        policy_sha256=digest_of(policy.data),
        minutes=sum(s.steps * s.step_s for s in run.driven() if s.kind == "train") / 60,
        episodes=len(found.drives),
        crashes=found.crashes,
        metres_per_crash=found.metres_per_crash,
        progress=found.progress,
        mean_speed_mps=found.mean_speed_mps,
        goal_mps=found.goal_mps,
        stops=found.stops,
        frames=found.frames.words if found.frames else None,
        in_lane=found.in_lane,
        settings=settings_of(config, completed(policy, None)),
        **facts,
    )
    key = hashlib.sha256(saved.model_dump_json(exclude={"minutes"}).encode()).hexdigest()[:12]
    return saved.model_copy(update={"key": key})


def _make_room(run: RunDir) -> None:
    """Delete the bags of the oldest evaluations. Evaluating again makes the same ones."""
    folders = set(run.metrics.glob(f"{CRASHES_PREFIX}*"))
    with suppress(OSError, ValueError):
        final = SavedEvaluation.model_validate_json((run.metrics / FINAL_NAME).read_bytes())
        folders.discard(final.crashes_in(run))
    newest_first = sorted(folders, key=lambda folder: -folder.stat().st_mtime_ns)
    for folder in reversed(newest_first[MOST_WITH_BAGS - 1 :]):
        # Under its own name, half a folder would pass for a whole one.
        shutil.rmtree(folder.rename(folder.with_suffix(".gone")))


def _keep_bags(folder: Path, drives: list[ScoredDrive], version: int, env: SimEnv) -> None:
    """Drive each one's actions again: a simulator repeats exactly, and no policy has to plan."""
    draft = folder.with_name(f"{folder.name}.part")
    shutil.rmtree(draft, ignore_errors=True)  # that a kill left
    try:
        draft.mkdir()
        sampler = Sampler(
            env,
            {"train": draft, "eval": draft},
            [],
            simulated=True,
            rng=np.random.default_rng(list(folder.name.encode())),
            log_level=logging.DEBUG,
        )
        with closing(sampler.recorder):
            for drive in drives:
                driver = replay_driver(drive.actions, version, drive.intents)
                again = sampler.record("eval", driver, len(drive.actions), seed=drive.seed)
                gap_m = math.dist(again.states[-1][:2], drive.path[-1])
                if again.end != drive.end or gap_m > _SAME_PLACE_M:
                    raise BagError("the simulator doesn't repeat a drive from its seed")
        draft.rename(folder)
        sync(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
