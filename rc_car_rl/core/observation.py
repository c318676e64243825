"""What a car observes: named arrays, and the one spec that describes them.

Episodes, the Gymnasium space, the cache, pools and batches all follow the spec. A new sensor needs
an entry in ``input_specs``, its array from ``car/decode.py``, and an encoder that reads it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.sectors import SCAN_REACH_M, SECTORS, mirrored_scans

# The arrays of one observation or of many, by their names in the spec.
Inputs = dict[str, NDArray[Any]]
# The same as the environment gives them, where each number of the state has a key of its own.
Observation = dict[str, NDArray[Any]]

STATE_KEYS = ("collision", "heading", "speed", "steer", "motor")
COLLISION, HEADING, SPEED, STEER, MOTOR = range(len(STATE_KEYS))
MAX_SPEED_MPS = 50.0
# A batch has this beside its inputs once some are mirrored: -1 for those, and 1 for the others.
SIDE = "side"


class InputSpec(NamedTuple):
    """One array of an observation."""

    shape: tuple[int, ...]
    dtype: type[np.number[Any]]
    low: ArrayLike
    high: ArrayLike
    stacked: bool  # whether a model is shown its recent values, or only the newest
    mirrored: Callable[[NDArray[Any]], NDArray[Any]]  # swaps left and right, under any leading axes


Specs = dict[str, InputSpec]


def input_specs(observation: ObservationConfig, max_steer_rad: float = math.pi / 2) -> Specs:
    """Describe each array of an observation. ``max_steer_rad`` only narrows the bounds."""
    sensed = {}
    if observation.has_camera:
        sensed["image"] = InputSpec(
            shape=observation.shape,
            dtype=np.uint8,
            low=0,
            high=255,
            stacked=True,
            mirrored=lambda images: images[..., ::-1, :],
        )
    if observation.has_scan:
        sensed["scan"] = InputSpec(
            shape=(SECTORS, 2),  # as core/sectors.py describes it
            dtype=np.float32,
            low=0,
            high=(SCAN_REACH_M, 1),
            stacked=True,
            mirrored=mirrored_scans,
        )
    return sensed | {
        "state": InputSpec(
            shape=(len(STATE_KEYS),),
            dtype=np.float32,
            low=(0, -math.pi, -MAX_SPEED_MPS, -max_steer_rad, -1),
            high=(1, math.pi, MAX_SPEED_MPS, max_steer_rad, 1),
            stacked=False,
            mirrored=lambda states: states * np.array((1, -1, 1, -1, 1), np.float32),
        ),
        "goal": InputSpec(
            shape=(2,),  # (speed_mps, heading_rad)
            dtype=np.float32,
            low=(0, -math.pi),
            high=(MAX_SPEED_MPS, math.pi),
            stacked=False,
            mirrored=lambda goals: goals * np.array((1, -1), np.float32),
        ),
    }


def images_in(inputs: Inputs) -> NDArray[np.uint8]:
    if "image" not in inputs:
        raise ConfigError("that needs a camera's frames, and observation.inputs is [scan]")
    return inputs["image"]


def stacked_bytes(observation: ObservationConfig) -> int:
    """Return the size of one observation's stacked arrays, which are nearly all of it."""
    specs = [spec for spec in input_specs(observation).values() if spec.stacked]
    return sum(math.prod(spec.shape) * np.dtype(spec.dtype).itemsize for spec in specs)


def observation_of(inputs: Inputs) -> Observation:
    """Return views of the arrays under the environment's keys, keeping any leading axes."""
    numbers = {key: inputs["state"][..., i : i + 1] for i, key in enumerate(STATE_KEYS)}
    return numbers | {name: values for name, values in inputs.items() if name != "state"}


def inputs_of(observation: Observation) -> Inputs:
    """Undo ``observation_of``."""
    state = np.concatenate([observation[key] for key in STATE_KEYS], axis=-1)
    return {"state": state} | {k: v for k, v in observation.items() if k not in STATE_KEYS}


def stack(many: Sequence[Inputs]) -> Inputs:
    """Join several sets of inputs along a new first axis."""
    return {name: np.array([inputs[name] for inputs in many]) for name in many[0]}


def recent_inputs(history: Sequence[Observation], specs: Specs, frames: int) -> Inputs:
    """Return what a model is shown at the end of ``history``.

    A stacked array is [frames, ...], oldest first. The first observation fills any gap.
    """
    last = len(history) - 1
    recent = stack([inputs_of(history[max(last - back, 0)]) for back in reversed(range(frames))])
    return {
        name: recent[name] if spec.stacked else recent[name][-1] for name, spec in specs.items()
    }


def mirror(inputs: Inputs, rows: Any, specs: Specs) -> None:
    """Swap left and right in those rows of a batch, in place."""
    inputs.setdefault(SIDE, np.ones(len(inputs["state"]), np.float32))
    for name, values in inputs.items():
        values[rows] = -values[rows] if name == SIDE else specs[name].mirrored(values[rows])
