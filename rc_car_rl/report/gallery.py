"""Which figures a run's findings allow, each with its title and a word on how to read it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rc_car_rl.report import pace_figures, run_figures, skill_figures
from rc_car_rl.report.chart import png_of, shortened
from rc_car_rl.report.comparison import Comparison
from rc_car_rl.report.crashes import Crash
from rc_car_rl.report.findings import RunFindings
from rc_car_rl.report.marks import MOST_NUMBERED
from rc_car_rl.report.places import Place
from rc_car_rl.report.skill import Skill
from rc_car_rl.report.takeover import QUOTED_AUTONOMY, TakeoverCurve

_USUAL_IN, _TALL_IN = 3.6, 4.2


@dataclass(frozen=True)
class CaptionedFigure:
    title: str
    caption: str
    png: bytes


class Gallery(dict[str, CaptionedFigure]):
    """A report's figures, by the names of their files."""

    def add(
        self,
        name: str,
        title: str,
        caption: str,
        draw: Callable[..., None],
        *subject: Any,
        height_in: float = _USUAL_IN,
    ) -> None:
        png = png_of(title, lambda axes: draw(axes, *subject), height_in)
        self[name] = CaptionedFigure(
            title, re.sub(r" (m?s)\b", "\N{NO-BREAK SPACE}\\1", caption), png
        )


def gallery_of(run: RunFindings) -> Gallery:
    gallery = Gallery()
    _add_learning(gallery, run)
    for side, skill in run.predictions.items():
        if skill:
            _add_skill(gallery, side, skill)
    if run.live_takeover:
        caption = (
            "By the risk of its plan that the car recorded as it drove, so an alarm on a car would "
            f"do the same. {_averted(run.live_takeover)}"
        )
        curves = {"by the plan's risk": run.live_takeover}
        gallery.add("takeover-live", "Taking over: live", caption, skill_figures.takeovers, curves)
    _add_health(gallery, run)
    return gallery


def gallery_of_several(runs: Sequence[RunFindings], comparison: Comparison) -> Gallery:
    gallery = Gallery()
    if course := comparison.course:
        caption = f"On {course.words}, without exploration. A bar is the 95% interval."
        if course.is_simulator:
            caption += " The dashed line is random steering."
        if any(score and not score.crashes for score in comparison.scores):
            caption += " A hollow triangle had no crash, so it shows only the metres driven."
        subject = run_figures.evaluated, runs, comparison.scores
        gallery.add("evaluated", "Metres per crash, evaluated", caption, *subject)
    if any(run.driving.spans for run in runs):
        caption = (
            "Each run's own drives, with exploration, in its own world. A star is an evaluation "
            "there, a dashed line is random steering, and a hollow triangle is a span with no "
            "crash."
        )
        if idle := [run.name for run in runs if not run.driving.spans]:
            caption += f" With no drives of its own, and so no curve: {', '.join(idle)}."
        title = "Metres per crash, while training"
        gallery.add("comparison", title, caption, run_figures.comparison, runs)
    return gallery


def _add_learning(gallery: Gallery, run: RunFindings) -> None:
    if spans := run.driving.spans:
        caption = "Each point is a span of driving, shaded over its 95% interval."
        if not spans[-1].rate.crashes:
            caption += " The hollow triangle had no crash, so it shows only the metres driven."
        if final := run.driving.final:
            caption += f" The star is {final.whose}, "
            if not final.is_newest:
                caption += "which is not the newest, "
            caption += "with no exploration"
            caption += " and no crash, so it is only the metres." if final.crashes == 0 else "."
        if random := run.driving.random:
            caption += f" Random steering is as {random.source}."
        draw = run_figures.driving
        gallery.add("driving", "Metres per crash", caption, draw, run, height_in=_TALL_IN)
    if any(span.shares["cruising"] < 1 for span in run.driving.paces):
        caption = (
            "The share of its training steps at each pace. "
            "Metres per crash at a crawl may not hold at full speed."
        )
        subject = pace_figures.paces, run.driving.paces
        gallery.add("pace", "Why it went slowly", caption, *subject, height_in=_TALL_IN)
    if any(sum(span.stops.values()) for span in run.driving.paces):
        caption = "The stops in its training drives, by what came of them."
        subject = pace_figures.stops, run.driving.paces
        gallery.add("own-stops", "Its own stops", caption, *subject, height_in=_TALL_IN)
    if any(run.losses.values()):
        caption = "How wrong each policy's chances of a crash were. Lower is better."
        if run.totals["steps"]:
            caption += (
                " Both pools change as the car drives, and a small holdout jumps with each crash "
                "that it gains."
            )
        if (holdout := run.predictions["holdout"]) and not holdout.crashes:
            caption += " Holdout has no crash, so its loss shows only false alarms."
        gallery.add("loss", "Loss", caption, run_figures.losses, run, height_in=_TALL_IN)
    if run.place:
        _add_map(gallery, "map", "Paths and crash sites", run.place, run.crashes)
    if run.evaluation_place:
        title = f"Where {shortened(run.evaluations[0].whose, 20)} crashed when evaluated"
        note = "Only the rollouts that have a card are drawn."
        _add_map(
            gallery, "evaluation-map", title, run.evaluation_place, run.evaluation_crashes, note
        )


