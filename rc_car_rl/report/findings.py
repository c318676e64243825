"""Everything that the report says of one run. Only the run's cache is written to."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from rc_car_rl.bags.stints import Stint
from rc_car_rl.core.config.sections import BEST, Config
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.driving.open_policy import PolicyFile, opened
from rc_car_rl.replay.pools import Pools
from rc_car_rl.report import learning
from rc_car_rl.report.causes import Cause
from rc_car_rl.report.changes import Changes, changes_since_training
from rc_car_rl.report.crashes import CardMaker, Crash
from rc_car_rl.report.health import Durations, Stop, stops_of, timing_of
from rc_car_rl.report.history import Driven, History, history_of
from rc_car_rl.report.learning import CrashRate, CurveSpan, PolicyEvent
from rc_car_rl.report.paces import PaceSpan, pace_spans_of
from rc_car_rl.report.places import Place, in_world_of, place_of
from rc_car_rl.report.scores import RunScore, crashes_of, scores_of
from rc_car_rl.report.skill import Skill, skill_of
from rc_car_rl.report.stop_cards import OwnStops, own_stops_of
from rc_car_rl.report.takeover import TakeoverCurve, takeover
from rc_car_rl.run.decisions import decisions_in
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Side
from rc_car_rl.run.episode_facts import freed_in_words, setup_warnings
from rc_car_rl.run.metrics import losses_in
from rc_car_rl.run.totals import totals_of
from rc_car_rl.run.touch_log import hard_hits_in, touches_in
from rc_car_rl.toolkit.evaluate import evaluate

if TYPE_CHECKING:
    from rc_car_rl.toolkit.predictions import CrashForecaster

# Shares of the work, for the progress bar.
_STAGES = {
    "decoding": (0, 10),
    "reading": (10, 20),
    "holdout": (20, 30),
    "train": (30, 90),
    "crashes": (90, 97),
    "evaluation": (97, 100),
}
# This goes before the number of an evaluation's crash.
_EVALUATED = "E"


@dataclass(frozen=True)
class Baseline:
    metres_per_crash: float
    source: str


@dataclass(frozen=True)
class DrivingFindings:
    spans: list[CurveSpan]
    overall: CrashRate | None  # of the car's own training drives
    without_exploration: CrashRate | None
    by_people: CrashRate | None  # and in other tools' recordings
    imported: CrashRate | None  # of the rollouts that another run drove
    random: Baseline | None  # where the run drove
    final: RunScore | None  # the first of the run's evaluations, unless it drove somewhere else
    stints: list[tuple[float, int]]
    events: list[PolicyEvent]
    paces: list[PaceSpan]


@dataclass(frozen=True)
class OddEpisodes:
    """Episodes that are kept out of the pools, since they weren't driven as the others were."""

    why: str
    episodes: int
    steps: int


@dataclass(frozen=True)
class RunFindings:
    name: str
    path: str
    totals: dict[str, Any]
    notes: list[str]
    left_out: list[tuple[str, str]]
    driving: DrivingFindings
    newest_policy: str | None  # the name of its file
    since_training: Changes
    evaluations: list[RunScore]  # the one that says most about the run is first
    losses: dict[str, list[tuple[int, float]]]
    policy: str | None  # that the predictions are of
    no_predictions: str  # why, where there is no such policy
    predictions: dict[Side, Skill | None]
    live_takeover: TakeoverCurve | None
    timing: dict[str, Durations]
    stops: list[Stop]
    own_stops: OwnStops
    causes: dict[Cause, int]
    crashes: list[Crash]
    evaluation_crashes: list[Crash]  # of the first of ``evaluations``
    odd: list[OddEpisodes]
    belonging: list[str]  # a sentence for each way in which its bags were not all driven alike
    place: Place | None = field(repr=False)
    evaluation_place: Place | None = field(repr=False)
    is_real: bool = field(repr=False)

    @property
    def policy_name(self) -> str:
        """Return the policy's file name if it is one of the run's own, or else its whole path."""
        file = Path(self.policy or "")
        return (
            file.name
            if file.resolve().parent == RunDir(self.path).policies.resolve()
            else str(file)
        )


