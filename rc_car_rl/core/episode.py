"""One rollout as arrays."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import RewardConfig
from rc_car_rl.core.observation import (
    COLLISION,
    SPEED,
    Inputs,
    Observation,
    images_in,
    observation_of,
    stack,
)
from rc_car_rl.core.scan_picture import scan_picture

End = Literal["collision", "timeout", "takeover", "fault", "shutdown"]

# A car that has stood for this long is parked, and teaches nothing.
IDLE_S = 2.0
# A rollout's stored reason ends in this if its last step was cut short and also held a crash.
ALSO_CRASHED = "; the car also crashed"

_SCAN_PICTURE_SIZE = 72, 96


@dataclass(frozen=True, eq=False)
class Episode:
    """T steps and the T + 1 observations round them. Action t leads from observation t to t + 1."""

    inputs: Inputs  # each is [T + 1, ...]
    asked: NDArray[np.float32]  # [T, (steer_rad, speed_mps)]
    applied: NDArray[np.float32]  # [T, (steer_rad, speed_mps)]
    policy_versions: NDArray[np.int64]  # [T]; 0 where no trained policy drove
    latencies_s: NDArray[np.float64]  # [T]; from a frame's arrival to its command
    end: End
    labelled: bool = True  # False where nothing would have told of a crash

    @property
    def images(self) -> NDArray[np.uint8]:
        return images_in(self.inputs)

    def picture(self, index: int) -> NDArray[np.uint8]:
        """Return an observation's frame, or else its scan from above."""
        if "image" in self.inputs:
            return np.asarray(self.images[index])
        return scan_picture(self.inputs["scan"][index], *_SCAN_PICTURE_SIZE)

    @property
    def states(self) -> NDArray[np.float32]:
        return self.inputs["state"]

    @property
    def goals(self) -> NDArray[np.float32]:
        return self.inputs["goal"]

    def __len__(self) -> int:
        return len(self.asked)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Episode) and self._bits() == other._bits()

    def _bits(self) -> object:
        arrays = {name: (a.dtype, a.shape, a.tobytes()) for name, a in self.arrays().items()}
        return self.end, self.labelled, arrays

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array by its name: the inputs, and those that describe the actions."""
        return self.inputs | {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}

    def with_inputs(self, **changed: NDArray[Any]) -> "Episode":
        return replace(self, inputs=self.inputs | changed)

    def observation(self, index: int) -> Observation:
        """Return one observation as the environment gave it."""
        return observation_of({name: values[index] for name, values in self.inputs.items()})

    def rewards(self, reward: RewardConfig) -> NDArray[np.float64]:
        return np.array([reward.of(float(s[SPEED]), bool(s[COLLISION])) for s in self.states[1:]])

    def metres(self, step_s: float) -> float:
        """Return the distance driven, as the wheels measured it."""
        return float(np.abs(self.states[1:, SPEED]).sum()) * step_s


class Pace(IntEnum):
    """Why a driver chose its speed. Bags store these numbers."""

    CRUISING = 0
    LEARNING = 1  # it has not yet earned more speed
    SLOWING = 2  # for something in its way, for ground that it can't see, or for a bend
    STOPPING = 3  # no way ahead is clear
    BACKING = 4
    TURNING = 5  # forwards, between two backups
    CHECKING = 6  # it crawls at something that may not be there
    STUCK = 7


class Intent(NamedTuple):
    """What a driver meant by an action, and what it expected. A risk is NaN without a model."""

    action: Any = None  # its own choice, before any exploration
    risk: float = math.nan  # of a crash by the end of its plan
    least_risk: float = math.nan  # among the plans that it rated
    is_random: bool = False  # an action drawn at random was driven
    pace: Pace = Pace.CRUISING
    speed_mps: float | None = None  # driven in place of the action's, which can't be so low
    room_m: float = math.nan  # how far its plan was clear; infinite where all of it was
    # A bag keeps neither of these, which are of each step of its plan.
    path_m: NDArray[Any] | None = None  # [horizon, (ahead, left)]
    risks: NDArray[Any] | None = None  # [horizon]


@dataclass(frozen=True)
class Step:
    """An observation and the action that led to it. A rollout's first step has no action."""

    inputs: Inputs
    asked: NDArray[np.float32] | None = None
    applied: NDArray[np.float32] | None = None
    policy_version: int = 0
    latency_s: float = 0.0
    intent: Intent | None = None
    pose: NDArray[Any] | None = None  # the simulator's (x, y, yaw), in the map's frame
    policy_id: str = ""  # the start of the policy file's SHA-256, where that is known

    @property
    def state(self) -> NDArray[np.float32]:
        return self.inputs["state"]


def build_episode(steps: list[Step], end: End) -> Episode:
    acted = steps[1:]
    return Episode(
        inputs=stack([step.inputs for step in steps]),
        asked=np.array([step.asked for step in acted], np.float32).reshape(-1, 2),
        applied=np.array([step.applied for step in acted], np.float32).reshape(-1, 2),
        policy_versions=np.array([step.policy_version for step in acted], np.int64),
        latencies_s=np.array([step.latency_s for step in acted], np.float64),
        end=end,
    )