def _add_map(
    gallery: Gallery, name: str, title: str, place: Place, crashes: list[Crash], *notes: str
) -> None:
    shown = {driven.entry.name for driven in place.rollouts}
    labels = {crash.episode: crash.label for crash in crashes if crash.episode in shown}
    words = ["A red cross is a crash, with the number of its card where there is room.", *notes]
    if len(labels) > MOST_NUMBERED:
        words.append(f"Only the newest {MOST_NUMBERED} are numbered.")
    if not all(driven.is_own for driven in place.rollouts):
        words.append("Grey paths are imported: this run didn't drive them.")
    caption = " ".join([*words, place.note])
    gallery.add(name, title, caption, run_figures.paths, place, labels, height_in=_TALL_IN)


def _add_skill(gallery: Gallery, side: str, skill: Skill) -> None:
    def add(name: str, title: str, caption: str, draw: Callable[..., None], subject: Any) -> None:
        gallery.add(f"{name}-{side}", f"{title}: {side}", caption, draw, subject)

    if any(horizon.ranking for horizon in skill.shown):
        caption = "By how far ahead it looks. Nearer the top left is better, and dashes are chance."
        add("roc", "ROC", caption, skill_figures.roc, skill)
        caption = "Nearer the top right is better. Each dashed line is chance at that horizon."
        add(
            "precision-recall",
            "Precision and recall",
            caption,
            skill_figures.precision_recall,
            skill,
        )
    caption = "Above the dashes, it crashes more than it expects to. A larger dot has more windows."
    add("reliability", "Reliability", caption, skill_figures.reliability, skill)
    caption = "The less the two overlap, the better. Red on the left is crashes that it missed."
    add("classes", "Predicted chance by class", caption, skill_figures.classes, skill)
    if timing := skill.time_to_crash:
        caption = (
            f"It is off by {timing.mean_absolute_error_s:.2f} s on average. Above the dashes, the "
            "crash came sooner than it expected."
        )
        add(
            "time-to-crash",
            "Error in time to collision",
            caption,
            skill_figures.time_to_crash,
            timing,
        )
    if spread := skill.spread:
        caption = (
            f"How far its {skill.samples} samples disagree, {skill.horizons[-1].seconds:g} s ahead."
        )
        add("spread-mean", "Spread against mean", caption, skill_figures.spread_by_mean, spread)
        caption = (
            "A rising line means that it knows when it is unsure. A larger dot has more windows."
        )
        add("spread-error", "Spread against error", caption, skill_figures.spread_by_error, spread)
    if by_risk := skill.takeover_by_risk:
        caption = (
            "By this policy's view of the actions that followed, which a car can't know yet. "
            f"{_averted(by_risk)}"
        )
        curves = {"by risk": by_risk, "by uncertainty": skill.takeover_by_spread}
        add("takeover", "Taking over", caption, skill_figures.takeovers, curves)


def _add_health(gallery: Gallery, run: RunFindings) -> None:
    for name, title, label in (
        ("step", "Step timing", "from one observation to the next, ms"),
        ("latency", "Latency", "from a frame's arrival to its command, ms"),
    ):
        if found := run.timing.get(name):
            caption = (
                f"The median is {found.median_ms:.1f} ms, and the longest {found.max_ms:.1f} ms."
            )
            gallery.add(name, title, caption, run_figures.durations, found, label)
    if run.stops:
        caption = "How each rollout ended, the gate's and the driver's stops in one, and rescues."
        gallery.add("stops", "Stops by cause", caption, run_figures.stops, run.stops)


def _averted(found: TakeoverCurve) -> str:
    averted = round(found.averted_at(QUOTED_AUTONOMY) * found.crashes)
    return f"At {QUOTED_AUTONOMY:.0%} autonomy, alarms by risk avert {averted} of {found.crashes}."
