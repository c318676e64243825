"""The keys that follow from others. Each quantity of a car has one key, and these override it."""

import math
from contextlib import suppress
from typing import Any

from rc_car_rl.core.config.profile import Profile

_USUAL_MPS, _USUAL_CAP_MPS, _USUAL_MAX_MOTOR = 1.2, 2.0, 0.6
_USUAL_CRAWL_MPS, _USUAL_DELAY_S, _USUAL_VIEW_DEG = 0.5, 0.07, 100.0
# A car that only just moves stalls on a carpet's edge, or as its battery runs down.
_ABOVE_LEAST = 1.2
# The speed loop may use this much more motor than the speed takes on a level floor.
_MOTOR_RESERVE = 1.65


def derived_keys(
    profile: Profile, speed_mps: float | None, lock_rad: float, values: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Return them by section. ``values`` are a config's keys, which may not be valid yet."""

    def given(section: str, key: str, otherwise: float) -> float:
        keys: Any = values.get(section)
        # A number may still be text.
        with suppress(TypeError, ValueError, KeyError, OverflowError):
            return value if 0 < (value := float(keys[key])) < math.inf else otherwise
        return otherwise

    goal_mps = speed_mps or min(_USUAL_MPS, profile.max_speed_mps)
    crawl_mps = max(_USUAL_CRAWL_MPS, round(_ABOVE_LEAST * profile.least_mps, 2))
    per_mps = given("gate", "motor_per_mps", profile.motor_per_mps)
    fastest_mps = max(goal_mps, given("action", "max_speed_mps", 0.0))
    keys: dict[str, dict[str, Any]] = {
        "action": {
            "max_steer_rad": min(lock_rad, profile.max_steer_rad),
            "min_speed_mps": goal_mps,
            "max_speed_mps": goal_mps,
        },
        "goal": {"speed_mps": goal_mps},
        "reset": {"backup_motor": -_motor(given("planner", "crawl_mps", crawl_mps) * per_mps)},
        "gate": {
            "max_speed_mps": speed_mps or _USUAL_CAP_MPS,
            "max_motor": min(
                _motor((fastest_mps if speed_mps else _USUAL_CAP_MPS) * per_mps * _MOTOR_RESERVE),
                1.0 if speed_mps else _USUAL_MAX_MOTOR,
            ),
            "motor_per_mps": profile.motor_per_mps,
        },
        "detect": dict(profile.detect),
        "planner": {"crawl_mps": crawl_mps},
        "model": {
            "view_deg": given("camera", "view_deg", _USUAL_VIEW_DEG),
            "delay_s": max(profile.command_delay_s, _USUAL_DELAY_S),
        },
    }
    return keys if profile.sensors.camera else keys | {"observation": {"inputs": ["scan"]}}


def _motor(share: float) -> float:
    """Round a motor value up to a hundredth, and keep it to full motor."""
    return math.ceil(round(100 * min(share, 1.0), 6)) / 100
