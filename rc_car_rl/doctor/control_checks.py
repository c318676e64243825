"""`doctor` on who is in control of the car: the gate, or a person."""

from typing import Any

from rc_car_rl.car import reasons
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import CheckResult, Survey


def check_signs(config: Config) -> CheckResult | None:
    """Warn where the car's reports, or a person's input, differ in sign from its commands."""
    profile = config.car.profile
    streams: dict[str, Any] = profile.streams()
    for command, *followers in (
        ("commands.steer", "sensors.steer", "teleop.steer"),
        ("commands.drive", "sensors.motor", "teleop.drive"),
    ):
        for follower in followers:
            if follower in streams and streams[follower].sign != streams[command].sign:
                fix = "Unless the car really differs there, give both the same sign."
                return "warn", f"{command} and {follower} have opposite signs", fix
    return None


def check_gate(survey: Survey) -> CheckResult:
    if (found := survey.gate_reasons) is None:
        return "ok", "not running yet"
    if by_hand := [r for r in found if reasons.is_takeover([r]) or r == reasons.LOCKED]:
        return "warn", reasons.in_words(by_hand[0]), "Give the car back before you arm it."
    return "ok", f"running: {reasons.joined(found) or 'armed'}"
