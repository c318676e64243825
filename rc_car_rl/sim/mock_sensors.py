"""What the mock's firmware adds to ideal sensors: crash flags, an IMU, a battery and a mode."""

import math
from dataclasses import replace
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.profile import Accelerometer, Channel, Flag
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.body import MPS_PER_MOTOR, Body
from rc_car_rl.sim.feel import Feels, Felt, IdealFeel, PhysicalFeel
from rc_car_rl.sim.instruments import Instruments
from rc_car_rl.sim.simulator import HasLidar, require
from rc_car_rl.sim.stock_vesc import StockVesc
from rc_car_rl.sim.wheels import Wheels

_TRACK_M = 0.2
_BATTERY_V, _LOW_V = 8.0, 6.8  # of two cells
_PULSE_MPS2 = -50.0
_STUCK_MOTOR, _STUCK_S = 0.15, 0.9
_F1TENTH_LIDAR_RAD = math.radians(270)  # a Hokuyo UST-10LX

# The shipped cars say more than their profiles read. A row is topic, type, field, reading, unit.
_EXTRAS = (
    ("encoder/left", topics.FLOAT, "data", "left", None),
    ("encoder/right", topics.FLOAT, "data", "right", None),
    ("battery/b", topics.FLOAT, "data", "battery", None),
    ("orientation/rpy", topics.VECTOR, "x", "roll", None),
    ("imu", "geometry_msgs/msg/Accel", "angular.z", "yaw_rate", None),
    ("imu", "sensor_msgs/msg/Imu", "angular_velocity.z", "yaw_rate", None),
    ("sensors/imu/raw", "sensor_msgs/msg/Imu", "angular_velocity.z", "yaw_rate", "deg/s"),
    ("odom", "nav_msgs/msg/Odometry", "twist.twist.angular.z", "yaw_rate", None),
)


