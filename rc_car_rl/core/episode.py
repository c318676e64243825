"""One rollout as arrays."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import RewardConfig

End = Literal["collision", "timeout", "takeover", "fault", "shutdown"]
Observation = dict[str, NDArray[Any]]

STATE_KEYS = ("collision", "heading", "speed", "steer", "motor")
COLLISION, HEADING, SPEED, STEER, MOTOR = range(len(STATE_KEYS))
# A car that has stood for this long is parked, and teaches nothing.
IDLE_S = 2.0
# Ends the reason of a rollout whose last step, which was cut short, held a crash.
ALSO_CRASHED = "; the car also crashed"


def state_of(observation: Observation) -> NDArray[np.float32]:
    return np.concatenate([observation[key] for key in STATE_KEYS])


def frames_up_to(history: list[Observation], newest: int, count: int) -> list[NDArray[Any]]:
    """Oldest first. A rollout's first frame stands in for those before it."""
    return [history[max(newest - back, 0)]["image"] for back in range(count - 1, -1, -1)]


@dataclass(frozen=True, eq=False)
class Episode:
    """T steps and the T + 1 observations round them. Action t leads from observation t to t + 1."""

    images: NDArray[np.uint8]  # [T + 1, height, width, channels]
    states: NDArray[np.float32]  # [T + 1, STATE_KEYS]
    goals: NDArray[np.float32]  # [T + 1, (speed_mps, heading_rad)]
    asked: NDArray[np.float32]  # [T, (steer_rad, speed_mps)]
    applied: NDArray[np.float32]  # [T, (steer_rad, speed_mps)]
    policy_versions: NDArray[np.int64]  # [T]; 0 where no trained policy drove
    latencies_s: NDArray[np.float64]  # [T]; from a frame's arrival to its command
    end: End
    labelled: bool = True  # False where nothing would have told of a crash

    def __len__(self) -> int:
        return len(self.asked)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Episode)
            and (self.end, self.labelled) == (other.end, other.labelled)
            and all(
                (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
                for a, b in zip(self.arrays().values(), other.arrays().values(), strict=True)
            )
        )

    __hash__ = None  # type: ignore[assignment]

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def observation(self, index: int) -> Observation:
        """As the environment gave it."""
        states = dict(zip(STATE_KEYS, self.states[index, :, None], strict=True))
        return {**states, "image": self.images[index], "goal": self.goals[index]}

    def rewards(self, reward: RewardConfig) -> NDArray[np.float64]:
        return np.array([reward.of(float(s[SPEED]), bool(s[COLLISION])) for s in self.states[1:]])

    def metres(self, step_s: float) -> float:
        """Distance by the wheel encoder."""
        return float(np.abs(self.states[1:, SPEED]).sum()) * step_s


class Intent(NamedTuple):
    """What a driver meant by an action, and what it expected. A risk is NaN without a model."""

    action: Any = None  # its own choice, before any exploration
    risk: float = math.nan  # of a crash by the end of its plan
    least_risk: float = math.nan  # among the plans that it rated
    is_random: bool = False  # an action drawn at random was driven


@dataclass(frozen=True)
class Step:
    """An observation and the action that led to it. A rollout's first has no action."""

    image: NDArray[np.uint8]
    state: NDArray[np.float32]
    goal: NDArray[np.float32]
    asked: NDArray[np.float32] | None = None
    applied: NDArray[np.float32] | None = None
    policy_version: int = 0
    latency_s: float = 0.0
    intent: Intent | None = None
    pose: NDArray[Any] | None = None  # the simulator's (x, y, yaw), in the map's frame


def build_episode(steps: list[Step], end: End) -> Episode:
    acted = steps[1:]
    return Episode(
        images=np.stack([step.image for step in steps]),
        states=np.stack([step.state for step in steps]),
        goals=np.stack([step.goal for step in steps]),
        asked=np.array([step.asked for step in acted], np.float32).reshape(-1, 2),
        applied=np.array([step.applied for step in acted], np.float32).reshape(-1, 2),
        policy_versions=np.array([step.policy_version for step in acted], np.int64),
        latencies_s=np.array([step.latency_s for step in acted], np.float64),
        end=end,
    )
