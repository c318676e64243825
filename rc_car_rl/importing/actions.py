"""The actions in a bag: as the car reports them, else as its mux passed them, else as sent."""

import math
from dataclasses import replace

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile import YAW_RATES
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.observation import MAX_SPEED_MPS
from rc_car_rl.importing.drive import Series, Values
from rc_car_rl.importing.tracks import Tracks

# A share of 1 may have been rounded upwards on its way.
_MAX_ROUNDED_SHARE = 1.001
_MAX_YAW_RATE = 50.0
_NOTE_ABOVE_SHARE = 0.1  # of a drive


class Actions:
    """A car's steering and speed. If both ``are_reported`` by the car, they hold in any mode."""

    def __init__(
        self, tracks: Tracks, lock_rad: float, motor_per_mps: float, measured: Series | None
    ) -> None:
        self._tracks, self._lock_rad, self._motor_per_mps = tracks, lock_rad, motor_per_mps
        self._profile, self._measured = tracks.car.profile, measured
        self.notes: list[str] = []
        speed = self._executed("sensors.motor", "drive") or measured
        if speed is None:
            raise BagError(
                f"no motor or speed topic, such as {self._profile.commands.drive.topic}; "
                "name one in a --profile"
            )
        steer = self._executed("sensors.steer", "steer")
        assert steer, "a binding has steering"
        self.speed_mps, self.steer_rad = speed, steer
        self.are_reported = speed.is_report and steer.is_report

    def _executed(self, report: str, part: str) -> Series | None:
        tracks = self._tracks
        if report in tracks:
            return self._noting_silence(self._series(report), report)
        if (executed := f"executed.{part}") in tracks:
            return self._noting_silence(self._delayed(self._series(executed)), executed)
        key = next((k for k in (f"commands.{part}", f"loop.{part}") if k in tracks), None)
        sent = self._series(key) if key else None
        if key == "commands.drive" and "loop.drive" in tracks:  # It backs up by motor value.
            sent = _merged(self._series(key), self._series("loop.drive"))
        if f"teleop.{part}" in tracks:
            assert self._profile.teleop
            person = self._series(f"teleop.{part}")
            sent = _merged(person, sent, to_ns(self._profile.teleop.timeout_s)) if sent else person
        return sent and self._noting_silence(self._delayed(sent), key or f"teleop.{part}")

    def _noting_silence(self, series: Series, key: str) -> Series:
        """Return ``series``, and add a note where steering is often silent while the car moves."""
        if not (self._measured and key.endswith("steer")):
            return series
        moving_ns = self._measured.times_ns[self._measured.values >= DRIVING_MPS]
        if len(moving_ns) and (silent := np.isnan(series.at(moving_ns)).mean()) > _NOTE_ABOVE_SHARE:
            section = key.partition(".")[0].replace("executed", "commands")
            drive = "motor" if section == "sensors" else "drive"
            self.notes.append(
                f"left out {silent:.0%} of the driving, in which {self._tracks.name(key)} is "
                f"silent; if it is sent only on a change, set stale_s: 60 for {section}.steer "
                f"and {section}.{drive} in a --profile"
            )
        return series

    def _series(self, key: str) -> Series:
        """Return a topic's values in radians or in metres a second."""
        unit, is_steer = self._tracks.stream(key).unit, key.endswith("steer")
        if unit == "share":
            series = self._tracks.series(key, _MAX_ROUNDED_SHARE)
            values = series.values * (self._lock_rad if is_steer else 1 / self._motor_per_mps)
        elif unit in YAW_RATES:
            series = self._tracks.series(key, _MAX_YAW_RATE)
            speeds = self._series(key.replace("steer", "drive")).at(series.times_ns)
            turns = series.values * self._profile.wheelbase_m
            values = np.arctan(np.divide(turns, speeds, np.zeros_like(turns), where=speeds != 0))
        else:
            series = self._tracks.series(key, math.pi / 2 if is_steer else MAX_SPEED_MPS)
            values = series.values
            if is_steer:
                self._note_clipping(key, abs(values))
        limit = self._lock_rad if is_steer else MAX_SPEED_MPS
        return replace(series, values=np.clip(values, -limit, limit))

    def _note_clipping(self, key: str, sizes_rad: Values) -> None:
        if (sizes_rad > 1.05 * self._lock_rad).sum() > _NOTE_ABOVE_SHARE * len(sizes_rad):
            self.notes.append(
                f"{self._tracks.name(key)} reaches {sizes_rad.max():.2f} rad, and was clipped "
                f"to {self._lock_rad:g}; if the car steers that far, raise max_steer_rad"
            )

    def _delayed(self, series: Series) -> Series:
        return replace(series, times_ns=series.times_ns + to_ns(self._profile.command_delay_s))


def _merged(first: Series, second: Series, masks_ns: int = 0) -> Series:
    """Merge two series. Each message of ``first`` hides those of ``second`` for ``masks_ns``."""
    passes = np.isnan(replace(first, max_age_ns=masks_ns).at(second.times_ns))
    times_ns = np.concatenate((first.times_ns, second.times_ns[passes]))
    order = np.argsort(times_ns, kind="stable")
    values = np.concatenate((first.values, second.values[passes]))[order]
    busier = max(first, second, key=lambda series: len(series.times_ns))
    return Series(times_ns[order], values, busier.max_age_ns)
