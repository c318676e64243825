"""Where the car went, from its wheels, its heading and its steering."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.observation import HEADING, MOTOR, SPEED, STEER
from rc_car_rl.core.view import Values, View

# A motor does most of a change early in a step, so the speed at the step's end counts for more.
_LATER_SHARE = 0.55
LEAST_MOVE_M = 0.04  # between two frames, for them to show how far things are


class Steering(NamedTuple):
    """How the car turns when it is told to."""

    turn_per_m: float  # 1 / wheelbase
    delay_s: float  # of the servo
    trim_rad: float = 0.0  # the wheels point this far to the left of the command
    scatter_rad: float = math.pi  # how far a step's turn usually is from all that

    @property
    def is_measured(self) -> bool:
        """Say whether drives with a heading sensor bear this out. Or else each path is a guess."""
        return self.scatter_rad < 3  # A policy file rounds pi.

    @property
    def centre_m(self) -> float:
        """Return how far the body's centre is ahead of the rear axle."""
        return 0.5 / max(abs(self.turn_per_m), 1.0)

    def curvature(self, steer_rad: Values) -> Values:
        return np.asarray(self.turn_per_m * np.tan(steer_rad + self.trim_rad))


class Moves(NamedTuple):
    """Each step between some states, as [..., steps]."""

    metres: Values  # negative in reverse
    turns_rad: Values  # by the heading sensor, or as commanded where that has not changed
    commanded_rad: Values
    swerves_rad: Values  # how much more a whole step turns under the new steering than the old


def signed_speeds(states: Values) -> Values:
    """Return the speeds, since many encoders count up in reverse too."""
    speeds_mps = states[..., SPEED].astype(float)
    return np.where(states[..., MOTOR] < 0, -abs(speeds_mps), speeds_mps)


def moves_of(states: Values, steering: Steering, step_s: float) -> Moves:
    """Return the moves between [..., steps + 1, STATE_KEYS]."""
    speeds_mps = signed_speeds(states)
    metres = step_s * (speeds_mps[..., :-1] + _LATER_SHARE * _changes(speeds_mps))
    curvatures = steering.curvature(states[..., STEER].astype(float))
    swerves_rad = metres * _changes(curvatures)
    commanded_rad = metres * curvatures[..., 1:] - _late_share(steering, step_s) * swerves_rad
    sensed_rad = _changes(states[..., HEADING].astype(float))
    turns_rad = np.where(sensed_rad, (sensed_rad + np.pi) % math.tau - np.pi, commanded_rad)
    return Moves(metres, turns_rad, commanded_rad, swerves_rad)


def poses_of(moves: Moves, steering: Steering, step_s: float, ago_s: float = 0.0) -> Values:
    """Return the rear axle's [..., steps + 1, (x, y, yaw)], ``ago_s`` before each state.

    The first state is at the origin, and the car is taken to have stood there before it.
    """
    late = _late_share(steering, step_s)
    yaws = moves.turns_rad.cumsum(-1)
    midway = yaws - moves.turns_rad / 2 - moves.swerves_rad * late * (1 - late) / 2
    values = np.zeros((*yaws.shape[:-1], yaws.shape[-1] + 1, 4))
    values[..., 1:, 0] = (moves.metres * np.cos(midway)).cumsum(-1)
    values[..., 1:, 1] = (moves.metres * np.sin(midway)).cumsum(-1)
    values[..., 1:, 2], values[..., 1:, 3] = yaws, moves.swerves_rad
    if ago_s <= 0:
        return values[..., :3]
    whole, part = divmod(ago_s / step_s, 1)
    steps = np.arange(values.shape[-2]) - int(whole)
    after, before = (values.take(steps - back, -2, mode="clip") for back in (0, 1))
    poses = (after + part * (before - after))[..., :3]
    # The servo is late, so a step does more than its share of a swerve towards its end.
    poses[..., 2] -= min(part * late, (1 - part) * (1 - late)) * after[..., 3]
    return np.asarray(poses)


def camera_poses(moves: Moves, view: View, steering: Steering, step_s: float) -> Values:
    """Return where the camera was when it took each state's frame, as ``poses_of`` does."""
    poses = poses_of(moves, steering, step_s, view.delay_s)
    return composed(poses, np.array((view.ahead_m, 0.0, 0.0)))


def composed(pose: Values, offset: Values) -> Values:
    """Return the poses that are at ``offset`` as seen from ``pose``. Both are [..., 3]."""
    cos, sin = np.cos(pose[..., 2]), np.sin(pose[..., 2])
    ahead, left, turn = offset[..., 0], offset[..., 1], offset[..., 2]
    x, y = pose[..., 0] + cos * ahead - sin * left, pose[..., 1] + sin * ahead + cos * left
    return _joined(x, y, pose[..., 2] + turn)


def seen_from(pose: Values, other: Values) -> Values:
    """Undo ``composed``: return the offset of ``other`` from ``pose``."""
    cos, sin = np.cos(pose[..., 2]), np.sin(pose[..., 2])
    gap = other - pose
    x, y = gap[..., 0], gap[..., 1]
    return _joined(cos * x + sin * y, cos * y - sin * x, gap[..., 2])


def arcs(curvatures: Values, metres: Values) -> Values:
    """Return the offsets [..., 3] after driving so far along circles."""
    turns_rad = curvatures * metres
    chords_m = metres * np.sinc(turns_rad / math.tau)
    return _joined(chords_m * np.cos(turns_rad / 2), chords_m * np.sin(turns_rad / 2), turns_rad)


# A control step calls these two on a few numbers, for which np.stack and np.diff are slow.
def _joined(x: Values, y: Values, yaw: Values) -> Values:
    poses = np.empty((*x.shape, 3), x.dtype)
    poses[..., 0], poses[..., 1], poses[..., 2] = x, y, yaw
    return poses


def _changes(values: Values) -> Values:
    return np.asarray(values[..., 1:] - values[..., :-1])


def _late_share(steering: Steering, step_s: float) -> float:
    return min(steering.delay_s / step_s, 1.0)
