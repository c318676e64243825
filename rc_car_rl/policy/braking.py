"""How fast the car may go, and still stop in the room that it has."""

import math

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import Values

_MOTOR_DELAY_S = 0.1
_SIDEWAYS_MPS2 = 4.0  # a 1:10 car slides or rolls at about 6


def room_needed_m(speed_mps: float, config: Config) -> float:
    """Return how far the car goes if it drives one more step at that speed, and then brakes."""
    braking_m = speed_mps**2 / 2 / config.planner.brake_mps2
    return speed_mps * (config.step_s + _MOTOR_DELAY_S) + braking_m


def speed_for(room_m: float, config: Config) -> float:
    """Undo ``room_needed_m``."""
    brake_mps2 = config.planner.brake_mps2
    lost_mps = brake_mps2 * (config.step_s + _MOTOR_DELAY_S)
    return math.sqrt(lost_mps**2 + 2 * brake_mps2 * max(room_m, 0.0)) - lost_mps


def speed_in_bends(curvatures: Values) -> Values:
    return np.asarray(np.sqrt(_SIDEWAYS_MPS2 / (abs(curvatures) + 1e-6)))


def speed_before(limits_mps: Values, starts_m: Values, config: Config) -> float:
    """Return the speed from which the car can slow in time for limits that start so far ahead."""
    squares = limits_mps**2 + 2 * config.planner.brake_mps2 * starts_m
    return float(np.sqrt(squares.min()))
