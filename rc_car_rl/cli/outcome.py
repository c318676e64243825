"""How `demo` and `learn` end: scores, the report, a learning curve and a video."""

import shlex
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.measures import PooledScore, Score
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.report.evaluations import FINAL_NAME
from rc_car_rl.report.save_evaluation import save_from_simulator
from rc_car_rl.report.video import write_video
from rc_car_rl.report.words import score_in_full, score_in_words
from rc_car_rl.report.write import write_report
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.touch_log import hard_hits_in, touches_in
from rc_car_rl.toolkit.evaluate import evaluate

# A command's JSON, and the lines that say the same.
Shown = tuple[dict[str, Any], list[str]]

_OF_TOUCHES = "touches", "hard_hits"  # None for a run with no log of them


class Outcome(NamedTuple):
    training: dict[str, Any]
    learned: Score
    random: Score
    paths: dict[str, str]

    @property
    def result(self) -> dict[str, Any]:
        return self.training | _scores(self.learned, self.random) | self.paths

    def shown(self) -> Shown:
        training = self.training | {key: _known(self.training[key]) for key in _OF_TOUCHES}
        paths = self.paths
        return self.result, [
            "Steps: {steps}. Crashes: {crashes}. Touches: {touches}. Hard hits: {hard_hits}. "
            "Rescues: {rescues}. Policies: {policy_versions}.".format(**training),
            f"The final policy drives {score_in_full(self.learned)}",
            f"Random steering drives {self.random.metres_per_crash:.1f} m.",
            f"  bags            {paths['run']}/bags",
            f"  policy          {paths['policy']}",
            f"  learning curve  {paths['learning_curve']}",
            f"  video           {paths['video']}",
            f"  report          {paths['report']}",
        ]


def learner() -> Callable[[tuple[RunDir, Config]], Outcome]:
    """Return a worker's job, which does all of `learn` on one run after another."""
    from rc_car_rl.training.loops import learn

    def work(job: tuple[RunDir, Config]) -> Outcome:
        learn(*job, threading.Event(), no_progress)
        return conclude(*job, 1, no_progress)

    return work


def conclude(run: RunDir, config: Config, workers: int, on_progress: OnProgress) -> Outcome:
    """Score the run's policy, and write its report and its video."""
    if not run.newest_version():
        raise RcCarError("the run is too short to train on; give it more --minutes")
    policy = opened(run.path)
    learned = evaluate(policy, config, workers=workers, on_progress=on_progress)
    random = evaluate("random", config)
    curve, video = run.path / "learning_curve.png", run.path / "drive.mp4"
    saved = save_from_simulator(run, policy, config, learned)
    write_whole(run.metrics / FINAL_NAME, saved.file_in(run).read_bytes())
    seeds = [drive.seed for drive in learned.drives if drive.seed is not None]
    write_video(video, config, {"random": "random", "learned": policy}, seeds)
    report = write_report(run.path, on_progress=on_progress)
    for figure in report.figures:
        if figure.stem == "driving":
            write_whole(curve, figure.read_bytes())
    paths = {
        "run": str(run.path),
        "policy": str(policy.path),
        "learning_curve": str(curve),
        "video": str(video),
        "report": str(report.path),
    }
    return Outcome(_training_of(run), learned.totals(), random.totals(), paths)


def shown_together(by_seed: Mapping[int, Outcome]) -> Shown:
    """Return what `learn --seeds` ends with."""
    learned = PooledScore.of({seed: each.learned for seed, each in by_seed.items()})
    random = PooledScore.of({seed: each.random for seed, each in by_seed.items()})
    runs = [{"seed": seed, **each.result} for seed, each in by_seed.items()]
    result = _scores(learned, random)
    for key in _OF_TOUCHES:
        counts = [each.training.get(key) for each in by_seed.values()]
        result[key] = None if None in counts else sum(filter(None, counts))
    lines = [
        f"Seed {seed}: {score_in_words(each.learned)}, with progress {each.learned.progress:.2f}. "
        f"Touches: {_known(each.training.get('touches'))}. "
        f"Hard hits: {_known(each.training['hard_hits'])}. It is in {each.paths['run']}"
        for seed, each in by_seed.items()
    ]
    compare = ["rc-car-rl", "report", *(run["run"] for run in runs), "--out", "seeds.html"]
    return result | {"runs": runs}, [
        *lines,
        f"Together they drive {score_in_full(learned)}",
        f"Random steering drives {random.metres_per_crash:.1f} m.",
        f"Each has its report.html. To compare them: {shlex.join(compare)}",
    ]


def _training_of(run: RunDir) -> dict[str, Any]:
    driven = run.driven()
    training = [summary for summary in driven if summary.kind == "train"]
    return {
        "steps": sum(summary.steps for summary in training),
        "crashes": sum(summary.end == "collision" for summary in training),
        "touches": touches_in(run),
        "hard_hits": hard_hits_in(run),
        "rescues": sum(summary.rescues for summary in driven),
        "faults": sum(summary.end == "fault" for summary in driven),
        "policy_versions": len({v for summary in driven for v in summary.policy_versions} - {0}),
    }


def _scores(learned: Score, random: Score) -> dict[str, Any]:
    others = {"scored_crashes": learned.crashes, "random_metres_per_crash": random.metres_per_crash}
    return learned.figures() | others


def _known(count: int | None) -> str:
    return "unknown" if count is None else str(count)
