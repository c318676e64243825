"""Turning a command's sign, and with it those of the topics that speak as it does."""

from rc_car_rl.setup.progress import PROFILE, Progress

STEER, DRIVE = "commands.steer", "commands.drive"
_FOLLOWERS = {STEER: ("sensors.steer", "teleop.steer"), DRIVE: ("sensors.motor", "teleop.drive")}


def settle_sign(progress: Progress, command: str, *, turn: bool, why: str, doubt: str = "") -> None:
    """Keep or ``turn`` the sign of STEER or DRIVE."""
    streams = progress.profile.streams()
    for key in (command, *(_FOLLOWERS[command] if turn else ())):
        if stream := streams.get(key):
            sign = getattr(stream, "sign", 1) * (-1 if turn else 1)
            its_why = why if key == command else f"as {command}"
            progress.add(f"{PROFILE}{key}.sign", sign, its_why, doubt)
