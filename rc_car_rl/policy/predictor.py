"""What a driver asks of whatever runs a policy's network: NumPy in, NumPy out."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from rc_car_rl.core.observation import Inputs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import View
from rc_car_rl.policy.file_info import PolicyInfo, StudentInfo
from rc_car_rl.policy.planner import Foresee

SIGHTINGS = "sightings"  # among the inputs, those of the frames before, as ``Seen`` gave them


class Seen(NamedTuple):
    """What a model makes of each car's newest observation."""

    foresee: Foresee  # rates sequences from there
    # [cars, columns, RANGE_BINS + 1]: the chance of each range to the nearest thing
    ranges: NDArray[Any] | None
    # [cars, 2]: the weighted sum of the horizons that a floor finder has seen, and their weight
    sightings: NDArray[Any] | None = None


@runtime_checkable
class Predictor(Protocol):
    """A model of what will follow a sequence of actions."""

    info: PolicyInfo
    takes_any_horizon: bool  # or only the one that it was trained with
    steering: Steering
    view: View | None  # where it gives ranges

    def see(self, inputs: Inputs, dropout_samples: int = 0, seed: int = 0) -> Seen:
        """Encode what each car sees, once for any number of rounds of planning.

        Each input is [cars, ...]. The ``seed`` decides the dropout samples.
        """


class StudentPredictor(Protocol):
    """A model of the action that a demonstrator would take."""

    info: StudentInfo

    def guess(self, inputs: Inputs, hidden: Any) -> tuple[NDArray[Any], NDArray[Any], Any]:
        """Return the last step's mean action, its deviation, and the memory after that step.

        Each input is one car's [steps, ...]. ``hidden`` is the memory before them, or None.
        """
