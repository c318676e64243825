"""A policy file as a predictor."""

from rc_car_rl.core.config.sections import Config
from rc_car_rl.inference.network import Model
from rc_car_rl.inference.student import Student
from rc_car_rl.inference.weights import Weights, is_absent_from_format_1, renamed_from_format_1
from rc_car_rl.policy.file_info import StudentInfo, read_policy, untrained_info


def open_predictor(data: bytes) -> Model | Student:
    """Open the bytes of a policy file, or raise PolicyError."""
    info, arrays = read_policy(data)
    weights = Weights(arrays)
    if info.format == 1:
        renamed = {renamed_from_format_1(name): array for name, array in arrays.items()}
        weights = Weights(renamed, is_absent_from_format_1)
    predictor = Student(weights, info) if isinstance(info, StudentInfo) else Model(weights, info)
    weights.check_all_taken()
    return predictor


def blank_predictor(config: Config) -> Model:
    """Return a model that knows nothing, and takes as long as a trained one of this config."""
    return Model(Weights({}, may_lack=lambda name: True), untrained_info(config))
