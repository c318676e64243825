"""Steps in which the car touched something too lightly for its crash detectors."""

from rc_car_rl.core.odometry import Moves, Steering
from rc_car_rl.core.view import Values

_SCATTERS = 6.0
_LEAST_RAD = 0.04
_SHARE_OF_THE_TURN = 0.25  # tyres slip in a bend


def turned_against_the_command(moves: Moves, steering: Steering) -> Values:
    """Return which steps turned the car as its steering can't have, as a wall does in a scrape."""
    allowed_rad = max(_SCATTERS * steering.scatter_rad, _LEAST_RAD)
    allowed = allowed_rad + _SHARE_OF_THE_TURN * abs(moves.commanded_rad)
    return abs(moves.turns_rad - moves.commanded_rad) > allowed
