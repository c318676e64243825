"""What the car is doing and why, as a person beside the track needs to read it."""

from collections.abc import Mapping
from typing import NamedTuple

from rc_car_rl.car import reasons

SEVERAL_GATES = (
    "more than one safety_gate is in this namespace, so only stops are sent; "
    "one that was killed counts for 20 s"
)
_QUESTIONS = {
    "wedged": ("Needs help", "the car is wedged; free it, stand clear, and continue"),
    "ready": ("Ready", "it starts the next rollout when you continue"),
    "keep": ("Rollout over", "keep it or discard it"),
    "retry": ("Not scored", "a fault or a takeover ended the rollout; continue to try again"),
}
# The page has buttons where the command line's words name commands.
_IN_WORDS = {
    reasons.ESTOP: "the e-stop is latched; release it, and then arm",
    reasons.DISARMED: "the gate passes no command until you arm it",
    reasons.STALE_COMMAND: "no command is reaching the gate",
    reasons.COLLISION: "it has hit something, and may only back up",
    reasons.REVERSE_LIMIT: "it has backed up as far as it may",
    reasons.OBSTACLE_BEHIND: "something is behind it",
}


class Situation(NamedTuple):
    kind: str  # moving, stopped, waiting, safe, estop or unknown
    title: str
    why: list[str]


def situation_of(
    gate: Mapping[str, str] | None, question: str, speed_mps: float, gates: int
) -> Situation:
    """``gate`` is its status on the diagnostics, or None while it is silent."""
    if gates > 1:
        return Situation("unknown", "More than one car", [SEVERAL_GATES])
    if gate is None:
        return Situation("unknown", "No word from the car", ["its safety_gate is silent"])
    message = gate["message"]
    if message == "driving":
        return Situation("moving", "Backing up" if speed_mps < 0 else "Driving", [])
    stops = [] if message.startswith("stop requested") else reasons.split(message)
    if question in _QUESTIONS:  # whoever asks may be sending no command meanwhile
        stops = [stop for stop in stops if stop not in reasons.OF_A_REQUEST]
    why = [_in_words(stop) for stop in stops]
    if reasons.is_takeover(stops):
        return Situation("moving", "Taken over", why)
    if reasons.ESTOP in stops:
        return Situation("estop", "E-stop", why)
    if reasons.DISARMED in stops or reasons.EXITING in stops:
        return Situation("safe", "Disarmed", why)
    if question in _QUESTIONS:
        title, words = _QUESTIONS[question]
        return Situation("waiting", title, [words, *why])
    why = why or [gate.get("note") or "it is between two moves"]
    return Situation("stopped", "Stopped, still armed", why)


def _in_words(reason: str) -> str:
    if reason.startswith(reasons.STALE) and reason != reasons.STALE_COMMAND:
        return f"nothing new from the {reason.removeprefix(reasons.STALE)} sensor"
    return _IN_WORDS.get(reason) or reasons.in_words(reason)
