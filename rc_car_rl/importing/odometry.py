"""The speed that a car in a bag measured, whose odometry may be in another frame, or fail."""

from dataclasses import replace
from typing import Literal

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.observation import MAX_SPEED_MPS
from rc_car_rl.importing.advice import Advice
from rc_car_rl.importing.drive import Frames, Series, Values, true_runs
from rc_car_rl.importing.picture_motion import keeps_moving
from rc_car_rl.importing.tracks import Tracks

_SPEED = "sensors.speed"
_ORIENTATION_FIELD = "pose.pose.orientation"

# These are shares of the speed, and of the time on the move, beyond what a car's slip explains.
_SLIP, _MOSTLY_SIDEWAYS = 0.1, 0.05
_TURNED_RAD = 0.15
_LONG_STUCK_S = 5


def frame_of(x: Values, y: Values, yaw: Values) -> Literal["car", "world", "other"]:
    """Tell the frame of a twist's parts by the fact that a car doesn't go sideways."""
    size = np.hypot(x, y)
    if not (moves := np.isfinite(size) & (size >= DRIVING_MPS)).any():
        return "car"
    x, y, yaw, size = x[moves], y[moves], yaw[moves], size[moves]
    sideways = np.linalg.norm(y)
    across = np.linalg.norm(np.nan_to_num(y * np.cos(yaw) - x * np.sin(yaw), nan=MAX_SPEED_MPS))
    if sideways > _SLIP * np.linalg.norm(size) and across < sideways / 2:
        return "world"
    # In any fixed frame the twist turns as the car does, even where it lies near the x axis.
    ways_rad = np.arctan2(y, x)
    turns_along = _scatter(ways_rad - yaw) < _scatter(ways_rad) / 4
    is_fixed = sideways > _SLIP * np.linalg.norm(size) and turns_along
    return "other" if is_fixed or (abs(y) > abs(x)).mean() > _MOSTLY_SIDEWAYS else "car"


def _scatter(angles_rad: Values) -> float:
    """Return 0 for angles that are all alike or opposite, and up to 1 for others."""
    return float(1 - abs(np.exp(2j * angles_rad).mean()))


def along(x: Values, y: Values, yaw: Values) -> Values:
    """Return the forward part of a twist that is in the world's frame."""
    return x * np.cos(yaw) + y * np.sin(yaw)


class Odometry:
    """A car's measured ``speed``, which is None where it has none that can be used."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks, self._is_unsigned = tracks, False
        self.notes: list[str] = []
        self.speed = self._read() if _SPEED in tracks else None

    def _read(self) -> Series:
        tracks = self._tracks
        speed, channel = tracks.series(_SPEED, MAX_SPEED_MPS), tracks.stream(_SPEED)
        if not channel.field.endswith("linear.x"):
            return speed
        y = tracks.beside(_SPEED, f"{channel.field[:-1]}y", speed) * channel.factor
        if not (abs(y) > STANDING_MPS).any():
            return speed
        yaw = tracks.beside(_SPEED, _ORIENTATION_FIELD, speed)
        if (frame := frame_of(speed.values, y, yaw)) == "car":
            return speed
        odometry = f"the odometry on {tracks.name(_SPEED)}"
        if frame == "world":
            self.notes.append(f"turned the twist of {odometry} from the world's frame to the car's")
            values = along(speed.values, y, yaw)
        else:
            self.notes.append(
                f"{odometry} says that the car goes sideways, so its twist is not in the car's "
                "frame; took its size as the speed, in the direction of the commands"
            )
            values = np.hypot(speed.values, y)
            self._is_unsigned = True
        return replace(speed, values=np.where(abs(values) <= MAX_SPEED_MPS, values, np.nan))

    def take_sign_from(self, commanded: Series) -> None:
        """Give a speed that has only a size the sign of the newest command to move."""
        if self.speed and self._is_unsigned:
            moves = abs(commanded.values) >= STANDING_MPS
            newest = Series(commanded.times_ns[moves], commanded.values[moves]).at(
                self.speed.times_ns
            )
            self.speed = replace(self.speed, values=np.where(newest < 0, -1, 1) * self.speed.values)

    def drop_failures(
        self,
        commanded: Series,
        heading: Series | None,
        frames: Frames,
        stuck_s: float,
        advice: Advice,
    ) -> None:
        """Leave out the times in which the odometry reads nothing while the car is seen to drive.

        They would pass for a car that is stuck, which is a crash.
        """
        if not (speed := self.speed):
            return
        times_ns, stuck_ns = speed.times_ns, to_ns(stuck_s)
        stands = abs(speed.values) < STANDING_MPS
        stalls = true_runs(stands & (commanded.at(times_ns) >= DRIVING_MPS))
        stalls = [(i, j) for i, j in stalls if times_ns[j - 1] - times_ns[i] >= stuck_ns]
        if not stalls:
            return

        def drives_on(first: int) -> bool:
            start_ns, end_ns = times_ns[first] + stuck_ns // 2, times_ns[first] + stuck_ns
            if heading:
                angles = np.unwrap(heading.at(start_ns + np.arange(3) * (stuck_ns // 4)))
                if (abs(np.diff(angles)) > _TURNED_RAD / 2).all():
                    return True
            return keeps_moving(frames, start_ns, end_ns)

        failures = [first for first, _ in stalls if drives_on(first)]
        odometry = f"the odometry on {self._tracks.name(_SPEED)}"
        if stands.all() and not failures:
            raise BagError(
                f"{odometry} says that the car never moves, though it is told to. If it did drive, "
                f"leave the odometry out with {advice.profile({f'{_SPEED}.topic': 'unused'})}"
            )
        if stands.all():
            self.speed = None
            self.notes.append(f"left out {odometry}, which reads 0 while the car is seen to drive")
            return
        values = speed.values.copy()
        lost_s = longest_s = 0.0
        for first, end in true_runs(stands):
            inside = [(i, j) for i, j in stalls if first <= i < end]
            if failed := [i for i, _ in inside if i in failures]:
                # A car that was stuck at first did crash, whatever came later.
                since = first if failed[0] == inside[0][0] else failed[0]
                values[since:end] = np.nan
                lost_s += (times_ns[end - 1] - times_ns[since]) / SECOND_NS
            if inside and inside[0][0] not in failures:
                start, stop = inside[0]
                longest_s = max(longest_s, (times_ns[stop - 1] - times_ns[start]) / SECOND_NS)
        self.speed = replace(speed, values=values)
        if lost_s:
            self.notes.append(
                f"left out {lost_s:.0f} s in which {odometry} reads 0 but the car is seen to drive"
            )
        if longest_s > _LONG_STUCK_S:
            self.notes.append(
                f"{odometry} reads 0 for {longest_s:.0f} s while the car is told to drive, which "
                "counts as being stuck; if the odometry failed, exclude the episode that ends there"
            )
