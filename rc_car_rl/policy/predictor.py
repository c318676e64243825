"""What a driver asks of whatever runs a policy's network: NumPy in, NumPy out."""

from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from rc_car_rl.core.observation import Inputs
from rc_car_rl.policy.file_info import PolicyInfo, StudentInfo
from rc_car_rl.policy.planner import Foresee


@runtime_checkable
class Predictor(Protocol):
    """A model of what will follow a sequence of actions."""

    info: PolicyInfo
    takes_any_horizon: bool  # or only the one that it was trained with

    def see(self, inputs: Inputs, dropout_samples: int = 0, seed: int = 0) -> Foresee:
        """Encode what each car sees, and return a function that rates sequences from there.

        Each input is [cars, ...]. The ``seed`` decides the dropout samples.
        """


class StudentPredictor(Protocol):
    """A model of the action that a demonstrator would take."""

    info: StudentInfo

    def guess(self, inputs: Inputs, hidden: Any) -> tuple[NDArray[Any], NDArray[Any], Any]:
        """Return the last step's mean action, its deviation, and the memory after that step.

        Each input is one car's [steps, ...]. ``hidden`` is the memory before them, or None.
        """