class MockSensors:
    def __init__(self, body: Body, wheels: Wheels, vesc: StockVesc | None, config: Config) -> None:
        self._body, self._wheels, self._vesc, self._config = body, wheels, vesc, config
        self._codec = codec = codec_of(config.car.profile)
        if codec.sensors.scan:
            require(body.simulator, HasLidar, "a profile with sensors.scan")
        channels = [
            (Channel(topic=topic, type=kind, field=field, unit=unit), name)
            for topic, kind, field, name, unit in _EXTRAS
            if topic in codec.heard and codec.types[topic] == kind
        ]
        named = [(channel, name) for name, channel in codec.sensors if isinstance(channel, Channel)]
        channels += sorted(named, key=lambda pair: pair[1] == "mode")
        self._instruments = Instruments(body, codec, config.car.max_steer_rad, channels)
        simulator = body.simulator
        self._feel = PhysicalFeel(simulator) if isinstance(simulator, Feels) else IdealFeel(body)
        self._stalled_s, self._spin_mps, self._pulse = 0.0, 0.0, False

    def feel(self, impact_mps: float, duration_s: float) -> None:
        """Take note of a move that the body has just made."""
        body = self._body
        self._feel.note(impact_mps, duration_s)
        # Odometry from the motor goes on while the wheels spin against a wall.
        spins = (self._config.sim.wheelspin or self._vesc) and not self._wheels.speed_mps
        self._spin_mps = body.motor * MPS_PER_MOTOR if spins else 0.0
        if self._vesc:
            self._vesc.advance(self._wheels.speed_mps or self._spin_mps, duration_s)
        stalled = body.motor > _STUCK_MOTOR and body.speed_mps == 0
        self._stalled_s = self._stalled_s + duration_s if stalled else 0.0

    def pulse(self) -> None:
        """Report a crash that never happened, in the next messages alone."""
        self._pulse = True

    def messages(self, time_ns: int, person: Command | None, drained: bool) -> dict[str, Any]:
        codec, instruments = self._codec, self._instruments
        others = self._vesc.odometry() if self._vesc else []
        if person and (teleop := codec.profile.teleop):
            others += codec.drive_values(teleop, person, self._config.car.max_steer_rad)
        messages = instruments.messages(self._read(person, drained), time_ns, others)
        if self._vesc and self._vesc.is_silent and codec.sensors.speed:
            del messages[codec.sensors.speed.topic]
        if lidar := codec.sensors.scan:
            scan = instruments.scan(lidar, time_ns)
            is_blind_behind = codec.profile.stack == "f1tenth"
            messages[lidar.topic] = _narrowed(scan, _F1TENTH_LIDAR_RAD) if is_blind_behind else scan
        true_pose = instruments.true_pose(time_ns)
        if codec.types.get("orientation/quat") == topics.QUATERNION:
            messages.setdefault("orientation/quat", true_pose.pose.orientation)
        self._pulse = False
        return {**messages, topics.MOCK_POSE: true_pose}

    def _read(self, person: Command | None, drained: bool) -> dict[str, Any]:
        body, config, sensors = self._body, self._config, self._codec.sensors
        speed_mps, felt = self._wheels.speed_mps, self._feel.take()
        yaw_rate, motor_mps = felt.yaw_rate_rad_s, speed_mps or self._spin_mps
        low_v = config.gate.min_battery_v or _LOW_V
        readings = self._instruments.read() | {
            "speed": self._vesc.reading_mps(motor_mps) if self._vesc else motor_mps,
            "motor": self._wheels.motor,
            "battery": low_v * 0.97 if drained else max(_BATTERY_V, low_v * _BATTERY_V / _LOW_V),
            "left": speed_mps - yaw_rate * _TRACK_M / 2,
            "right": speed_mps + yaw_rate * _TRACK_M / 2,
            "roll": math.pi if body.flipped else 0.0,
            "yaw_rate": yaw_rate,
        }
        flags, pulse = self._flags(felt, drained)
        for name, channel in sensors:
            if isinstance(channel, Flag):
                readings[name] = (channel.above or 0) + flags[name]
            elif isinstance(channel, Accelerometer):
                readings[name] = _acceleration(channel, felt, pulse)
        if mode := sensors.mode:
            is_by_radio = person and not self._codec.profile.teleop
            readings["mode"] = mode.radio if is_by_radio else mode.autonomous
        return readings

    def _flags(self, felt: Felt, drained: bool) -> tuple[dict[str, bool], bool]:
        """Return the flags, and whether the accelerometer must show a pulse that no flag can."""
        flags = {
            "flip": self._body.flipped,
            "jolt": felt.jolt,
            "stuck": self._stalled_s >= _STUCK_S,
            "bumper": felt.bumper,
        }
        flags["collision"] = any(flags.values())
        carrier = next((n for n in ("jolt", "bumper", "collision") if n in self._codec.flags), "")
        if self._pulse and carrier:
            flags[carrier] = True
        return {**flags, "battery_low": drained}, self._pulse and not carrier


def _narrowed(scan: Any, view_rad: float) -> Any:
    """Return a scan of the whole circle without the beams that are outside the view."""
    step_rad = scan.angle_increment
    first = round((-view_rad / 2 - scan.angle_min) / step_rad)
    ranges = scan.ranges[first : first + round(view_rad / step_rad) + 1]
    first_rad = scan.angle_min + first * step_rad
    last_rad = first_rad + (len(ranges) - 1) * step_rad
    return replace(scan, angle_min=first_rad, angle_max=last_rad, ranges=ranges)


def _acceleration(channel: Accelerometer, felt: Felt, pulse: bool) -> tuple[float, ...]:
    ahead, left, up = felt.acceleration_mps2
    parts = [_PULSE_MPS2 if pulse else ahead, left]
    parts.insert("xyz".index(channel.up[-1]), -up if channel.up[0] == "-" else up)
    return tuple(parts)
