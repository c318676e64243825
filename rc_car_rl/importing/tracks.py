"""A bound car's topics as numbers over time."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from rc_car_rl.car.codec import codec_of
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile import Channel
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.bag import SmallTrack
from rc_car_rl.importing.binding import Binding
from rc_car_rl.importing.clocks import BagClock
from rc_car_rl.importing.drive import Frames, Series, Times, Values, max_age_ns
from rc_car_rl.importing.scans import ScanTrack
from rc_car_rl.importing.timeline import Timeline

# A few impossible values are noise. More, and the profile is wrong about the topic.
_MOST_IMPOSSIBLE = 0.2
_BARE = {
    "std_msgs/msg/Float32": {"data": "<f4"},
    "std_msgs/msg/Int32": {"data": "<i4"},
    "geometry_msgs/msg/Vector3": dict.fromkeys("xyz", "<f8"),
}
_LITTLE_ENDIAN_CDR = b"\0\1\0\0"


class Tracks:
    """One car's topics. Each method takes a key of the profile, such as ``sensors.speed``."""

    def __init__(self, car: Binding, timeline: Timeline, clock: BagClock, stale_s: float) -> None:
        self.car, self.codec = car, codec_of(car.profile)
        self._timeline, self._clock, self._stale_s = timeline, clock, stale_s
        self._columns: dict[tuple[SmallTrack, Channel], tuple[Times, Values]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.car.parts

    def stream(self, key: str) -> Any:
        return self.car.parts[key][0]

    def name(self, key: str) -> str:
        return self.car.parts[key][1].topic.name

    def times_ns(self, key: str) -> Times:
        return self._place(key)[1]

    def series(self, key: str, limit: float = math.inf) -> Series:
        """Return a topic's values, without those beyond ``limit``, which the car ignores too."""
        channel: Channel = self.stream(key)
        times_ns, values = self._column(key, channel)
        possible = np.isfinite(values) & (abs(values) <= limit)
        if len(values) and possible.mean() < 1 - _MOST_IMPOSSIBLE:
            if np.isnan(values).mean() > _MOST_IMPOSSIBLE:
                raise BagError(
                    f"{self.name(key)} has no number in {channel.field}, or is not the "
                    f"{channel.type} that the profile defines"
                )
            raw = np.nanmax(abs(values / channel.factor + channel.offset))
            raise BagError(
                f"{self.name(key)} reaches {raw:.4g}, which can't be in {channel.unit}; "
                f"set the unit, scale and offset of {key} in a --profile"
            )
        return self.as_series(key, times_ns[possible], values[possible])

    def beside(self, key: str, field: str, series: Series) -> Values:
        """Return another field of the messages of ``series``, unscaled. NaN where they lack it."""
        times_ns, values = self._column(key, _plain(self.stream(key), field))
        return values[np.searchsorted(times_ns, series.times_ns)]

    def _column(self, key: str, channel: Channel) -> tuple[Times, Values]:
        """Return one field over time. Unpacking is slow, so the topic's others are kept too."""
        track = self.car.parts[key][1]
        if (raw := _bare_numbers(track, channel.field)) is not None:
            kept, times_ns = self._place(key)
            return times_ns, (raw[kept] - channel.offset) * channel.factor
        if (track, channel) not in self._columns:
            own = [s for s, t in self.car.parts.values() if t is track and type(s) is Channel]
            twists = [s for s in own if s.field.endswith("linear.x") and key.startswith("sensors")]
            wanted = list({channel, *own, *(_plain(s, f"{s.field[:-1]}y") for s in twists)})

            def numbers_of(message: Any) -> list[float]:
                return [self._value(one, message) for one in wanted]

            times_ns, table = self.decoded(key, numbers_of, [math.nan] * len(wanted))
            for one, values in zip(wanted, table.T, strict=True):
                self._columns[track, one] = times_ns, values
        return self._columns[track, channel]

    def _value(self, channel: Channel, message: Any) -> float:
        try:
            return self.codec.value(channel, message)
        except ValueError:
            return math.nan

    def as_series(self, key: str, times_ns: Times, values: Values) -> Series:
        age_ns = max_age_ns(times_ns, self.stream(key).stale_s or self._stale_s)
        return Series(times_ns, values, age_ns, is_report=key.startswith("sensors"))

    def decoded(
        self, key: str, numbers_of: Callable[[Any], Any], unreadable: Any = math.nan
    ) -> tuple[Times, Values]:
        track = self.car.parts[key][1]
        unpack = track.unpacker()

        @lru_cache(256)  # Flags and commands repeat their bytes.
        def decode(data: bytes) -> Any:
            try:
                return numbers_of(unpack(data))
            except ValueError:
                return unreadable

        kept, times_ns = self._place(key)
        kind: Any = np.dtype((np.float64, np.shape(unreadable)))
        return times_ns, np.fromiter(map(decode, track.data()), kind, track.count)[kept]

    def messages(self, key: str) -> Iterator[tuple[int, Any]]:
        """Return each time and message in stored order, for messages too large to keep."""
        return self.car.parts[key][1].messages(*self._place(key))

    def scans(self) -> Frames:
        lidar, track = self.car.parts["sensors.scan"]
        numbers, times_ns = self._place("sensors.scan")
        age_ns = to_ns(lidar.stale_s or self._stale_s)
        return Frames(track.topic.name, times_ns, numbers, ScanTrack(track).frames, age_ns)

    def _place(self, key: str) -> tuple[Times, Times]:
        track = self.car.parts[key][1]
        times_ns = self._clock.steady(np.asarray(track.times_ns))
        return self._timeline.place(times_ns, np.asarray(track.ranks))


def _bare_numbers(track: SmallTrack, field: str) -> Values | None:
    """Return a field of all the messages at once, where they are nothing but numbers."""
    if field not in (fields := _BARE.get(track.topic.type, {})):
        return None
    start = _LITTLE_ENDIAN_CDR if track.topic.encoding == "cdr" else b""
    messages, kind = list(track.data()), np.dtype([("start", f"V{len(start)}"), *fields.items()])
    if set(map(len, messages)) != {kind.itemsize}:
        return None
    table = np.frombuffer(b"".join(messages), kind)
    if table["start"].tobytes() != start * len(messages):
        return None
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn.
        return table[field].astype(float)


def _plain(channel: Channel, field: str) -> Channel:
    return Channel(topic=channel.topic, type=channel.type, field=field)
