"""The measurements that learning.py, driving.py and lidar.py make.

Each is of one seed, and returns its figures. Those under ``scores`` are summed over the seeds.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from follow_the_gap import FollowTheGap

from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.observation import HEADING, SPEED
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.cores import plan_on_one_core
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.rollout import Rollout, run_episode
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.model.file import Policy, load_policy, pack_policy
from rc_car_rl.model.network import chance
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState, PerCarDriver, random_driver
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.run.decisions import decisions_in
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import policy_path
from rc_car_rl.run.touch_log import hard_hits_in, touches_in
from rc_car_rl.sim.world import World
from rc_car_rl.toolkit.evaluate import evaluate
from rc_car_rl.training import loops

CONFIGS = Path(__file__).parents[1] / "config"
GO_ON = threading.Event()
Figures = dict[str, Any]


def learned(
    folder: Path,
    seed: int,
    episodes: int,
    minutes: list[float],
    changes: list[str],
    file: str | None = None,
    skill: bool = False,
    scored: Sequence[str] = (),
) -> Figures:
    """One unbroken `learn`. For each of ``minutes``, its last policy from that much driving.

    The changes in ``scored`` hold only for the scoring.
    """
    config = load_config(file and CONFIGS / file, [f"{seed=}", f"minutes={minutes[-1]}", *changes])
    run, start_s = RunDir(folder / "run"), time.process_time()
    loops.learn(run, config, GO_ON, no_progress)
    cpu_s = time.process_time() - start_s
    made_at = {
        file: load_policy(file).info.steps * config.step_s / 60
        for file in run.policies.glob("*.safetensors")
    }
    files = {m: max(f for f in made_at if made_at[f] <= m) for m in minutes[:-1]}
    files[minutes[-1]] = policy_path(run.path)
    scoring = run.load_config(None, scored) if scored else config
    scores = {m: _score(file, scoring, episodes) for m, file in files.items()}
    verdicts = Counter(decision.verdict for decision in decisions_in(run.decisions))
    crashes = sum(s.end == "collision" and s.kind == "train" for s in run.driven())
    figures = {"scores": scores, "cpu_s": cpu_s, "crashes": crashes, "hard_hits": hard_hits_in(run)}
    figures["touches"] = touches_in(run)
    figures["rescues"] = sum(summary.rescues for summary in run.driven())
    figures |= {verdict: verdicts[verdict] for verdict in ("promoted", "held_back", "withdrawn")}
    return figures | (_skill(load_policy(policy_path(run.path)), config) if skill else {})


def released(
    folder: Path, seed: int, episodes: int, minutes: int, changes: list[str], checkout: str
) -> Figures:
    """The learner of another checkout, through its own commands. Its car never slows down."""

    def command(*arguments: str) -> Any:
        words = [sys.executable, "-m", "rc_car_rl", *arguments, f"--{seed=}", "--json"]
        words += [f"--set={change}" for change in changes]
        there = os.environ | {"PYTHONPATH": str(Path(checkout).absolute())}
        done = subprocess.run(words, cwd=folder, env=there, capture_output=True, text=True)
        if done.returncode:
            raise RcCarError(f"the release failed: {done.stderr[-2000:]}")
        return json.loads(done.stdout)

    training = command("learn", "--out=run", f"--{minutes=}")
    drives = command("eval", "run", f"--{episodes=}")["episodes"]
    scored = [ScoredDrive(d["seed"], d["end"], _facing_along(np.array(d["path"]))) for d in drives]
    score = Evaluation.of(scored, load_config(None, changes)).totals()
    return {"scores": {minutes: asdict(score)}, "crashes": training["crashes"]}


def peer(
    folder: Path, seed: int, episodes: int, minutes: list[float], changes: list[str], name: str
) -> Figures:
    from baselines import TUNED, Peer

    return Peer(name, TUNED[name], seed, changes).learn(minutes, episodes)


def untrained(folder: Path, seed: int, episodes: int, changes: list[str], policy: str) -> Figures:
    """A driver that doesn't learn, such as `random`."""
    return {"scores": {0: _score(policy, load_config(None, [f"{seed=}", *changes]), episodes)}}


