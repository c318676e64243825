"""`doctor` on whether the car can tell that it has crashed."""

import re
from contextlib import suppress

from rc_car_rl.car.board import MOVING_MOTOR
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.sight.camera_watch import grey_of
from rc_car_rl.car.sight.picture import Picture
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import CheckResult, Survey

_SLOWEST_HZ, _BRISK_HZ = 3.5, 9.0
_COMMAND_WORDS = re.compile(r"throttle|cmd_vel|command|fake|echo|setpoint", re.IGNORECASE)
_BY_PICTURE = "If the car can't measure its speed, set sensors.speed to null."


def check_crashes(survey: Survey, config: Config) -> CheckResult:
    sensors = config.car.profile.sensors
    profile = config.car.profile
    # The rccar's own stuck flag waits for a motor value of its own.
    has_own_flag = sensors.stuck and profile.commands.drive.unit == "share"
    if config.action.min_speed_mps < DRIVING_MPS or (
        has_own_flag and profile.dead_motor + config.gate.max_motor <= MOVING_MOTOR
    ):
        fix = f"Drive at {DRIVING_MPS} m/s or more, with gate.max_motor above {MOVING_MOTOR}."
        return "fail", "the car may go too slowly to be found stuck", fix
    ways = [name for name in codec_of(config.car.profile).flags if name != "flip"]
    ways += [name for name, has in (("IMU", sensors.acceleration), ("lidar", sensors.scan)) if has]
    if not sensors.speed:
        return _without_odometry(survey, config, ways)
    if not ways:
        return _with_only_odometry(survey, config)
    if not (sensors.flip or sensors.acceleration):
        fix = "Name an IMU in sensors.acceleration, or stay with the car."
        return "warn", "nothing tells a flip, so wheels may spin until it counts as stuck", fix
    told_by = [*codec_of(config.car.profile).flags, "odometry"]
    return "ok", f"told by {', '.join(dict.fromkeys(told_by + ways))}"


def _without_odometry(survey: Survey, config: Config, ways: list[str]) -> CheckResult:
    if trouble := _trouble_with_the_picture(survey, config):
        return "fail", f"only the picture tells that the car is stuck, and {trouble[0]}", trouble[1]
    if (rate_hz := _frame_rate_hz(survey, config)) < _BRISK_HZ:
        detail = (
            f"at {rate_hz:.0f} frames a second, the picture tells crashes late and misses scrapes"
        )
        return "warn", detail, "Run the camera at 20 frames a second."
    return "ok", f"told by {', '.join(['the picture', *ways])}"


def _with_only_odometry(survey: Survey, config: Config) -> CheckResult:
    """A standing car can't show whether its speed is measured, so that alone is never enough."""
    if _echoes_a_command(survey, config):
        detail = "the speed looks like an echo of the throttle, which goes on against a wall"
        return "fail", detail, _BY_PICTURE
    doubt = "a speed that comes from the motor or the throttle goes on against a wall"
    if trouble := _trouble_with_the_picture(survey, config):
        fix = f"{trouble[1]} Or name an IMU, a bumper or a lidar in the profile."
        return "fail", f"nothing can tell a crash: {doubt}, and {trouble[0]}", fix
    fix = f"Name an IMU in sensors.acceleration, or stay with the car. {_BY_PICTURE}"
    return "warn", f"nothing tells a flip, and {doubt} until the picture shows that", fix


def _echoes_a_command(survey: Survey, config: Config) -> bool:
    """Go by where the speed comes from, and by the names of its topic and its publisher."""
    profile = config.car.profile
    speed, motor = profile.sensors.speed, profile.sensors.motor
    assert speed
    commands = [profile.executed_topic, profile.teleop and profile.teleop.drive.topic]
    if speed.topic in commands or (
        motor and (motor.topic, motor.field) == (speed.topic, speed.field)
    ):
        return True
    nodes = {endpoint.node for endpoint in survey.topics[speed.topic].publishers}
    return any(map(_COMMAND_WORDS.search, [speed.topic, *nodes]))


def _trouble_with_the_picture(survey: Survey, config: Config) -> tuple[str, str] | None:
    """Return why the picture can't show a crash, and a fix."""
    if not (camera := config.car.profile.sensors.camera):
        return "there is no camera", "Add a camera."
    picture = None
    with suppress(ValueError, IndexError):
        body = survey.topics[camera.topic].bodies[-1]
        picture = Picture(grey_of(codec_of(config.car.profile).unpack(camera.topic, body)))
    if not picture:
        return "no picture has come", "Start the camera."
    if picture.is_dark or picture.is_blank:
        fix = "Take off the lens cap, turn on the lights, and face the car into the room."
        return f"the picture is {'too dark' if picture.is_dark else 'blank'}", fix
    if (rate_hz := _frame_rate_hz(survey, config)) < _SLOWEST_HZ:
        return f"only {rate_hz:.1f} frames come a second", "Run the camera at 20 frames a second."
    return None


def _frame_rate_hz(survey: Survey, config: Config) -> float:
    camera = config.car.profile.sensors.camera
    assert camera
    return len(survey.topics[camera.topic].times_s) / survey.seconds
