"""Which of several runs is better, by their evaluations on a course that they share."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rc_car_rl.driving.measures import ratio_interval
from rc_car_rl.report.evaluations import Course
from rc_car_rl.report.findings import RunFindings
from rc_car_rl.report.scores import RunScore
from rc_car_rl.toolkit.evaluate import EPISODES

ComparisonVerdict = Literal["better", "cannot_tell", "no_shared_course"]

_MORE_ROLLOUTS, _MOST_ROLLOUTS = 4, 100_000
_LIKE_SPEEDS = 0.9


@dataclass(frozen=True)
class Margin:
    """How many times as far one run goes between crashes as another. Both are given by index."""

    run: int
    over: int
    times: float | None  # None where either had no crash
    low: float  # of the 95% interval
    high: float


@dataclass(frozen=True)
class Comparison:
    """The verdict on some runs. Each has a score, or None if it was not evaluated on ``course``."""

    verdict: ComparisonVerdict
    best: int | None  # the index of a run that is better than all others that have a score
    course: Course | None
    scores: list[RunScore | None]
    margins: list[Margin]  # of the leading run over each other one, the least certain first
    words: str
    cautions: list[str]
    command: str  # that would tell more, if any would


def comparison_of(runs: Sequence[RunFindings]) -> Comparison:
    if not (reference := _most_shared(runs)):
        words = "These runs share no course that they were evaluated on, so none is ranked."
        none: list[RunScore | None] = [None] * len(runs)
        why = [f"“{run.name}” has no policy to evaluate." for run in runs if not run.newest_policy]
        return Comparison("no_shared_course", None, None, none, [], words, why, _command(runs, []))
    course = reference.course
    assert course
    scores = [_score_like(reference, run) for run in runs]
    known = {index: score for index, score in enumerate(scores) if score}
    # Half a crash more ranks fairly where one had none, and its figure is only its metres.
    leader = max(known, key=lambda i: known[i].metres / ((known[i].crashes or 0) + 0.5))
    margins = [_margin(known, leader, other) for other in known if other != leader]
    margins.sort(key=lambda margin: margin.low)
    is_close = margins[0].low <= 1
    is_void = known[leader].circles or known[leader].dawdles
    are_newest = all(score.is_newest for score in known.values())
    episodes = max(score.episodes or 1 for score in known.values())
    episodes = min(episodes * (_MORE_ROLLOUTS if is_close and are_newest else 1), _MOST_ROLLOUTS)
    is_stale = any(
        run.newest_policy and not (score and score.is_newest)
        for run, score in zip(runs, scores, strict=True)
    )
    is_uneven = len({score.settings for score in known.values()}) > 1
    flags = course.flags if is_uneven else known[leader].flags
    if episodes > EPISODES:
        flags += ["--episodes", str(episodes)]
    would_tell = course.is_simulator and (is_stale or is_uneven or (is_close and not is_void))
    is_told = are_newest and not (is_close or is_void)
    return Comparison(
        verdict="better" if is_told else "cannot_tell",
        best=leader if is_told else None,
        course=course,
        scores=scores,
        margins=margins,
        words=_words(runs, known, margins),
        cautions=_cautions(runs, scores, course),
        command=_command(runs, flags) if would_tell else "",
    )


def _margin(scores: dict[int, RunScore], run: int, over: int) -> Margin:
    one, other = scores[run], scores[over]
    span = ratio_interval((one.metres, one.crashes or 0), (other.metres, other.crashes or 0))
    has_ratio = one.crashes and other.crashes and other.metres
    times = one.metres_per_crash / other.metres_per_crash if has_ratio else None
    return Margin(run, over, times, *span)


def _words(runs: Sequence[RunFindings], scores: dict[int, RunScore], margins: list[Margin]) -> str:
    def names(indices: Sequence[int]) -> str:
        *others, last = (f"“{runs[index].name}”" for index in sorted(indices))
        return f"{', '.join(others)} and {last}" if others else last

    least = margins[0]
    best = scores[least.run]
    leader, rival = names([least.run]), names([least.over])
    if stale := [index for index, score in scores.items() if not score.is_newest]:
        return (
            f"Which is better can't be told yet: the newest policy of {names(stale)} was not "
            "evaluated here."
        )
    if best.circles:
        return (
            f"Which is better can't be told: {leader} crashes least, but with a progress of "
            f"{best.progress:.2f} it may be going round in circles."
        )
    if best.dawdles:
        return (
            f"Which is better can't be told: {leader} crashes least, but at "
            f"{best.mean_speed_mps:.2f} m/s it is too far under its goal of {best.goal_mps:g}."
        )
    sentences = []
    if close := [margin.over for margin in margins if margin.low <= 1]:
        sentences.append(f"Which of {names([least.run, *close])} is better can't be told yet.")
    if behind := [margin.over for margin in margins if margin.low > 1]:
        sentences.append(f"{leader} is better than {names(behind)}.")
    if least.times is not None:
        sentences.append(
            f"Between crashes, {leader} went {least.times:.2f} times as far as {rival} "
            f"(95% interval: {least.low:.2f} to {least.high:.2f})."
        )
    elif not close and not best.crashes:
        sentences.append(
            f"It had no crash, and goes over {least.low:.2f} times as far between crashes as "
            f"{rival}, by the 95% interval."
        )
    elif close:
        sentences.append("There were too few crashes.")
    return " ".join(sentences)


def _most_shared(runs: Sequence[RunFindings]) -> RunScore | None:
    """Return a score whose course the most runs share, if two do.

    Ties go to their newest policies, then to equal settings, and then to the most rollouts.
    """

    def worth(reference: RunScore) -> tuple[int, int, int, int]:
        scores = [score for run in runs if (score := _score_like(reference, run))]
        return (
            len(scores),
            sum(score.is_newest for score in scores),
            sum(score.settings == reference.settings for score in scores),
            min(score.episodes or 0 for score in scores),
        )

    with_course = (score for run in runs for score in run.evaluations if score.course)
    reference = max(with_course, key=worth, default=None)
    return reference if reference and worth(reference)[0] > 1 else None


def _score_like(reference: RunScore, run: RunFindings) -> RunScore | None:
    """Return the run's score on the same course, with the same settings if it can."""
    assert reference.course
    there = (
        s for s in run.evaluations if s.course and s.course.identity == reference.course.identity
    )
    return max(there, key=lambda s: (s.is_newest, s.settings == reference.settings), default=None)


