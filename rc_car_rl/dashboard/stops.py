"""Each of the gate's reasons in the page's words, which name buttons and never topics."""

from collections.abc import Iterable
from typing import NamedTuple

from rc_car_rl.car import reasons
from rc_car_rl.car.reasons import ReasonKind, kind_of

# With this many sensors silent, it is the car that is, and a list of them helps nobody.
_MOST_SENSORS_NAMED = 2
_SENSORS = {
    "camera": "camera",
    "acceleration": "accelerometer",
    "battery": "battery sensor",
    "battery_low": "battery sensor",
}
# The sampler's reasons come in the gate's note, and in what disarmed the gate.
_TOPIC_LISTS = ReasonKind.SILENT_TOPICS, ReasonKind.NO_CAR
_SHOWN_ELSEWHERE = ReasonKind.AWAITS_OPERATOR, ReasonKind.SILENT_GATE


class StopWords(NamedTuple):
    """The page's words for one reason."""

    now: str  # while it holds
    cause: str  # follows "Disarmed because"
    remedy: str = ""  # the start of a sentence that says what to do
    is_mended: bool = False  # whether its ending shows that the remedy is no longer needed


SILENT_CAR_WORDS = StopWords(
    "the car is silent", "the car fell silent", "check the car's power and cable"
)
SILENT_SENSOR_WORDS = StopWords(
    "the sampler hears nothing from a sensor",
    "the sampler heard nothing from a sensor",
    "find the sensor with rc-car-rl doctor",
)
LOW_BATTERY_WORDS = StopWords("the battery is low", "the battery ran low", "change the battery")
# These are in the order in which a person should see to them.
_STOPS = {
    reasons.OTHER_GATE: StopWords(
        "another gate is in this namespace",
        "another gate was in this namespace",
        "stop the other launch",
        is_mended=True,
    ),
    reasons.SILENT_CAR: SILENT_CAR_WORDS,
    reasons.FLIP: StopWords(
        "the car is on its back", "it flipped", "put it on its wheels", is_mended=True
    ),
    reasons.LIFTED: StopWords(
        "the car is lifted", "it was lifted", "put it down on level ground", is_mended=True
    ),
    reasons.LOW_BATTERY: LOW_BATTERY_WORDS,
    reasons.LOCKED: StopWords(
        "the car is not in autonomous mode",
        "the car left autonomous mode",
        "switch the car to autonomous mode",
        is_mended=True,
    ),
    reasons.SILENT_JOYSTICK: StopWords(
        "the gamepad is silent", "the gamepad fell silent", "wake the gamepad", is_mended=True
    ),
    reasons.STILL_STICKS: StopWords(
        "the gamepad's sticks are not moving",
        "the sticks stopped moving during a takeover",
        "check that the gamepad is on and in range",
    ),
    reasons.THAWED: StopWords(
        "the gate was frozen", "the gate was frozen", "check that the computer is not overloaded"
    ),
    reasons.NO_WATCHDOG: StopWords(
        "the gate's watchdog is not ready",
        "the gate's watchdog failed",
        "check that the computer is not overloaded",
    ),
    reasons.FROZEN_PICTURE: StopWords(
        reasons.FROZEN_PICTURE, reasons.FROZEN_PICTURE, "check the camera"
    ),
    reasons.INVALID_COMMAND: StopWords(
        "the commands are out of range",
        "the commands were out of range",
        "give the gate and the sampler the same config",
    ),
    reasons.STALE_COMMAND: StopWords(
        "no command is reaching the gate",
        "commands stopped reaching the gate",
        "check that the sampler is running",
    ),
    reasons.DEADMAN: StopWords(
        "the deadman button is not held",
        "the deadman button was let go",
        "hold the deadman button (RB on F1TENTH and MuSHR)",
        is_mended=True,
    ),
    reasons.COLLISION: StopWords("it has hit something, and may only back up", "it hit something"),
    reasons.REVERSE_LIMIT: StopWords(
        "it has backed up as far as it may", "it had backed up too far"
    ),
    reasons.OBSTACLE_BEHIND: StopWords("something is behind it", "something was behind it"),
}
_TAKEOVERS = [takeover.value for takeover in reasons.Takeover]
_SWITCHES = reasons.ESTOP, reasons.DISARMED, reasons.EXITING, *_TAKEOVERS


def stops_in(given: Iterable[str]) -> list[StopWords]:
    """Return the stops that these reasons, or a sampler's words, tell of. Switches are left out."""
    given = [reason for reason in given if reason not in _SWITCHES]
    stale = [key for reason in given if (key := reasons.stale_sensor(reason))]
    others = [_of_words(r) for r in given if not (r in _STOPS or reasons.stale_sensor(r))]
    known = [stop for reason, stop in _STOPS.items() if reason in given]
    if len(stale) > _MOST_SENSORS_NAMED:  # whatever else its sensors last said is old
        return [SILENT_CAR_WORDS]
    return list(dict.fromkeys([*map(_of_sensor, stale), *known, *others]))


def news_in(note: str) -> list[str]:
    """Return the parts of a note that list no topics, and that the page does not give already."""
    left_out = _TOPIC_LISTS + _SHOWN_ELSEWHERE
    return [part for part in reasons.split(note) if kind_of(part) not in left_out]


def lists_topics(note: str) -> bool:
    return any(kind_of(part) in _TOPIC_LISTS for part in reasons.split(note))


def _of_sensor(key: str) -> StopWords:
    if key == "scan":
        return StopWords(
            "the lidar is silent or blind", "the lidar fell silent or blind", "check the lidar"
        )
    name = _SENSORS.get(key, f"{key} sensor")
    return StopWords(f"nothing new from the {name}", f"the {name} fell silent", f"check the {name}")


def _of_words(words: str) -> StopWords:
    return SILENT_SENSOR_WORDS if lists_topics(words) else StopWords(words, words, "see to that")
