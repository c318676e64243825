"""Why the gate is not passing a request.

These words are public, and programs match on them. Only this module joins or parses them.
"""

from collections.abc import Iterable
from enum import Enum
from typing import Any


class Takeover(Enum):
    """The ways for a person to take the car over. Each value is the gate's reason."""

    RADIO = "takeover: radio"
    MUX = "takeover: mux"
    JOYSTICK = "takeover: joystick"


ESTOP = "e-stop"
DISARMED = "disarmed"
SILENT_JOYSTICK = "silent joystick"
DEADMAN = "deadman released"
LOCKED = "not in autonomous mode"
LOW_BATTERY = "low battery"
FLIP = "flip"
LIFTED = "lifted"
COLLISION = "collision"
STALE_COMMAND = "stale command"
INVALID_COMMAND = "invalid command"
REVERSE_LIMIT = "reverse limit"
OBSTACLE_BEHIND = "obstacle behind"
EXITING = "gate exiting"
OTHER_GATE = "another gate"
NO_WATCHDOG = "no watchdog"
# These are over as soon as they are known, so they show only as what disarmed the gate.
THAWED = "gate was frozen"
STILL_STICKS = "still sticks"
SILENT_CAR = "silent car"
# The driver finds this one, and names it in its requests.
FROZEN_PICTURE = "the camera's picture is frozen"

# These pass with the next request that suits them, and so are no reason to wait.
OF_A_REQUEST = (STALE_COMMAND, COLLISION, REVERSE_LIMIT, OBSTACLE_BEHIND)
# These end by themselves, as a stale sensor or command does, with nobody's word.
PASSING_FAULTS = (SILENT_JOYSTICK, LOCKED, INVALID_COMMAND, NO_WATCHDOG)

_STALE, _TAKEOVER = "stale ", "takeover: "
_SEPARATOR = "; "
_IN_WORDS = {
    ESTOP: "the e-stop is latched; `rc-car-rl car release` releases it",
    DISARMED: "the gate is disarmed; `rc-car-rl car arm` arms it",
    SILENT_JOYSTICK: "the joystick is silent",
    DEADMAN: "the joystick's deadman button is not held (on F1TENTH and MuSHR, hold RB)",
    Takeover.RADIO.value: "the radio has taken over, so the car is not in autonomous mode",
    Takeover.MUX.value: "the mux prefers its teleop input; an idle joystick may be sending zeros",
    Takeover.JOYSTICK.value: "the joystick has taken over",
    LOCKED: "the car is not in autonomous mode",
    LOW_BATTERY: "the battery is low",
    FLIP: "the car is on its back",
    LIFTED: "the car has been picked up, or it tilts more than detect.lift_deg",
    _STALE + "picture": "the picture is too dark, bare or frozen to tell the car's motion by",
    OTHER_GATE: "another safety_gate is in this namespace; stop one of them",
    NO_WATCHDOG: "the gate's watchdog is starting, or can't reach the car's driver",
    THAWED: "the safety_gate was frozen",
    STILL_STICKS: "the gamepad's sticks did not move during a takeover",
    INVALID_COMMAND: "the gate refuses the action as out of range; give it the same config",
    EXITING: "the safety_gate has exited",
}


class ReasonKind(Enum):
    """What a reason tells of, by the fixed text that starts it on the wire and in stored bags."""

    STALE_COMMAND = STALE_COMMAND
    STALE_SENSOR = _STALE
    # The sampler gives these in its requests, and as the reason why a rollout ended.
    FROZEN_PICTURE = FROZEN_PICTURE
    SILENT_TOPICS = "nothing new on "
    NO_CAR = "no car and no gate in "
    SILENT_GATE = "the safety_gate is silent"
    AWAITS_OPERATOR = "waiting for the operator"
    OTHER = ""


def kind_of(reason: str) -> ReasonKind:
    return next(kind for kind in ReasonKind if reason.startswith(kind.value))


def stale_sensor(reason: str) -> str | None:
    """Return the profile's key for the sensor that a reason calls stale, if it calls one so."""
    return reason.removeprefix(_STALE) if kind_of(reason) is ReasonKind.STALE_SENSOR else None


def joined(reasons: Iterable[str]) -> str:
    return _SEPARATOR.join(reasons)


def split(joined_reasons: str) -> list[str]:
    return [reason for reason in joined_reasons.split(_SEPARATOR) if reason]


def reasons_in(applied: Any) -> list[str]:
    """Return the reasons in a ``gate/applied`` message."""
    return split(applied.header.frame_id)


def stale(key: str) -> str:
    """Return the reason for a silent sensor, which has that key in the profile."""
    return _STALE + key


def is_stale(reason: str) -> bool:
    """Return whether the reason is a stale sensor or a stale command."""
    return reason.startswith(_STALE)


def is_crash(reasons: Iterable[str]) -> bool:
    return any(reason in (COLLISION, FLIP) for reason in reasons)


def is_takeover(reasons: Iterable[str]) -> bool:
    return any(reason.startswith(_TAKEOVER) for reason in reasons)


def in_words(reason: str) -> str:
    return _IN_WORDS.get(reason, f"the gate reports {reason}")