def findings_of(
    name: str, run: RunDir, config: Config, policy: PolicyFile | None, on_progress: OnProgress
) -> RunFindings:
    def stage(key: str) -> OnProgress:
        start, end = _STAGES[key]
        return lambda done, total: on_progress(start + (end - start) * done / total, 100)

    predictor, no_predictions = _predictor(run, config, policy)
    if predictor:
        config = config.model_copy(update={"observation": predictor.info.observation})
    pools = Pools(run, config, "guest")
    pools.refresh(on_progress=stage("decoding"))
    history = history_of(run, pools.catalog, stage("reading"))
    skills: dict[Side, Skill | None] = dict.fromkeys(("holdout", "train"))
    for side in skills:
        if predictor and (pool := pools.pool(side, labelled_only=True)).steps:
            skills[side] = skill_of(predictor.over(pool, run, on_progress=stage(side)))
    card_maker = CardMaker(history, config, pools.cache, predictor)
    crashes, left_out = _crashes(card_maker, "", stage("crashes"))
    scores, notes = scores_of(run, history, config)
    notes += _just_driving(run, history, config.step_s)
    evaluated = crashes_of(run, scores[0] if scores else None)
    evaluation_crashes, also_left_out = _crashes(
        replace(card_maker, history=evaluated), _EVALUATED, stage("evaluation")
    )
    for kind, count in Counter(_unlike(d) for d in history.rollouts if d.is_unlike).items():
        notes.append(f"{kind}, from rates, the map, timing and stops: {count}.")
    notes += [
        f"{words}. They are in no figure here, so make the report on the trainer's run."
        for words in freed_in_words(pools.catalog)
    ]
    counts = Counter(crash.cause for crash in crashes)
    newest = run.promoted_policy()
    return RunFindings(
        name=name,
        path=str(run.path),
        totals=_totals(history, pools)
        | {"touches": touches_in(run), "hard_hits": hard_hits_in(run)},
        notes=notes,
        left_out=history.left_out + left_out + evaluated.left_out + also_left_out,
        driving=_driving(history, run, config, scores),
        newest_policy=newest.name if newest else None,
        since_training=changes_since_training(run, pools.catalog, config),
        evaluations=scores,
        losses=losses_in(run.metrics),
        policy=str(predictor.path) if predictor else None,
        no_predictions=no_predictions,
        predictions=skills,
        live_takeover=_live_takeover(history, config.step_s),
        timing=timing_of(history),
        stops=stops_of(history),
        own_stops=own_stops_of(history, pools.cache),
        causes={cause: counts[cause] for cause in get_args(Cause)},
        crashes=crashes,
        evaluation_crashes=evaluation_crashes,
        odd=_odd(history),
        belonging=list(setup_warnings(run.path, pools.catalog).values()),
        place=place_of(history, config),
        evaluation_place=place_of(evaluated, config),
        is_real=_is_real(history),
    )


def _predictor(
    run: RunDir, config: Config, given: PolicyFile | None
) -> tuple["CrashForecaster | None", str]:
    """Return what predicts with the run's policy, or else None and the reason."""
    chosen = run.path / BEST if config.sampler.policy == BEST else config.sampler.policy
    if not (source := given or run.promoted_policy() or chosen):
        return None, "The run has no policy yet."
    from rc_car_rl.toolkit.predictions import CrashForecaster  # torch takes seconds

    try:
        file = source if isinstance(source, PolicyFile) else opened(Path(source))
        return CrashForecaster(file, config), ""
    except RcCarError as error:
        return None, f"There is no model to judge: {error}."


def _crashes(
    card_maker: CardMaker, prefix: str, on_progress: OnProgress
) -> tuple[list[Crash], list[tuple[str, str]]]:
    ended = [d for d in card_maker.history.rollouts if d.crashed or d.crashed_unobserved]
    crashes, left_out = [], []
    for number, driven in enumerate(ended, 1):
        try:
            crashes.append(card_maker.crash(number, driven, prefix))
        except BagError as error:
            left_out.append((driven.entry.bag.name, str(error)))
        on_progress(number, len(ended))
    return crashes, left_out


