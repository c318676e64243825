"""`doctor` on the traps of a car with a mux, a teleop and a VESC of its own."""

from collections.abc import Iterator
from contextlib import suppress

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.confirmed_pads import ConfirmedPads, pads_file
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.messages import unpack_joy
from rc_car_rl.car.pad import Pad
from rc_car_rl.car.pad_buttons import STOCK_RB
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import Check, CheckResult, Survey

F1TENTH_BRINGUP = (
    "ros2 launch f1tenth_stack bringup_launch.py "
    "mux_config:=$(ros2 pkg prefix --share rc_car_rl)/config/f1tenth_mux.yaml"
)


def check_stock(survey: Survey, config: Config) -> Iterator[Check]:
    pad = _pad(survey, config) if config.car.profile.stock_teleop else None
    results = {
        "teleop": _teleop(survey, config),
        "deadman": _deadman(pad, survey, config) if pad else None,
        "sticks": _sticks(pad) if pad else None,
        "odometry": _odometry(survey, config),
        "dead band": _dead_band(config),
    }
    return (Check(name, *result) for name, result in results.items() if result)


def _teleop(survey: Survey, config: Config) -> CheckResult | None:
    profile, override = config.car.profile, config.car.profile.commands.override
    if not profile.teleop:
        return None
    if not (profile.stock_teleop and override):
        detail = "the car's own teleop drives past the gate, its speed cap and its e-stop"
        return "warn", detail, "On an F1TENTH or a MuSHR, give your profile that one as its base."
    muxes = {each.node for each in survey.topics[profile.commands.drive.topic].subscribers}
    if not muxes:  # The check of the commands fails.
        return None
    name = topics.full_name(config.car.namespace, override.topic)
    listeners = {each.node for each in survey.topics[override.topic].subscribers}
    # A recorder of every topic listens to both, but it writes nothing.
    output = survey.topics.get(profile.executed_topic or "")
    if output and output.publishers:
        muxes &= {each.node for each in output.publishers}
    if muxes & listeners:
        return "ok", f"the gate outranks it on {name}, so the e-stop and the cap bind LB too"
    detail = (
        f"the car's mux does not listen to {name}, so the gate can only overwrite each command of "
        "LB's just after it reaches the motor"
    )
    if profile.stack == "f1tenth":
        return "fail", detail, f"Start the car with: {F1TENTH_BRINGUP}"
    return "fail", detail, "Bridge that topic, or add it to the mux with the highest priority."


def _pad(survey: Survey, config: Config) -> Pad | None:
    """Return the gamepad as it was last heard."""
    for topic in config.joystick.topics:
        if bodies := survey.topics[topic].bodies:
            pad = Pad(config.joystick, ConfirmedPads(pads_file()))
            pad.hear(unpack_joy(bodies[-1]), 0)
            return pad
    return None


def _deadman(pad: Pad, survey: Survey, config: Config) -> CheckResult:
    teleop = config.car.profile.teleop
    assert teleop
    if not pad.holds_rb:
        detail = "RB is not held, so the car's own teleop lets only zeros through"
        return "warn", detail, "Hold RB, and no other button, for as long as the car is to drive."
    times_s = survey.topics[teleop.drive.topic].times_s
    if times_s and survey.seconds - times_s[-1] < teleop.timeout_s:
        fix = (
            "Let go of every other button. If that is not it, put RB's number in place of "
            f"{STOCK_RB} in the car's joy_teleop.yaml."
        )
        return "warn", "RB is held, but the car's own teleop goes on sending", fix
    return "ok", "RB is held, so the car may drive itself"


def _sticks(pad: Pad) -> CheckResult | None:
    if not pad.has_trigger_on_stock_axis:
        return None
    detail = "the car's own teleop steers by axis 2, which on this pad is a trigger at full lock"
    fix = (
        "Switch an F710 from X to D, and confirm it again. For another pad, make the steering's "
        "axis 3 in the car's joy_teleop.yaml."
    )
    return "warn", detail, fix


def _odometry(survey: Survey, config: Config) -> CheckResult | None:
    profile = config.car.profile
    speed, heading = profile.sensors.speed, profile.sensors.heading
    if not (profile.stack and speed):
        return None
    turn_it = f"sensors.speed.sign to {-speed.sign}"
    agreement = _agreement(survey, config)
    if agreement < 0:
        return "fail", "the speed reads opposite to what the wheels are told", f"Set {turn_it}."
    if heading and heading.topic == speed.topic:
        detail = "the heading in the VESC's odometry only follows the steering command"
        return "warn", detail, "Set sensors.heading to an IMU's orientation, or to null."
    if agreement:
        return "ok", "the speed reads the way that the wheels are told to turn"
    is_mirrored = speed.sign != profile.commands.drive.sign
    if is_mirrored != (profile.stack == "f1tenth"):
        ships = "as positive" if is_mirrored else "as negative"
        detail = f"the stock VESC driver reports forward {ships}, and the profile has it otherwise"
        return "warn", detail, f"Unless your driver is known to differ, set {turn_it}."
    return "ok", "its sign is the stock driver's, which only turning wheels can confirm"


def _agreement(survey: Survey, config: Config) -> int:
    """Return 1 or -1 where the wheels were turning, by whether they read as they were told."""
    codec = codec_of(profile := config.car.profile)
    speed, output = profile.sensors.speed, survey.topics.get(profile.executed_topic or "")
    assert speed
    with suppress(ValueError, IndexError):
        told_mps = codec.value(profile.commands.drive, output.bodies[-1]) if output else 0.0
        read_mps = codec.value(speed, survey.topics[speed.topic].bodies[-1])
        if min(abs(told_mps), abs(read_mps)) >= DRIVING_MPS:
            return 1 if told_mps * read_mps > 0 else -1
    return 0


def _dead_band(config: Config) -> CheckResult | None:
    if not (least_mps := config.car.profile.least_mps):
        return None
    speeds_mps = {
        "action.min_speed_mps": config.action.min_speed_mps,
        "planner.crawl_mps": config.planner.crawl_mps,
        "gate.max_reverse_mps": config.gate.max_reverse_mps or least_mps,
        "reset.backup_motor": -config.reset.backup_motor / motor_per_mps(config),
    }
    if slow := [key for key, speed_mps in speeds_mps.items() if speed_mps < least_mps]:
        detail = (
            f"{slow[0]} comes to {speeds_mps[slow[0]]:.2f} m/s, and the motor can't hold less "
            f"than {least_mps:g}"
        )
        return "fail", detail, f"Ask for more in {' and '.join(slow)}."
    return "ok", f"each speed is above the {least_mps:g} m/s that the motor needs"
