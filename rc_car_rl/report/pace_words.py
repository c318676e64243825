"""Why a driver chose its speed, in words that every display shares."""

import math

from rc_car_rl.core.episode import Pace

LABELS = {
    Pace.CRUISING: "cruising",
    Pace.LEARNING: "slow, to learn",
    Pace.SLOWING: "slowing",
    Pace.STOPPING: "stopping short",
    Pace.BACKING: "backing out",
    Pace.TURNING: "turning round",
    Pace.CHECKING: "checking",
    Pace.STUCK: "stuck",
}
_REASONS = {
    Pace.CRUISING: "",
    Pace.LEARNING: "it keeps its speed down until it has gone further between crashes",
    Pace.SLOWING: "it slows for a bend, or for floor that it has not seen",
    Pace.STOPPING: "it stops short, since no way ahead is clear",
    Pace.BACKING: "it backs over floor that it knows is free, to make room for a turn",
    Pace.TURNING: "it turns round at a crawl, in several moves",
    Pace.CHECKING: "it crawls at something that may not be there, and may touch it",
    Pace.STUCK: "it sees no way out, ahead or behind",
}


def reason_for(pace: Pace, room_m: float) -> str:
    """Return a clause on why the car goes as it does, or nothing where it cruises."""
    if pace is Pace.SLOWING and math.isfinite(room_m):
        return f"it slows, with {room_m:.1f} m of room on its plan"
    return _REASONS[pace]
