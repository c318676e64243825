"""The car's state, kept up from its sensor messages. The gate and `crashes` both read it."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from rc_car_rl.car import layout
from rc_car_rl.car.battery import gates_battery
from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.car.detect import STANDING_MPS, Detectors
from rc_car_rl.car.lift import LiftDetector
from rc_car_rl.car.messages import frame_delay_s
from rc_car_rl.car.reasons import Takeover
from rc_car_rl.car.scan import Scan
from rc_car_rl.car.sight import camera_watch
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.core.config.profile import GRAVITY_MPS2, Channel, Flag, Stream
from rc_car_rl.core.config.sections import Config

Listener = Callable[[Any, int], None]
FLIPS = {"flip", "flip by IMU", camera_watch.FLIP}
PICTURE = "picture"  # as a stale sensor, a picture that shows too little to drive by
_VOLTS_LAST_S = 2.0  # many drivers send them once a second


class Override(NamedTuple):
    """A person's command that reaches the wheels past the gate."""

    by: Takeover
    command: Command


class Watch:
    """A detector runs where the car lacks the flag of its name, or always with ``derive_all``."""

    def __init__(self, codec: MessageCodec, config: Config, *, derive_all: bool = False) -> None:
        self._codec, self._config = codec, config
        self._detectors = Detectors(config.detect)
        self.speed_mps, self.battery_v = 0.0, math.nan
        self.seen: tuple[float, float] | None = None  # speed and heading, by the picture
        self.scan: Scan | None = None
        self._mode: float | None = None
        self.battery = gates_battery(config)
        self._battery_flag = False
        self.lift = LiftDetector(config.detect)
        self.frame_delay_s = 0.0  # of the newest frame, where that makes it stale
        self.clock_shift_ns = 0  # from the times that it is given to the system's
        self._raised: dict[str, bool] = {}
        self._hits: set[str] = set()
        self._bodies: dict[str, Any] = {}
        self._heard_ns: dict[str, float] = defaultdict(lambda: -math.inf)
        self._listeners: dict[str, list[tuple[str, Listener]]] = defaultdict(list)
        self._stale_ns: dict[str, int] = {}
        # For each topic, this says whether every message matters, or only the newest.
        self.topics: dict[str, bool] = {}
        self._derived = {
            name for name in ("jolt", "flip", "stuck") if derive_all or name not in codec.flags
        }
        self._now_ns = 0  # the latest time that it has been told of
        sensors = codec.sensors
        # Wheels may spin, and then only a lidar or the picture shows that the car stands.
        checks = bool(sensors.speed and "stuck" in self._derived and not sensors.scan)
        self.camera = None
        if sensors.camera and (checks or not sensors.speed):
            self.camera = camera_watch.CameraWatch(codec, config, checks=checks)
        self._listen_to_sensors()

    @property
    def derives(self) -> bool:
        return bool(self._derived or self._codec.sensors.scan or self.camera)

    def hear(self, topic: str, body: Any, time_ns: int) -> None:
        """Take a sensor's message. One that holds nonsense counts as silence."""
        self._now_ns = max(self._now_ns, time_ns)
        for key, listener in self._listeners.get(topic, ()):
            with suppress(ValueError):
                listener(body, time_ns)
                self._heard_ns[key] = time_ns

    def drive(self, applied: Command) -> None:
        """Take note of a command, which holds from the latest time that it was told of."""
        config, speed_mps = self._config, speed_of(applied, self._config)
        self._detectors.drive(speed_mps)
        if self.camera:
            if self._codec.profile.commands.drive.unit == "share":  # with what the loop has added
                speed_mps = applied.motor / motor_per_mps(config)
            self.camera.sight.drive(applied.steer_rad, speed_mps, self.camera.seconds(self._now_ns))

    def take_hits(self) -> set[str]:
        """Return the flags and detectors that are raised, or have been since the last call."""
        if self.camera:
            self._look(self.camera)
        hits, self._hits = self._hits, set()
        return hits | {name for name, raised in self._raised.items() if raised}

    def stale(self, now_ns: int) -> list[str]:
        """Return the silent sensors. A speed that the picture tells is brought up to that time."""
        self._now_ns = max(self._now_ns, now_ns)
        stale = [key for key, ns in self._stale_ns.items() if now_ns - self._heard_ns[key] > ns]
        if (camera := self.camera) and not self._codec.sensors.speed:
            self.speed_mps, _ = self.seen = camera.sight.reading(now_s := camera.seconds(now_ns))
            if camera.sight.is_blind(now_s) and not ("camera" in stale or self.frame_delay_s):
                stale.append(PICTURE)
        return ["camera", *stale] if self.frame_delay_s and "camera" not in stale else stale

    def readings(self, now_ns: int) -> tuple[float, float]:
        """Return the speed and the battery's volts, each NaN once its sensor has gone silent."""
        battery = self._codec.sensors.battery
        lasts_ns = to_ns((battery and battery.stale_s) or _VOLTS_LAST_S)
        return (
            math.nan if "speed" in self.stale(now_ns) else self.speed_mps,
            math.nan if now_ns - self._heard_ns["battery"] > lasts_ns else self.battery_v,
        )

    @property
    def flipped(self) -> bool:
        return any(self._raised.get(name) for name in FLIPS)

    @property
    def is_felt_flipped(self) -> bool:
        """Say whether something surer than the picture tells a flip."""
        return any(self._raised.get(name) for name in FLIPS - {camera_watch.FLIP})

    def take_as_upright(self) -> None:
        """Forget a flip or a lift that the picture told, since a person has seen the car."""
        if self.camera:
            self.camera.sight.handling.restart()
        self._raised.pop(camera_watch.FLIP, None)
        self.lift.is_seen_lifted = False

    @property
    def battery_is_low(self) -> bool:
        return self._battery_flag or self.battery.is_low

    @property
    def is_locked(self) -> bool:
        mode = self._codec.sensors.mode
        return mode is not None and self._mode not in (None, mode.autonomous, mode.radio)

    def human(self, now_ns: int) -> Override | None:
        """Return how a person is overriding the gate, if anyone is."""
        sensors, teleop = self._codec.sensors, self._codec.profile.teleop
        if teleop and now_ns - self._heard_ns["teleop"] <= to_ns(teleop.timeout_s):
            return Override(Takeover.MUX, self._driven(teleop.steer, teleop.drive))
        is_radio = sensors.mode and self._mode is not None and self._mode == sensors.mode.radio
        if is_radio and "mode" not in self.stale(now_ns):
            assert sensors.steer and sensors.motor
            return Override(Takeover.RADIO, self._driven(sensors.steer, sensors.motor))
        return None

    def _driven(self, steer: Channel, drive: Channel) -> Command:
        codec, config = self._codec, self._config
        with suppress(KeyError, ValueError):
            value = codec.value(drive, self._bodies[drive.topic])
            takes_motor = drive.unit == "share"
            speed_mps = codec.motor(value) / motor_per_mps(config) if takes_motor else value
            body, lock_rad = self._bodies[steer.topic], config.car.max_steer_rad
            steer_rad = _finite(codec.steer_rad(steer, body, lock_rad, _finite(speed_mps)))
            return Command(steer_rad, speed_mps, speed_mps * motor_per_mps(config))
        return Command(0.0, 0.0)

    def _listen_to_sensors(self) -> None:
        sensors, teleop = self._codec.sensors, self._codec.profile.teleop
        self._listen("camera", sensors.camera, self._on_frame)
        self._listen("speed", sensors.speed, self._on_speed, every="stuck" in self._derived)
        self._listen("scan", sensors.scan, self._on_scan, every=True)
        imu = sensors.acceleration
        detects = bool(self._derived & {"jolt", "flip"})
        self._listen("acceleration", imu, self._on_acceleration, every=True, needed=detects)
        if not imu:
            self._listen("heading", sensors.heading, self._on_orientation, needed=False)
        self._listen("mode", sensors.mode, self._on_mode)
        self._listen("battery_low", sensors.battery_low, self._on_battery_flag)
        guarded = bool(self._config.gate.min_battery_v)
        self._listen("battery", sensors.battery, self._on_battery, needed=guarded)
        for name, flag in self._codec.flags.items():
            self._listen(name, flag, partial(self._on_flag, name, flag), every=True)
        kept = [("teleop", teleop.steer), ("teleop", teleop.drive)] if teleop else []
        if sensors.mode and sensors.steer and sensors.motor:
            kept += [("steer", sensors.steer), ("motor", sensors.motor)]
        for key, channel in kept:
            self._listen(key, channel, partial(self._keep, channel.topic), needed=False)

    def _listen(
        self,
        key: str,
        stream: Stream | None,
        listener: Listener,
        *,
        every: bool = False,
        needed: bool = True,
    ) -> None:
        if stream:
            self._listeners[stream.topic].append((key, listener))
            self.topics[stream.topic] = every or self.topics.get(stream.topic, False)
            if needed and not (isinstance(stream, Flag) and stream.only_on_change):
                self._stale_ns[key] = to_ns(stream.stale_s or self._config.car.stale_s)

    def _note(self, name: str, raised: bool) -> None:
        self._raised[name] = raised
        if raised:
            self._hits.add(name)

    def _look(self, camera: camera_watch.CameraWatch) -> None:
        sensors, raised = self._codec.sensors, camera.look()
        if not (sensors.speed or sensors.acceleration):
            self.lift.is_seen_lifted = camera.sight.handling.is_lifted
        if sensors.acceleration or "flip" not in self._derived:
            raised.pop(camera_watch.FLIP, None)
        if sensors.speed and abs(self.speed_mps) < STANDING_MPS:
            raised[camera_watch.STUCK] = False  # The odometry has told it.
        for name, is_raised in raised.items():
            self._note(name, is_raised)

    def _keep(self, topic: str, body: Any, time_ns: int) -> None:
        self._bodies[topic] = body

    def _on_flag(self, name: str, flag: Flag, body: Any, time_ns: int) -> None:
        self._note(name, name in self._codec.raised_flags(flag.topic, body))

    def _on_frame(self, body: bytes, time_ns: int) -> None:
        delay_s = frame_delay_s(body, time_ns + self.clock_shift_ns) or 0.0
        self.frame_delay_s = delay_s if to_ns(delay_s) > self._stale_ns["camera"] else 0.0
        if self.camera:
            self.camera.hear(body, time_ns)

    def _on_speed(self, body: Any, time_ns: int) -> None:
        assert self._codec.sensors.speed
        self.speed_mps = _finite(self._codec.value(self._codec.sensors.speed, body))
        if "stuck" in self._derived:
            self._note("stuck by odometry", self._detectors.stuck(self.speed_mps, time_ns))

    def _on_acceleration(self, body: Any, time_ns: int) -> None:
        assert self._codec.sensors.acceleration
        level, up = self._codec.acceleration(self._codec.sensors.acceleration, body)
        _finite(level + up)
        self.lift.feel(level, up, time_ns, is_standing=abs(self.speed_mps) < STANDING_MPS)
        if "jolt" in self._derived:
            self._note("jolt by IMU", self._detectors.jolt(level))
        if "flip" in self._derived:
            self._note("flip by IMU", self._detectors.flip(up, time_ns))

    def _on_orientation(self, body: Any, time_ns: int) -> None:
        """A heading that is a quaternion may show the car's tilt too."""
        heading = self._codec.sensors.heading
        assert heading
        q = layout.field_of(self._codec.unpack(heading.topic, body), heading.field)
        if hasattr(q, "w"):
            tilt_rad = 2 * _finite(math.atan2(math.hypot(q.x, q.y), math.hypot(q.w, q.z)))
            level, up = GRAVITY_MPS2 * math.sin(tilt_rad), GRAVITY_MPS2 * math.cos(tilt_rad)
            self.lift.feel(level, up, time_ns, is_standing=True)

    def _on_scan(self, body: Any, time_ns: int) -> None:
        lidar = self._codec.sensors.scan
        assert lidar
        self.scan = scan = Scan(self._codec.unpack(lidar.topic, body), lidar)
        self._note("contact by lidar", self._detectors.contact(scan))
        if "stuck" in self._derived:
            self._note("stuck by lidar", self._detectors.stuck_by_lidar(scan, time_ns))
        if self._config.observation.has_scan and scan.is_blind:
            raise ValueError("the scan shows too little to drive by")

    def _on_mode(self, body: Any, time_ns: int) -> None:
        assert self._codec.sensors.mode
        self._mode = self._codec.value(self._codec.sensors.mode, body)

    def _on_battery_flag(self, body: Any, time_ns: int) -> None:
        assert self._codec.sensors.battery_low
        self._battery_flag = self._codec.is_raised(self._codec.sensors.battery_low, body)

    def _on_battery(self, body: Any, time_ns: int) -> None:
        assert self._codec.sensors.battery
        self.battery_v = volts = _finite(self._codec.value(self._codec.sensors.battery, body))
        self.battery.measure(volts, time_ns)


def motor_per_mps(config: Config) -> float:
    """Return the motor value for 1 m/s, even where the speed loop has no first guess."""
    return config.gate.motor_per_mps or config.car.profile.motor_per_mps


def speed_of(command: Command, config: Config) -> float:
    return command.speed_mps or command.motor / motor_per_mps(config)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("not a finite number")
    return value