def _totals(history: History, pools: Pools) -> dict[str, Any]:
    rollouts, catalog = history.rollouts, pools.catalog

    def tally(count: str, minutes: str, some: list[Driven]) -> dict[str, float]:
        return {count: len(some), minutes: sum(driven.minutes for driven in some)}

    imported = [d for d in rollouts if not (d.is_own or d.is_recording)]
    simulated = [driven for driven in rollouts if driven.entry.summary.simulated]
    unknown = [driven for driven in rollouts if not driven.entry.labelled]
    bag_steps = {entry.bag: entry.summary.steps for entry in catalog.entries}
    return {
        **tally("rollouts", "all_minutes", rollouts),
        "minutes": history.minutes,
        "steps": sum(driven.steps for driven in history.training),
        "metres": sum(driven.entry.metres for driven in history.training),
        "crashes": sum(driven.crashed for driven in history.training),
        "rescues": sum(driven.rescues for driven in history.alike if driven.is_own),
        "policy_versions": len({v for d in rollouts if d.is_own for v in d.trace.versions} - {0}),
        **tally("recordings", "recorded_minutes", [d for d in rollouts if d.is_recording]),
        **tally("imported_rollouts", "imported_minutes", imported),
        **tally("simulated_rollouts", "simulated_minutes", simulated),
        **tally("unlabelled_episodes", "unlabelled_minutes", unknown),
        "unlabelled_crashes": sum(driven.crashed for driven in unknown),
        "steps_after_marks": sum(bag_steps.values()) - sum(e.steps for e in catalog.entries),
        "labelled_steps": catalog.labelled_steps,
        "simulated": bool(rollouts) and len(simulated) == len(rollouts),
        "timing_is_imported": any(not driven.is_own for driven in history.watched),
        **{key: catalog.totals[key] for key in ("train_steps", "holdout_steps")},
        **catalog.aside,
    }


def _just_driving(run: RunDir, history: History, step_s: float) -> list[str]:
    """Return the notes on a car that just drove, whose bags are only of its mishaps."""
    notes, totals = [], totals_of(run)
    if stints := totals.real or totals.simulated:
        total = reduce(Stint.plus, stints)
        notes.append(
            f"{total.steps * step_s / 60:.1f} min and {total.metres:.0f} m of just driving, from "
            f"the rates above. Crashes: {total.crashes}. Takeovers: {total.takeovers}."
        )
    if clips := sum(driven.is_clip for driven in history.rollouts):
        notes.append(f"Clips from before a crash or a takeover, from the rates: {clips}.")
    return notes


def _is_real(history: History) -> bool:
    """Return whether the run has drives, and trains on none that is simulated."""
    summaries = [d.entry.summary for d in history.rollouts if d.entry.status != "odd"]
    trained = [summary for summary in summaries if summary.kind == "train"] or summaries
    return bool(trained) and not any(summary.simulated for summary in trained)


def _unlike(driven: Driven) -> str:
    if driven.entry.status == "odd":
        return "Odd episodes"
    return "Simulated rollouts" if driven.entry.summary.simulated else "A real car's rollouts"


def _odd(history: History) -> list[OddEpisodes]:
    steps: dict[str, list[int]] = {}
    for driven in history.rollouts:
        if driven.entry.status == "odd":
            steps.setdefault(driven.entry.why, []).append(driven.steps)
    return [OddEpisodes(why, len(each), sum(each)) for why, each in steps.items()]


def _driving(
    history: History, run: RunDir, config: Config, scores: list[RunScore]
) -> DrivingFindings:
    by_people = [d for d in history.alike if d.is_recording or d.entry.summary.human]
    by_cars = [d for d in history.alike if not (d.is_recording or d.entry.summary.human)]
    final = next((s for s in scores if s.is_where_it_drove or not history.training), None)
    return DrivingFindings(
        spans=learning.spans_of(history),
        overall=CrashRate.of(driven for driven in by_cars if driven.is_training),
        without_exploration=CrashRate.of(
            d for d in history.alike if d.entry.summary.kind == "eval"
        ),
        by_people=CrashRate.of(by_people),
        imported=CrashRate.of(
            driven for driven in by_cars if not (driven.is_own or driven.is_clip)
        ),
        random=_baseline(history, config, final),
        final=final,
        stints=learning.stints_of(history),
        events=learning.events_of(history, decisions_in(run.decisions)),
        paces=pace_spans_of(history),
    )


def _baseline(history: History, config: Config, final: RunScore | None) -> Baseline | None:
    if final and final.random_metres_per_crash is not None:
        return Baseline(final.random_metres_per_crash, "evaluated on the simulator")
    if (rate := learning.random_rate(history)) and rate.crashes:
        return Baseline(rate.metres_per_crash, "in this run's own random rollouts")
    if history.training and all(d.entry.summary.simulated for d in history.training):
        with suppress(RcCarError):  # its map may be gone
            scored = evaluate("random", in_world_of(history.training[-1], config))
            return Baseline(scored.metres_per_crash, "evaluated on the simulator")
    return None


def _live_takeover(history: History, step_s: float) -> TakeoverCurve | None:
    """Return what an alarm would have averted, by the risks that the bags recorded."""
    scored = (d for d in history.watched if d.entry.labelled and np.isfinite(d.trace.risks[-1]))
    return takeover(
        ((d.trace.risks[np.isfinite(d.trace.risks)], d.crashed) for d in scored), step_s
    )
