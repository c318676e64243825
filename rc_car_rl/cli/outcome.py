"""How `demo` and `learn` end: scores, the report, a learning curve and a video."""

import threading
from collections.abc import Callable
from typing import Any

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.report.evaluations import FINAL_NAME
from rc_car_rl.report.save_evaluation import save_from_simulator
from rc_car_rl.report.video import write_video
from rc_car_rl.report.write import write_report
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.maps import load_world
from rc_car_rl.toolkit.evaluate import evaluate


def learner() -> Callable[[tuple[RunDir, Config]], dict[str, Any]]:
    """Return a worker's job, which does all of `learn` on one run after another."""
    from rc_car_rl.training.loops import learn

    def work(job: tuple[RunDir, Config]) -> dict[str, Any]:
        learn(*job, threading.Event(), no_progress)
        return conclude(*job, 1, no_progress)

    return work


def conclude(run: RunDir, config: Config, workers: int, on_progress: OnProgress) -> dict[str, Any]:
    """Score the run's policy, write its report and its video, and return the command's result."""
    if not run.newest_version():
        raise RcCarError("the run is too short to train on; give it more --minutes")
    policy = opened(run.path)
    learned = evaluate(policy, config, workers=workers, on_progress=on_progress)
    random = evaluate("random", config)
    scores = {
        "metres_per_crash": learned.metres_per_crash,
        "random_metres_per_crash": random.metres_per_crash,
        "progress": learned.progress,
    }
    driven = run.driven()
    training = [summary for summary in driven if summary.kind == "train"]
    curve, video = run.path / "learning_curve.png", run.path / "drive.mp4"
    steps = sum(summary.steps for summary in training)
    saved = save_from_simulator(run, policy, config, learned)
    write_whole(run.metrics / FINAL_NAME, saved.file_in(run).read_bytes())
    sides = {"random": random.drives, "learned": learned.drives}
    write_video(video, load_world(config), sides, config.step_s)
    report = write_report(run.path, on_progress=on_progress)
    for figure in report.figures:
        if figure.stem == "driving":
            write_whole(curve, figure.read_bytes())
    return {
        "steps": steps,
        "crashes": sum(summary.end == "collision" for summary in training),
        "rescues": sum(summary.rescues for summary in driven),
        "faults": sum(summary.end == "fault" for summary in driven),
        "policy_versions": len({v for summary in driven for v in summary.policy_versions} - {0}),
        **scores,
        "run": str(run.path),
        "policy": str(policy.path),
        "learning_curve": str(curve),
        "video": str(video),
        "report": str(report.path),
    }
