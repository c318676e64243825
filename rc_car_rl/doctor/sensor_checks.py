"""`doctor` on what the sensors of a standing car say."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from rc_car_rl.car import layout
from rc_car_rl.car.battery import gates_battery
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.car.resample import resampled, sees_ahead
from rc_car_rl.car.scan import Scan
from rc_car_rl.core.config.profile import GRAVITY_MPS2, Stream
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.sectors import RANGE, RETURN
from rc_car_rl.doctor.checks import Check, CheckResult, Survey
from rc_car_rl.doctor.control_checks import check_gate, check_signs
from rc_car_rl.doctor.crash_checks import check_crashes
from rc_car_rl.doctor.pad_checks import check_pad

_BLANK_PICTURE_STD = 2.0  # in grey levels
_SOCKET_BUFFER_FILE = Path("/proc/sys/net/core/rmem_max")
_NEARLY_LOW = 1.03  # times the battery's low voltage


class SensorChecks:
    """The checks on the sensors' values. A silent topic is skipped, as its own check fails."""

    def __init__(self, survey: Survey, config: Config) -> None:
        self._survey, self._config = survey, config
        self._codec = codec_of(config.car.profile)
        self._sensors = self._codec.sensors

    def __iter__(self) -> Iterator[Check]:
        checks: dict[str, Callable[[], CheckResult | None]] = {
            "inputs": self._inputs,
            "picture": self._picture,
            "delay": self._delay,
            "gravity": self._gravity,
            "rest": self._rest,
            "battery": self._battery,
            "lidar": self._lidar,
            "scan": self._scan,
            "crashes": lambda: check_crashes(self._survey, self._config),
            "signs": lambda: check_signs(self._config),
            "joystick": lambda: check_pad(self._survey, self._config),
            "gate": lambda: check_gate(self._survey),
        }
        for name, check in checks.items():
            try:
                if result := check():
                    yield Check(name, *result)
            except ValueError as error:
                yield Check(name, "fail", str(error), "Compare the profile with the message.")

    def _bodies(self, stream: Stream | None) -> list[bytes]:
        return self._survey.topics[stream.topic].bodies if stream else []

    def _inputs(self) -> CheckResult | None:
        observation = self._config.observation
        try:
            observation.require_sensors(self._config.car.profile)
        except ConfigError as error:
            detail, _, fix = str(error).partition(". ")
            return "fail", detail, f"{fix}."
        if not self._sensors.scan:
            return None
        if observation.has_scan:
            return "ok", f"it drives by its {' and its '.join(observation.inputs)}"
        return "ok", "it drives by its camera; observation.inputs=[camera,scan] adds its lidar"

    def _picture(self) -> CheckResult | None:
        camera = self._sensors.camera
        if not (camera and (bodies := self._bodies(camera))):
            return None
        try:
            image = decode_frame(
                self._codec.unpack(camera.topic, bodies[-1]), self._config.observation
            )
        except ValueError as error:
            return "fail", str(error), "Name a colour or grey picture in sensors.camera."
        if len(bodies[-1]) > (most := int(_SOCKET_BUFFER_FILE.read_text())) * 1.5:
            fix = "Use a compressed topic, or: sudo sysctl net.core.rmem_max=4194304"
            return "warn", f"a frame is larger than the {most} bytes that a socket may hold", fix
        if image.std() < _BLANK_PICTURE_STD:
            return "warn", "the picture is blank", "Take off the lens cap, and check the exposure."
        return "ok", f"frames decode, with a mean brightness of {image.mean():.0f} in 255"

    def _delay(self) -> CheckResult | None:
        camera, config = self._sensors.camera, self._config
        if not (camera and self._bodies(camera)):
            return None
        delays_s = self._survey.topics[camera.topic].delays_s
        if not delays_s or (delay_s := float(np.median(delays_s))) < 0:
            return "ok", "unknown, since frames have no stamp on this computer's clock"
        stale_s, most_s = camera.stale_s or config.car.stale_s, max(delays_s)
        detail = f"frames arrive {delay_s:.2f} s after their stamp, and {most_s:.2f} s at most"
        fix = (
            "Lower the camera's size or rate, so that frames don't queue. If another computer "
            "stamps them, set both clocks by chrony."
        )
        if delay_s > stale_s:
            return "fail", f"{detail}, which counts as stale", fix
        if most_s > stale_s:
            return "warn", f"{detail}, so some count as stale", fix
        if delay_s > config.step_s:
            return "warn", f"{detail}, so the car steers a step late", fix
        return "ok", detail

    def _gravity(self) -> CheckResult | None:
        channel = self._sensors.acceleration
        if not (channel and (bodies := self._bodies(channel))):
            return None
        vectors = [
            layout.field_of(self._codec.unpack(channel.topic, b), channel.field) for b in bodies
        ]
        mean = np.median([(v.x, v.y, v.z) for v in vectors], axis=0) * channel.factor
        size, axis = float(np.linalg.norm(mean)), int(np.abs(mean).argmax())
        up = ("-" if mean[axis] < 0 else "") + "xyz"[axis]
        if not 0.8 < (share := size / GRAVITY_MPS2) < 1.2:
            other = "g" if share < 1 else "m/s2"
            fix = f"Set sensors.acceleration.unit to {other}."
            share_in_other = share * GRAVITY_MPS2 ** (1 if share < 1 else -1)
            if not 0.8 < share_in_other < 1.2 or other == channel.unit:
                fix = "Name a topic that includes gravity, and set sensors.acceleration.scale."
            return "fail", f"gravity reads {size:.2f} m/s², not 9.8", fix
        if up != channel.up:
            fix = f"If the car is upright, set sensors.acceleration.up to {up}."
            return "fail", f"up reads as {up}, and the profile says {channel.up}", fix
        return "ok", f"{size:.2f} m/s², with {up} up"

    def _rest(self) -> CheckResult | None:
        for name, flag in self._codec.flags.items():
            if any(self._codec.is_raised(flag, body) for body in self._bodies(flag)):
                fix = f"Stand the car free and upright, or set sensors.{name}.above or .offset."
                return "fail", f"the {name} flag is raised", fix
        if not (self._sensors.speed and (bodies := self._bodies(self._sensors.speed))):
            return None
        speed_mps = self._codec.value(self._sensors.speed, bodies[-1])
        if not abs(speed_mps) < DRIVING_MPS:
            fix = "If the wheels are still, check sensors.speed.field and .offset."
            return "fail", f"the speed reads {speed_mps:.2f} m/s", fix
        return "ok", "the speed reads 0, and no crash flag is raised"

    def _battery(self) -> CheckResult | None:
        flag, channel = self._sensors.battery_low, self._sensors.battery
        battery = gates_battery(self._config)
        volts = math.nan
        if channel and (bodies := self._bodies(channel)):
            battery.measure(volts := self._codec.value(channel, bodies[-1]), 0)
        level = "" if math.isnan(volts) else f" at {volts:.2f} V"
        is_flagged = flag and any(self._codec.is_raised(flag, b) for b in self._bodies(flag))
        if battery.question:
            return "fail", battery.question, "Change the config, and start the gate again."
        if is_flagged or volts < battery.low_v:
            return "fail", f"the battery is low{level}", "Charge it."
        if volts < battery.low_v * _NEARLY_LOW:
            return "warn", f"the battery is nearly low{level}", "Charge it."
        if not (flag or battery.low_v):
            fix = "Name sensors.battery in the profile, and start what publishes it."
            return "warn", "nothing stops the car when its battery runs down", fix
        return ("ok", f"not low{level}") if self._bodies(flag) or level else None

    def _lidar(self) -> CheckResult | None:
        lidar = self._sensors.scan
        if not (lidar and (bodies := self._bodies(lidar))):
            return None
        scan = Scan(self._codec.unpack(lidar.topic, bodies[-1]), lidar)
        if scan.touches(self._config.detect.contact_m):
            fix = "Stand the car free, or correct front_m, rear_m and side_m in sensors.scan."
            return "fail", "it sees something touching the car", fix
        if not scan.sees_behind:
            return "warn", "it can't see straight behind", "Keep people and stairs out of reach."
        return "ok", "it sees behind the car"

    def _scan(self) -> CheckResult | None:
        lidar = self._sensors.scan
        if not (lidar and self._config.observation.has_scan and (bodies := self._bodies(lidar))):
            return None
        scan = resampled(self._codec.unpack(lidar.topic, bodies[-1]), lidar)
        is_seen, is_return = scan[:, RANGE] > 0, scan[:, RETURN] > 0
        if not sees_ahead(scan):
            fix = "Face the car to something a few metres off, and check sensors.scan.yaw_rad."
            return "fail", "the lidar sees too little ahead of the car", fix
        if not is_return.any():
            return "warn", "no beam returns, so all looks clear", "Check that the lidar turns."
        nearest = int(np.where(is_return, scan[:, RANGE], np.inf).argmin())
        side = f"{nearest}° to the left" if nearest <= 180 else f"{360 - nearest}° to the right"
        return "ok", (
            f"it sees {is_seen.sum()}° round the car, and the nearest thing is "
            f"{scan[nearest, RANGE]:.2f} m from its centre, {side}"
        )
