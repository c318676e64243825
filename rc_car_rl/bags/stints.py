"""What each policy did in a rollout, and how much of that says how well it drives."""

import cmath
from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from rc_car_rl.core.episode import ALSO_CRASHED, Pace, Step
from rc_car_rl.core.observation import SPEED
from rc_car_rl.core.odometry import Steering, moves_of

ID_DIGITS = 12  # of a policy's SHA-256, which is as many as a step's record holds exactly
# A crash this soon is at the place of the last one, where a backup left the car.
SAME_PLACE_M = 1.5
# This is about once round at full lock, and so has ends that lie together if the car circles.
_SPAN_M = 5.0

_Amount = Annotated[float, Field(ge=0), PlainSerializer(lambda amount: round(amount, 3))]
_Count = Annotated[int, Field(ge=0)]


class Stint(BaseModel):
    """The totals of one policy's driving: for a while at the wheel, or for several added up.

    A step is fair evidence unless it is near the rollout's start, or it or the step before was
    random or a check. Other steps lose their metres with their crashes, so they flatter nobody.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    policy_id: str = Field(default="", pattern=r"^[0-9a-f]*$")  # empty where it is not known
    policy_version: int = 0
    steps: _Count = 0
    metres: _Amount = 0.0
    crashes: _Count = 0
    takeovers: _Count = 0
    fair_m: _Amount = 0.0
    net_m: _Amount = 0.0  # the fair metres, in straight lines across each span
    mishaps: _Count = 0  # crashes, takeovers and getting stuck, in fair steps

    def plus(self, other: "Stint") -> "Stint":
        amounts = Stint.model_fields.keys() - {"policy_id", "policy_version"}
        return self.model_copy(update={k: getattr(self, k) + getattr(other, k) for k in amounts})


class StintCounter:
    """Cuts a rollout into stints as its steps come, and keeps none of them but the last."""

    def __init__(self, step_s: float, wheelbase_m: float) -> None:
        self._step_s, self._steering = step_s, Steering(1 / wheelbase_m, 0.0)
        self._stints: list[Stint] = []
        self._last: Step | None = None
        self._is_fair = False  # the last step
        self._yaw_rad = self._rollout_m = 0.0
        self._start_span()

    def add(self, step: Step) -> None:
        last, self._last = self._last, step
        if last is None:
            return
        stint = self._stint_of(step)
        stint.steps += 1
        if not step.policy_version:  # Only a policy has a record.
            self._is_fair = False
            return
        moves = moves_of(np.stack((last.state, step.state)), self._steering, self._step_s)
        metres, turn_rad = float(moves.metres[0]), float(moves.turns_rad[0])
        self._span += cmath.rect(metres, self._yaw_rad + turn_rad / 2)
        self._yaw_rad += turn_rad
        self._span_m += abs(metres)
        self._rollout_m += abs(metres)
        stint.metres += abs(metres)
        self._is_fair = self._rollout_m > SAME_PLACE_M and not (_explores(last) or _explores(step))
        if self._is_fair:
            fair_m = abs(metres) * _share_of_speed(step)
            stint.fair_m += fair_m
            self._span_fair_m += fair_m
        if self._span_m >= _SPAN_M:
            self._close_span()

    def stints(self, end: str = "timeout", reason: str = "") -> list[Stint]:
        """Return the stints so far, as they are if the rollout ends in this way now."""
        stints = [stint.model_copy() for stint in self._stints]
        if stints and self._last:
            last, intent = stints[-1], self._last.intent
            last.net_m += self._span_net_m
            last.crashes = int(end == "collision" or reason.endswith(ALSO_CRASHED))
            last.takeovers = int(end == "takeover" and not last.crashes)
            is_stuck = end == "fault" and intent is not None and intent.pace is Pace.STUCK
            last.mishaps = int(self._is_fair and bool(last.crashes or last.takeovers or is_stuck))
        return stints

    def _stint_of(self, step: Step) -> Stint:
        driver = step.policy_id, step.policy_version
        if self._stints:
            if driver == ((stint := self._stints[-1]).policy_id, stint.policy_version):
                return stint
            self._close_span()
        self._stints.append(Stint(policy_id=step.policy_id, policy_version=step.policy_version))
        return self._stints[-1]

    @property
    def _span_net_m(self) -> float:
        return self._span_fair_m * abs(self._span) / self._span_m if self._span_m else 0.0

    def _close_span(self) -> None:
        self._stints[-1].net_m += self._span_net_m
        self._start_span()

    def _start_span(self) -> None:
        self._span = 0j  # from its start to the car, as x + yj
        self._span_m = self._span_fair_m = 0.0


def stints_of(
    steps: Iterable[Step], end: str, reason: str, step_s: float, wheelbase_m: float
) -> list[Stint]:
    counter = StintCounter(step_s, wheelbase_m)
    for step in steps:
        counter.add(step)
    return counter.stints(end, reason)


def _share_of_speed(step: Step) -> float:
    """Return how much a step is worth, since a car that is held to a crawl has an easier task."""
    is_held = step.intent is not None and step.intent.pace is Pace.LEARNING
    speed_mps, goal_mps = abs(float(step.state[SPEED])), float(step.inputs["goal"][0])
    return speed_mps / goal_mps if is_held and speed_mps < goal_mps else 1.0


def _explores(step: Step) -> bool:
    return step.intent is not None and (step.intent.is_random or step.intent.pace is Pace.CHECKING)
