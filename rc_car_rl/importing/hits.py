"""When a car in a bag crashed: by its own flags, and by the gate's detectors where it has none."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from rc_car_rl.car.detect import Detectors
from rc_car_rl.car.scan import Scan
from rc_car_rl.core.config.profile import FLAGS, GRAVITY_MPS2
from rc_car_rl.core.config.sections import DetectConfig
from rc_car_rl.importing.drive import Mask, Series, Times
from rc_car_rl.importing.tracks import Tracks

_ALWAYS = Series(np.zeros(1, np.int64), np.zeros(1))


class Hits:
    """A car's crashes, and the signals that would show one.

    Odometry is not among those signals, since wheels can spin against a wall.
    """

    def __init__(
        self, tracks: Tracks, config: DetectConfig, commanded: Series, measured: Series | None
    ) -> None:
        self._tracks, self._config, self._commanded = tracks, config, commanded
        self._spans: list[Times] = [np.empty((0, 2), np.int64)]
        self.crash_signals: list[Series] = []
        self.notes: list[str] = []
        flags = [name for name in FLAGS if f"sensors.{name}" in tracks]
        for name in flags:
            self._read_flag(name)
        self._derived = set() if "collision" in flags else {"jolt", "flip", "stuck"} - set(flags)
        if "stuck" in self._derived and measured:
            self._detect(measured.times_ns, measured.values.tolist(), Detectors.stuck)
        if "sensors.acceleration" in tracks and self._derived & {"jolt", "flip"}:
            self._read_accelerometer()
        if "sensors.scan" in tracks:
            self._read_lidar()

    @property
    def spans_ns(self) -> Times:
        spans = np.concatenate(self._spans)
        return spans[np.argsort(spans[:, 0])]

    def _read_flag(self, name: str) -> None:
        key = f"sensors.{name}"
        flag, series = self._tracks.stream(key), self._tracks.series(key)
        raised = series.values != 0 if flag.above is None else series.values > flag.above
        self._add(series.times_ns, raised)
        if name != "flip":
            repeats = 2 * np.count_nonzero(raised[1:] == raised[:-1]) > len(raised)
            is_steady = repeats and not flag.only_on_change and math.isfinite(series.max_age_ns)
            # A flag that is only sent round a crash is silent the rest of the time.
            self.crash_signals.append(series if is_steady and raised.mean() < 0.9 else _ALWAYS)

    def _read_accelerometer(self) -> None:
        tracks, key = self._tracks, "sensors.acceleration"
        channel = tracks.stream(key)
        times_ns, parts = tracks.decoded(
            key, lambda message: tracks.codec.acceleration(channel, message), (math.nan,) * 2
        )
        valid = np.isfinite(parts).all(axis=1)
        times_ns, (level, up) = times_ns[valid], parts[valid].T
        usual_mps2 = np.quantile(up, 0.8) if len(up) else math.nan
        if not 0.5 < usual_mps2 / GRAVITY_MPS2 < 2:
            self.notes.append(
                f"left out {tracks.name(key)}, whose gravity reads {usual_mps2:.1f} m/s²: "
                f"check the unit and up of {key}"
            )
            return
        if "jolt" in self._derived:
            self._detect(times_ns, level.tolist(), lambda detectors, v, _: detectors.jolt(v))
            self.crash_signals.append(tracks.as_series(key, times_ns, level))
        if "flip" in self._derived:
            self._detect(times_ns, up.tolist(), Detectors.flip)

    def _read_lidar(self) -> None:
        key, detectors = "sensors.scan", Detectors(self._config)
        lidar, found = self._tracks.stream(key), []
        for time_ns, message in self._tracks.messages(key):
            with suppress(ValueError):
                scan = Scan(message, lidar)
                detectors.drive(float(self._commanded.at(np.array([time_ns]))[0]))
                stuck = "stuck" in self._derived and detectors.stuck_by_lidar(scan, time_ns)
                found.append((time_ns, stuck or detectors.contact(scan)))
        if found:
            times_ns, raised = np.array(sorted(found), np.int64).T
            self._add(times_ns, raised.astype(bool))
            self.crash_signals.append(self._tracks.as_series(key, times_ns, raised.astype(float)))

    def _detect(
        self, times_ns: Times, values: Iterable[float], fires: Callable[[Detectors, Any, int], bool]
    ) -> None:
        detectors, raised = Detectors(self._config), []
        commanded = self._commanded.at(times_ns).tolist()
        for time_ns, value, commanded_mps in zip(times_ns.tolist(), values, commanded, strict=True):
            detectors.drive(commanded_mps)
            raised.append(fires(detectors, value, time_ns))
        self._add(times_ns, np.array(raised, bool))

    def _add(self, times_ns: Times, raised: Mask) -> None:
        """Add the spans in which a flag is up. One that no message lowers is only a pulse."""
        is_lowered_next = np.append(~raised[1:], False)[: len(raised)]
        until_ns = np.where(is_lowered_next, np.roll(times_ns, -1) - 1, times_ns)
        self._spans.append(np.stack((times_ns, np.maximum(times_ns, until_ns)), axis=1)[raised])
