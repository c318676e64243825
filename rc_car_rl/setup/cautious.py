"""The config under which a car that has not been measured makes its moves."""

from operator import attrgetter
from typing import Any

from rc_car_rl.core.config.sections import Config
from rc_car_rl.setup.progress import PROFILE, Progress

TOP_MPS, TOP_MOTOR = 0.9, 0.5
_IN_THE_AIR_MPS = 20
_CAPS = "car.speed_mps", "gate.max_speed_mps"  # A lower one of the user's own stays.


def cautious_config(progress: Progress, *, on_blocks: bool) -> Config:
    """Return one in which a request reaches the car as it is, up to a low cap.

    Each move is short, and seeks the motor's dead band, so standing still is no crash.
    """
    profile = progress.profile
    given = progress.config()
    caps_mps = [attrgetter(key)(given) for key in _CAPS if key in progress.given]
    top_mps = min(TOP_MPS, profile.max_speed_mps, *caps_mps)
    top_motor = min(TOP_MOTOR, given.gate.max_motor if "gate.max_motor" in progress.given else 1)
    changes: dict[str, Any] = {
        **{
            PROFILE + key: 0
            for key in ("trim_rad", "least_mps", "dead_motor", "dead_reverse_motor")
        },
        f"{PROFILE}reverse": "at_once",
        **dict.fromkeys(("action.min_speed_mps", "action.max_speed_mps", "goal.speed_mps")),
        "car.speed_mps": top_mps,
        "gate.max_speed_mps": top_mps,
        "gate.max_reverse_mps": top_mps,
        "gate.max_motor": top_motor,
        "gate.motor_per_mps": top_motor / top_mps,
        "gate.max_reverse_s": 30,
        "detect.stuck_s": 60,
        "detect.jolt_mps2": 3 * profile.detect.jolt_mps2,
    }
    if on_blocks:  # Wheels in the air go far, and a lidar sees the blocks and the owner.
        changes |= {"gate.max_reverse_m": 100, "gate.rear_clearance_m": 0, "detect.contact_m": 0}
    if on_blocks and profile.commands.drive.unit == "share":
        # Wheels in the air are fast too. If the cap cut their motor, it would pass for a stop.
        changes[f"{PROFILE}max_speed_mps"] = changes["gate.max_speed_mps"] = _IN_THE_AIR_MPS
        changes["gate.max_reverse_mps"] = _IN_THE_AIR_MPS
    return progress.config(changes)
