"""All that the report says of a policy's predictions on one pool."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rc_car_rl.report import accuracy
from rc_car_rl.report.accuracy import Classes, Horizon, Spread, TimeToCrash
from rc_car_rl.report.takeover import TakeoverCurve, takeover

if TYPE_CHECKING:
    from rc_car_rl.toolkit.predictions import Predictions


@dataclass(frozen=True)
class Skill:
    """How well a policy predicts. ``classes`` and ``spread`` are of the last horizon."""

    episodes: int
    windows: int
    crashes: int
    samples: int
    horizons: list[Horizon]
    classes: Classes
    time_to_crash: TimeToCrash | None
    spread: Spread | None
    takeover_by_risk: TakeoverCurve | None
    takeover_by_spread: TakeoverCurve | None

    @property
    def shown(self) -> list[Horizon]:
        """Return as many of the horizons as one figure can hold."""
        last = len(self.horizons)
        return [self.horizons[step - 1] for step in sorted({1, last // 4, last // 2, last} - {0})]


def skill_of(predictions: "Predictions") -> Skill:
    """Score predictions of at least one window, as far ahead as the longest rollout reaches."""
    step_s = predictions.step_s
    horizons = []
    for step in range(1, int(predictions.known.any(axis=0).sum()) + 1):
        known = predictions.known[:, step - 1]
        labels = predictions.crashed[:, step - 1][known]
        mean, spread = accuracy.moments(predictions.samples[:, :, step - 1 : step])
        horizons.append(accuracy.horizon_of(labels, mean[known], step, step_s))
    spans = [(s, bool(predictions.crashed[s.stop - 1, 0])) for s in predictions.episodes.values()]
    # This averages over the steps as the planner does, since the last step's chance alone is 1
    # long before a crash.
    danger, deviation = accuracy.moments(predictions.samples)
    by_risk, by_spread = (
        takeover(((scores[span], crashed) for span, crashed in spans), step_s)
        for scores in (danger, deviation)
    )
    return Skill(
        episodes=len(spans),
        windows=len(mean),
        crashes=sum(crashed for _, crashed in spans),
        samples=predictions.samples.shape[1],
        horizons=horizons,
        classes=accuracy.classes(labels, mean[known]),
        time_to_crash=accuracy.time_to_crash(predictions),
        spread=accuracy.spread_of(labels, mean[known], spread[known]),
        takeover_by_risk=by_risk,
        takeover_by_spread=by_spread if deviation.any() else None,
    )
