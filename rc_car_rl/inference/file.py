"""A policy file as a predictor."""

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import Lens
from rc_car_rl.inference.network import Model
from rc_car_rl.inference.student import Student
from rc_car_rl.inference.weights import Weights, is_absent_from_format_1, renamed_from_format_1
from rc_car_rl.policy.file_info import (
    PolicyInfo,
    StudentInfo,
    read_policy,
    untrained_info,
    with_floor_finder,
)
from rc_car_rl.policy.given_view import first_calibration

_FINDER = "marked.finder."


def open_predictor(
    data: bytes, config: Config | None = None, lens: Lens | None = None
) -> Model | Student:
    """Open the bytes of a policy file, or raise PolicyError.

    One that fits any car is made for that of ``config``, whose camera says that it has ``lens``.
    """
    info, arrays = read_policy(data)
    weights = Weights(arrays)
    if config and isinstance(info, PolicyInfo) and info.fits_any_car:
        info.check_fits(config)
        info = untrained_info(with_floor_finder(config), info.version)
        kept = {name: array for name, array in arrays.items() if name.startswith(_FINDER)}
        measured = np.array(first_calibration(config, lens).numbers())
        kept |= {f"members.{n}.encoder.measured": measured for n in range(info.model.members)}
        weights = Weights(kept, lambda name: not name.startswith(_FINDER))
    if info.format == 1:
        renamed = {renamed_from_format_1(name): array for name, array in arrays.items()}
        weights = Weights(renamed, is_absent_from_format_1)
    predictor = Student(weights, info) if isinstance(info, StudentInfo) else Model(weights, info)
    weights.check_all_taken()
    return predictor


def blank_predictor(config: Config) -> Model:
    """Return a model that knows nothing, and takes as long as a trained one of this config."""
    return Model(Weights({}, may_lack=lambda name: True), untrained_info(config))
