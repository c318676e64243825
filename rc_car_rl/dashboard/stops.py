"""Each of the gate's reasons in the page's words, which name buttons and never topics."""

from collections.abc import Iterable
from typing import NamedTuple

from rc_car_rl.car import reasons

# With this many sensors silent, it is the car that is, and a list of them helps nobody.
_MOST_SENSORS_NAMED = 2
_SENSORS = {
    "camera": "camera",
    "scan": "lidar",
    "acceleration": "accelerometer",
    "battery": "battery sensor",
    "battery_low": "battery sensor",
}
# These are the sampler's words, which come in the gate's note and in what disarmed it.
_TOPIC_LISTS = "nothing new on ", "no car and no gate in "
_NO_NEWS = "waiting for the operator", "the safety_gate is silent"


class Stop(NamedTuple):
    now: str  # while it holds
    cause: str  # follows "Disarmed because"
    remedy: str = ""  # the start of a sentence that says what to do
    is_mended: bool = False  # whether its ending shows that the remedy is no longer needed


SILENT_CAR = Stop("the car is silent", "the car fell silent", "check the car's power and cable")
SILENT_SENSOR = Stop(
    "the sampler hears nothing from a sensor",
    "the sampler heard nothing from a sensor",
    "find the sensor with rc-car-rl doctor",
)
LOW_BATTERY = Stop("the battery is low", "the battery ran low", "change the battery")
# In the order in which a person should see to them.
_STOPS = {
    reasons.OTHER_GATE: Stop(
        "another gate is in this namespace",
        "another gate was in this namespace",
        "stop the other launch",
        is_mended=True,
    ),
    reasons.SILENT_CAR: SILENT_CAR,
    reasons.FLIP: Stop(
        "the car is on its back", "it flipped", "put it on its wheels", is_mended=True
    ),
    reasons.LIFTED: Stop(
        "the car is lifted", "it was lifted", "put it down on level ground", is_mended=True
    ),
    reasons.LOW_BATTERY: LOW_BATTERY,
    reasons.LOCKED: Stop(
        "the car is not in autonomous mode",
        "the car left autonomous mode",
        "switch the car to autonomous mode",
        is_mended=True,
    ),
    reasons.SILENT_JOYSTICK: Stop(
        "the gamepad is silent", "the gamepad fell silent", "wake the gamepad", is_mended=True
    ),
    reasons.STILL_STICKS: Stop(
        "the gamepad's sticks are not moving",
        "the sticks stopped moving during a takeover",
        "check that the gamepad is on and in range",
    ),
    reasons.THAWED: Stop(
        "the gate was frozen", "the gate was frozen", "check that the computer is not overloaded"
    ),
    reasons.NO_WATCHDOG: Stop(
        "the gate's watchdog is not ready",
        "the gate's watchdog failed",
        "check that the computer is not overloaded",
    ),
    reasons.FROZEN_PICTURE: Stop(
        reasons.FROZEN_PICTURE, reasons.FROZEN_PICTURE, "check the camera"
    ),
    reasons.INVALID_COMMAND: Stop(
        "the commands are out of range",
        "the commands were out of range",
        "give the gate and the sampler the same config",
    ),
    reasons.STALE_COMMAND: Stop(
        "no command is reaching the gate",
        "commands stopped reaching the gate",
        "check that the sampler is running",
    ),
    reasons.DEADMAN: Stop(
        "the deadman button is not held",
        "the deadman button was let go",
        "hold the deadman button",
        is_mended=True,
    ),
    reasons.COLLISION: Stop("it has hit something, and may only back up", "it hit something"),
    reasons.REVERSE_LIMIT: Stop("it has backed up as far as it may", "it had backed up too far"),
    reasons.OBSTACLE_BEHIND: Stop("something is behind it", "something was behind it"),
}
_TAKEOVERS = [reasons.TAKEOVER + by for by in ("radio", "mux", "joystick")]
_SWITCHES = reasons.ESTOP, reasons.DISARMED, reasons.EXITING, *_TAKEOVERS


def stops_in(given: Iterable[str]) -> list[Stop]:
    """Return the stops that these reasons, or a sampler's words, tell of. Switches are left out."""
    given = [reason for reason in given if reason not in _SWITCHES]
    stale = [r for r in given if r.startswith(reasons.STALE) and r not in _STOPS]
    others = [_of_words(r) for r in given if r not in stale and r not in _STOPS]
    known = [stop for reason, stop in _STOPS.items() if reason in given]
    if len(stale) > _MOST_SENSORS_NAMED:  # whatever else its sensors last said is old
        return [SILENT_CAR]
    return list(dict.fromkeys([*map(_of_sensor, stale), *known, *others]))


def news_in(note: str) -> list[str]:
    """Return the parts of a note that list no topics, and that the page does not give already."""
    return [part for part in reasons.split(note) if not part.startswith(_TOPIC_LISTS + _NO_NEWS)]


def lists_topics(note: str) -> bool:
    return any(part.startswith(_TOPIC_LISTS) for part in reasons.split(note))


def _of_sensor(reason: str) -> Stop:
    key = reason.removeprefix(reasons.STALE)
    name = _SENSORS.get(key, f"{key} sensor")
    return Stop(f"nothing new from the {name}", f"the {name} fell silent", f"check the {name}")


def _of_words(words: str) -> Stop:
    return SILENT_SENSOR if lists_topics(words) else Stop(words, words, "see to that")