def following_the_gap(folder: Path, seed: int, episodes: int, changes: list[str]) -> Figures:
    config = load_config(None, [f"{seed=}", *changes])
    return {"scores": {0: _score(FollowTheGap(config), config, episodes)}}


def replanned(folder: Path, seed: int, episodes: int, trained: Path, changes: list[str]) -> Figures:
    """Another trial's policy, under other planner settings."""
    run = RunDir(trained / "run")
    config, policy = run.load_config(None, changes), policy_path(run.path)
    scores = {round(config.minutes): _score(policy, config, episodes)}
    return {"scores": scores}


def goals(folder: Path, seed: int, changes: list[str]) -> Figures:
    """One model, trained with speed as an action, is given one goal after another."""
    run, limits = RunDir(folder / "run"), ["action.min_speed_mps=0.4", "action.max_speed_mps=1.6"]
    loops.learn(run, load_config(None, [f"{seed=}", "minutes=30", *limits]), GO_ON, no_progress)
    policy, figures, scores = load_policy(policy_path(run.path)), {}, {}
    for name, goal_mps in (("slow", 0.6), ("middling", 1.0), ("fast", 1.4)):
        config = run.load_config(None, [f"goal.speed_mps={goal_mps}", *changes])
        drives = _drives(SimEnv(config), _driver(policy, config), 10, 200)
        speeds = np.concatenate([drive.episode.states[4:-1, SPEED] for drive in drives])
        figures[f"{name}_mps"] = float(np.abs(speeds - goal_mps).mean())
        figures[f"{name}_peer_mps"] = float(np.abs(1.2 - goal_mps))
        scores[name] = _score_of(drives, config)
    for name, cost in (("heading", 0.3), ("no_heading", 0.0)):
        errors, drives = [], []
        for goal_rad in np.linspace(-math.pi, math.pi, 8, endpoint=False):
            task = f"goal.heading_rad={goal_rad}", f"planner.heading_cost={cost}"
            config = run.load_config(None, [*task, *changes])
            env = SimEnv(config)
            env.simulator.world = _field_of_boxes(seed)
            for drive in _drives(env, _driver(policy, config), 3, 80, len(drives)):
                headings = drive.episode.states[20:, HEADING]
                errors += [math.remainder(heading - goal_rad, math.tau) for heading in headings]
                drives.append(drive)
        figures[f"{name}_deg"] = float(np.degrees(np.abs(errors).mean()))
        scores[name] = _score_of(drives, config)
    return {"scores": scores} | figures


def sabotaged(folder: Path, seed: int, trained: Path) -> Figures:
    """A trained policy drives for five minutes, and then one that has left and right swapped."""
    source, figures = RunDir(trained / "run"), {}
    good, bad = (load_policy(policy_path(source.path)) for _ in range(2))
    bad.model.motion.constants.data[0] *= -1
    bad = Policy(bad.info.model_copy(update={"version": good.info.version + 1}), bad.model)
    files = pack_policy(good), pack_policy(bad)
    for go_back in (True, False):
        quiet = "sampler.epsilon=[[0, 0.02]]", "sampler.gaussian=[[0, 0.05]]"
        changes = "minutes=10", "sampler.random_steps=0", "sampler.eval_every_steps=0", *quiet
        config = source.load_config(None, [*changes, f"promotion.{go_back=}"])
        with tempfile.TemporaryDirectory() as scratch:
            intake, crashes = PolicySwitch(run := RunDir(scratch), config), 0
            sampler = resume_sampler(run, SimEnv(config), seed, simulated=True, policies=intake)
            with closing(sampler.recorder):
                while not sampler.finished:
                    intake.offer(files[sampler.steps >= 1200])
                    rollout = sampler.drive()
                    intake.review(episode := rollout.episode, rollout.intents)
                    is_bad = episode.policy_versions[-1] == bad.info.version
                    crashes += bool(is_bad and episode.end == "collision")
        figures["with" if go_back else "without"] = crashes
    return figures


