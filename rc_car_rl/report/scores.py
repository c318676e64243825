"""A run's evaluations as the page shows them, each against the policy that earned it."""

import math
from contextlib import suppress

from rc_car_rl.bags.trace import read_trace
from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.driving.measures import LEAST_PROGRESS, interval, is_slow
from rc_car_rl.report.evaluations import Course, SavedEvaluation, evaluations_in, settings_of
from rc_car_rl.report.history import Driven, History, whole_entry
from rc_car_rl.report.places import in_world_of
from rc_car_rl.run.decisions import digest_of
from rc_car_rl.run.directory import RunDir, bags_in


class RunScore(SavedEvaluation):
    """An evaluation in its run's report. Here ``minutes`` is the policy's place on the curve."""

    low: float | None  # of the 95% interval; None where the count of crashes is unknown
    high: float | None  # None also with no crash
    is_newest: bool  # the run has promoted no other policy since
    is_where_it_drove: bool  # so it belongs on the run's curve

    @property
    def reach(self) -> tuple[float, float]:
        """Return the 95% interval, with 0 and infinity for the ends that are unknown."""
        return self.low or 0.0, math.inf if self.high is None else self.high

    @property
    def circles(self) -> bool:
        return self.progress < LEAST_PROGRESS

    @property
    def dawdles(self) -> bool:
        return self.mean_speed_mps is not None and is_slow(self.mean_speed_mps, self.goal_mps or 0)


def scores_of(run: RunDir, history: History, config: Config) -> tuple[list[RunScore], list[str]]:
    """Return the scores, with the one that says most about the run first, and notes."""
    saved, unreadable = evaluations_in(run)
    own_settings = settings_of(config, Config())
    newest = run.promoted_policy()
    digest = ""
    with suppress(OSError):
        digest = digest_of(newest.read_bytes()) if newest else ""

    def scored(each: SavedEvaluation) -> RunScore:
        low = high = None
        if each.crashes is not None:
            low, high = map(finite, interval(each.metres, each.crashes))
        minute = history.minute_of(each.minutes)
        if each.policy_version:
            minute = min(minute, history.first_minute_of(each.policy_version))
        return RunScore(
            **each.model_dump(exclude={"minutes"}),
            minutes=minute,
            low=low,
            high=high,
            is_newest=not newest
            or (each.policy_sha256 == digest if each.policy_sha256 else each.policy == newest.name),
            is_where_it_drove=_is_where_it_drove(each.course, history, config),
        )

    def rank(score: RunScore) -> tuple[int, ...]:
        is_usual = set(score.settings) <= set(own_settings)
        age = score.is_newest, score.policy_version
        return *age, score.is_where_it_drove, is_usual, score.episodes or 0

    notes = [
        f"metrics/{file.name} is damaged or from a later release, and is left out."
        for file in unreadable
    ]
    return sorted(map(scored, saved), key=rank, reverse=True), notes


def crashes_of(run: RunDir, score: RunScore | None) -> History:
    """Return the rollouts that crashed in that evaluation, as far as their bags were kept."""
    rollouts, left_out = [], []
    for bag in bags_in(score.crashes_in(run)) if score and score.key else ():
        try:
            rollouts.append(Driven(whole_entry(bag), read_trace(bag), True, False, 0.0))
        except (BagError, OSError) as error:
            left_out.append((f"metrics/{bag.parent.name}/{bag.name}", str(error)))
    return History(rollouts, left_out)


def _is_where_it_drove(course: Course | None, history: History, config: Config) -> bool:
    if not history.training:
        return False
    if not course:  # only `demo` and `learn` wrote format 1, and in the run's world
        return True
    last = history.training[-1]
    if not last.entry.summary.simulated:
        return course.world == "car"
    if not course.is_simulator:
        return course.world == "mock" and not last.trace.origin
    config = in_world_of(last, config)
    try:
        return course.scenery == Course.of(config).scenery
    except RcCarError:  # its map is gone
        return (course.backend, course.map) == (config.sim.backend, config.sim.map)