def _cautions(
    runs: Sequence[RunFindings], scores: list[RunScore | None], course: Course
) -> list[str]:
    cautions = []
    for run, score in zip(runs, scores, strict=True):
        if not score:
            cautions.append(f"“{run.name}” was not evaluated on this course, and is not ranked.")
            continue
        if not score.is_newest:
            cautions.append(
                f"The score of “{run.name}” is of {score.whose}, and its newest policy is "
                f"{run.newest_policy}."
            )
        if run.since_training.edited_episodes:
            cautions.append(f"The episodes of “{run.name}” were edited after it was last trained.")
        if score.settings:
            cautions.append(f"“{run.name}” was evaluated with {', '.join(score.settings)}.")
        if run.is_real and course.world != "car":
            cautions.append(
                f"“{run.name}” trains on no simulated drives, so this says little of how it "
                "drives a car."
            )
    speeds = [score.mean_speed_mps for score in scores if score and score.mean_speed_mps]
    if speeds and min(speeds) < _LIKE_SPEEDS * max(speeds):
        cautions.append(
            f"Their mean speeds range from {min(speeds):.2f} to {max(speeds):.2f} m/s, and a "
            "slower car has it easier."
        )
    if course.world == "lane":
        cautions.append("They are ranked by crashes alone, and not by how they keep to the lane.")
    if not course.is_simulator:
        cautions.append("This holds only if they drove the same car in the same place.")
    return cautions


def _command(runs: Sequence[RunFindings], flags: list[str]) -> str:
    paths = [run.path for run in runs if run.newest_policy]
    return shlex.join(["rc-car-rl", "eval", *paths, *flags]) if len(paths) > 1 else ""