def decision_p99_ms(trained: Path, changes: list[str]) -> float:
    plan_on_one_core()
    config = RunDir(trained / "run").load_config(None, changes)
    driver, times_s = _driver(load_policy(policy_path(trained / "run")), config), []

    def timed(state: DriverState, seen: Any, rng: np.random.Generator) -> DriverDecision:
        start_s = time.perf_counter()
        decision = driver.decide(state, seen, rng)
        times_s.append(time.perf_counter() - start_s)
        return decision

    _drives(SimEnv(config), PerCarDriver(timed), 4, 400)
    return float(np.percentile(times_s, 99) * 1000)


def _facing_along(path: np.ndarray) -> np.ndarray:
    moves = np.diff(path, axis=0, append=path[-1:])
    return np.column_stack((path, np.arctan2(moves[:, 1], moves[:, 0])))


def _driver(policy: Policy, config: Config) -> Driver:
    return PlanningDriver(open_predictor(pack_policy(policy)), config)


def _score(policy: Any, config: Config, episodes: int) -> Figures:
    return asdict(evaluate(policy, config, episodes=episodes).totals())


def _drives(env: SimEnv, driver: Driver, count: int, steps: int, first: int = 0) -> list[Rollout]:
    """From starts that neither training nor the score uses."""
    seeds = range(10_000 + first, 10_000 + first + count)
    return [
        run_episode(env, driver, np.random.default_rng(seed), max_steps=steps, seed=seed)
        for seed in seeds
    ]


def _score_of(drives: list[Rollout], config: Config) -> Figures:
    scored = [ScoredDrive(d.seed, d.end, np.array(d.states)[:, :3]) for d in drives]
    return asdict(Evaluation.of(scored, config).totals())


def _field_of_boxes(seed: int) -> World:
    """80 m square, with a box in each 16 m², as in the hallway. Drives start near the middle."""
    rng, heights = np.random.default_rng(seed), np.zeros((1600, 1600), np.uint8)
    for (row, column), size in zip(
        rng.integers(1580, size=(400, 2)), rng.integers(6, 15, 400), strict=True
    ):
        heights[row : row + size, column : column + size] = size * 5
    world = World(heights, 0.05)
    world.start_cells = rng.uniform(700, 900, (100, 2))
    return world


def _skill(policy: Policy, config: Config) -> Figures:
    """The policy itself crashes too seldom to measure a chance, so the steering is random."""
    drives = _drives(SimEnv(config), random_driver(config.action), 100, 100)
    return {"skill": _brier_skill(policy, [drive.episode for drive in drives])}


@torch.no_grad()
def _brier_skill(policy: Policy, drives: list[Episode]) -> float:
    """Over the rate of crashes at each step of the horizon, in those same drives."""
    model, rng, said, truths = policy.model, np.random.default_rng(0), [], []
    spare = np.concatenate([drive.applied for drive in drives])
    for drive in drives:
        steps, crashed = np.arange(len(drive))[:, None], drive.end == "collision"
        ahead = steps + np.arange(model.config.horizon)
        frames = np.maximum(steps - np.arange(model.config.frames)[::-1], 0)
        actions = np.concatenate((drive.applied, rng.choice(spare, model.config.horizon)))[ahead]
        sight = model.see(
            {"image": torch.tensor(drive.images[frames]), "state": torch.tensor(drive.states[:-1])}
        )
        prediction = model.predict(sight, torch.tensor(actions[:, None]))
        said.append(chance(prediction.cues["collision"]).mean(0)[:, 0].numpy())
        is_known = crashed | (ahead < len(drive))
        truths.append(np.where(is_known, crashed & (ahead >= len(drive) - 1), np.nan))
    truth = np.concatenate(truths)
    brier = np.nanmean((np.concatenate(said) - truth) ** 2)
    return float(1 - brier / np.nanmean((np.nanmean(truth, axis=0) - truth) ** 2))
