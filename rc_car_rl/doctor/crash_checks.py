"""`doctor` on whether the car can tell that it has crashed."""

from rc_car_rl.car.board import MOVING_MOTOR
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import CheckResult, Survey


def check_crashes(survey: Survey, config: Config) -> CheckResult:
    sensors = config.car.profile.sensors
    takes_motor = config.car.profile.commands.drive.unit == "share"
    if config.action.min_speed_mps < DRIVING_MPS or (
        takes_motor and config.gate.max_motor <= MOVING_MOTOR
    ):
        fix = f"Drive at {DRIVING_MPS} m/s or more, with gate.max_motor above {MOVING_MOTOR}."
        return "fail", "the car may go too slowly to be found stuck", fix
    if not (sensors.flip or sensors.acceleration):
        fix = "Name an IMU in sensors.acceleration, or stay with the car."
        return "warn", "nothing tells a flip, so wheels may spin until it counts as stuck", fix
    ways = [*codec_of(config.car.profile).flags, "odometry"]
    if sensors.acceleration:
        ways.append("IMU")
    if sensors.scan:
        ways.append("lidar")
    return "ok", f"told by {', '.join(ways)}"
