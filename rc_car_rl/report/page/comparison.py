"""Which of several runs is better, by their evaluations on a course that they share."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rc_car_rl.report.evaluations import Course
from rc_car_rl.report.page.findings import Findings
from rc_car_rl.report.page.scores import Score

Verdict = Literal["better", "cannot_tell", "no_shared_course"]

_MORE_ROLLOUTS, _MOST_ROLLOUTS = 4, 100_000
_LIKE_SPEEDS = 0.9


@dataclass(frozen=True)
class Comparison:
    """``scores`` has one for each run, which is None unless it was evaluated on ``course``."""

    verdict: Verdict
    best: int | None  # the index of a run that is better than all others that have a score
    course: Course | None
    scores: list[Score | None]
    words: str
    cautions: list[str]
    command: str  # that would tell more, if any would


def comparison_of(runs: Sequence[Findings]) -> Comparison:
    if not (course := _shared_course(runs)):
        words = "These runs share no course that they were evaluated on, so none is ranked."
        none: list[Score | None] = [None] * len(runs)
        return Comparison("no_shared_course", None, None, none, words, [], _command(runs, []))
    scores = [_score_on(course, run) for run in runs]
    known = {index: score for index, score in enumerate(scores) if score}
    # The lower end ranks fairly where one had no crash, and its figure is only its metres.
    leader = max(known, key=lambda index: known[index].reach[0])
    close = [i for i in known if i != leader and known[i].reach[1] >= known[leader].reach[0]]
    behind = [index for index in known if index != leader and index not in close]

    def names(indices: Sequence[int]) -> str:
        *others, last = (runs[index].name for index in sorted(indices))
        return f"{', '.join(others)} and {last}" if others else last

    best, flags = None, course.flags
    if known[leader].circles:
        words = (
            f"It can't be told which is better: {names([leader])} crashes least, but with a "
            f"progress of {known[leader].progress:.2f} it may be going round in circles."
        )
    elif close:
        words = (
            f"It can't be told which of {names([leader, *close])} is better: "
            "their 95% intervals overlap."
        )
        if behind:
            words += f" {names([leader])} is better than {names(behind)}."
        most = max(score.episodes or 1 for score in known.values())
        flags = [*flags, "--episodes", str(min(most * _MORE_ROLLOUTS, _MOST_ROLLOUTS))]
    else:
        best = leader
        words = (
            f"{names([leader])} is better than {names(behind)}: it goes further between crashes, "
            "and their 95% intervals don't overlap."
        )
    is_stale = any(
        run.newest_policy and not (score and score.is_newest)
        for run, score in zip(runs, scores, strict=True)
    )
    would_tell = (is_stale or flags != course.flags) and course.world != "car"
    return Comparison(
        verdict="cannot_tell" if best is None else "better",
        best=best,
        course=course,
        scores=scores,
        words=words,
        cautions=_cautions(runs, scores, course),
        command=_command(runs, flags) if would_tell else "",
    )


def _shared_course(runs: Sequence[Findings]) -> Course | None:
    """Return the course of the most runs, then of their newest policies, then of most rollouts."""

    def worth(course: Course) -> tuple[int, int, int]:
        scores = [score for run in runs if (score := _score_on(course, run))]
        fewest = min(score.episodes or 0 for score in scores)
        return len(scores), sum(score.is_newest for score in scores), fewest

    courses = [score.course for run in runs for score in run.evaluations if score.course]
    course = max(courses, key=worth, default=None)
    return course if course and worth(course)[0] > 1 else None


def _score_on(course: Course, run: Findings) -> Score | None:
    there = (s for s in run.evaluations if s.course and s.course.identity == course.identity)
    return next(there, None)


def _cautions(runs: Sequence[Findings], scores: list[Score | None], course: Course) -> list[str]:
    cautions = []
    for run, score in zip(runs, scores, strict=True):
        if not score:
            cautions.append(f"{run.name} was not evaluated on this course, and is not ranked.")
        elif not score.is_newest:
            cautions.append(
                f"The score of {run.name} is of {score.whose}. Its newest policy, "
                f"{run.newest_policy}, was not evaluated on this course."
            )
        if score and score.settings:
            cautions.append(f"{run.name} was evaluated with {score.settings}.")
    speeds = [score.mean_speed_mps for score in scores if score and score.mean_speed_mps]
    if speeds and min(speeds) < _LIKE_SPEEDS * max(speeds):
        cautions.append(
            f"Their mean speeds range from {min(speeds):.2f} to {max(speeds):.2f} m/s, and a "
            "slower car has it easier."
        )
    if course.world == "car":
        cautions.append("This holds only if they drove the same car in the same place.")
    return cautions


def _command(runs: Sequence[Findings], flags: list[str]) -> str:
    paths = [run.path for run in runs if run.newest_policy]
    return shlex.join(["rc-car-rl", "eval", *paths, *flags]) if len(paths) > 1 else ""
