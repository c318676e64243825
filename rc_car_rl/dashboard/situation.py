"""What the car is doing, why, and what to do next, for a person beside the track."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from rc_car_rl.car import reasons
from rc_car_rl.car.diagnostics import DRIVING, reasons_in_headline
from rc_car_rl.core.episode import Pace
from rc_car_rl.dashboard.stops import (
    LOW_BATTERY_WORDS,
    SILENT_CAR_WORDS,
    SILENT_SENSOR_WORDS,
    StopWords,
    lists_topics,
    news_in,
    stops_in,
)

SEVERAL_GATES = (
    "more than one safety_gate is in this namespace, so only stops are sent; "
    "one that was killed counts for 20 s"
)

# Each of the sampler's questions has a title, a reason, and what to do.
_QUESTIONS = {
    "wedged": ("Needs help", "the car is wedged", "Free it, stand clear, and continue."),
    "ready": ("Ready", "it waits to start a rollout", "Stand clear, and continue."),
    "keep": ("Rollout over", "it waits for your verdict", "Keep it or discard it."),
    "retry": ("Not scored", "a fault or a takeover ended the rollout", "Continue to try again."),
}
# Each has a reason, and how to hand the car back. These two act after the gate.
_TAKEOVERS = {
    reasons.Takeover.RADIO.value: (
        "the radio drives it, and E-STOP does not stop that",
        "Switch the radio to autonomous mode to hand it back.",
    ),
    reasons.Takeover.MUX.value: (
        "the car's own teleop drives it, and E-STOP does not stop that",
        "To hand it back, stop the teleop from sending, which an idle one may do too.",
    ),
}
_BY_GAMEPAD = "the gamepad drives it", "Let go of the takeover button to hand it back."
# A car that moves at any other pace is just driving.
_MOVING_TITLES = {
    Pace.LEARNING: "Driving slowly",
    Pace.SLOWING: "Slowing",
    Pace.TURNING: "Turning round",
    Pace.CHECKING: "Checking",
}


class Pacing(NamedTuple):
    """Why the driver chose its speed."""

    pace: Pace
    reason: str


class Situation(NamedTuple):
    kind: Literal["moving", "stopped", "waiting", "safe", "estop", "unknown"]
    title: str
    why: Sequence[str] = ()  # what holds now
    next_step: str = ""  # one sentence
    disarmed_by: Sequence[str] = ()  # which may be over by now
    notes: Sequence[str] = ()


NO_GATE = Situation(
    "unknown",
    "No word from the car",
    ["no gate has been heard yet; if one has died, the car may still be driving"],
    "Launch the car, or check its namespace and ROS domain.",
)
_DEAD_GATE = Situation(
    "unknown",
    "No word from the car",
    ["the gate is silent, so the car may still be driving"],
    "Stop it with the radio or cut its power, and then launch again.",
)


def situation_of(
    gate: Mapping[str, str] | None,
    question: str,
    speed_mps: float,
    gates: int,
    pacing: Pacing | None = None,
) -> Situation:
    """Explain the gate's status on the diagnostics, which is None while the gate is silent."""
    if gate is None:
        return _DEAD_GATE
    present = reasons_in_headline(gate["message"])
    if gates > 1:
        step = "Stop the other launch, or give it a namespace of its own."
        return Situation("unknown", "More than one car", [SEVERAL_GATES], step)
    notes = news_in(gate.get("note", ""))
    if gate["message"] == DRIVING:
        return _while_driving(speed_mps, pacing, notes)
    for reason, (why, step) in _TAKEOVERS.items():
        if reason in present:
            return Situation("moving", "Taken over", [why], step, notes=notes)
    if reasons.ESTOP in present or reasons.DISARMED in present:
        return _while_disarmed(gate, present, notes)
    # Whoever asks, or stands for a reason of its own, may be sending no command meanwhile.
    lasting = [reason for reason in present if reason not in reasons.OF_A_REQUEST]
    stops = stops_in(lasting if lasting or question in _QUESTIONS else present)
    if reasons.is_takeover(present) and not stops:
        return Situation("moving", "Taken over", _BY_GAMEPAD[:1], _BY_GAMEPAD[1], notes=notes)
    if question in _QUESTIONS:
        title, why, step = _QUESTIONS[question]
        if question == "wedged" and pacing and pacing.pace is Pace.STUCK:
            why, step = pacing.reason, "Move it or what is in its way, stand clear, and continue."
        return Situation("waiting", title, [why, *_present(stops)], step, notes=notes)
    if not (stops or notes) and lists_topics(gate.get("note", "")):
        stops = [SILENT_SENSOR_WORDS]
    if not (stops or notes) and pacing and pacing.pace >= Pace.STOPPING:
        notes = [pacing.reason]
    return _while_armed(stops, notes)


def _while_driving(speed_mps: float, pacing: Pacing | None, notes: list[str]) -> Situation:
    title = "Backing up" if speed_mps < 0 else "Driving"
    # The backup after a crash is no decision of the driver's, whose last may still be fresh.
    if not (pacing and pacing.reason) or (speed_mps < 0) != (pacing.pace is Pace.BACKING):
        return Situation("moving", title, notes=notes)
    return Situation("moving", _MOVING_TITLES.get(pacing.pace, title), [pacing.reason], notes=notes)


def _while_disarmed(gate: Mapping[str, str], present: list[str], notes: list[str]) -> Situation:
    stops = stops_in(r for r in present if r not in (*reasons.OF_A_REQUEST, reasons.DEADMAN))
    causes = stops_in(reasons.split(gate.get("disarmed_by", "")))
    if question := gate.get("battery_question"):  # the gate calls a pack low until that is settled
        stops = [
            StopWords(question, "", "settle that") if s == LOW_BATTERY_WORDS else s for s in stops
        ]
        notes = [note for note in notes if note not in question]
    remedies = [s.remedy for s in (*stops, *(c for c in causes if not c.is_mended)) if s.remedy]
    is_latched = reasons.ESTOP in present
    steps = [*remedies[:1], "stand clear", *(["release"] if is_latched else []), "and arm"]
    why = _present(stops)
    disarmed_by = [cause.cause for cause in causes]
    notes = [note for note in notes if note not in disarmed_by]
    next_step = _sentence(", ".join(steps))
    if is_latched:
        return Situation(
            "estop", "E-stop", ["the e-stop is latched", *why], next_step, disarmed_by, notes
        )
    return Situation("safe", "Disarmed", why, next_step, disarmed_by, notes)


def _while_armed(stops: list[StopWords], notes: list[str]) -> Situation:
    if stops:
        why = _present(stops)
    else:
        why, notes = notes or ["it is between two moves"], []
    if remedy := next((stop.remedy for stop in stops if stop.remedy), ""):
        step = _sentence(f"{remedy}, but disarm before you go near it")
    else:
        step = "Disarm before you go near it, since it drives on by itself."
    return Situation("stopped", "Stopped, still armed", why, step, notes=notes)


def _present(stops: list[StopWords]) -> list[str]:
    if SILENT_CAR_WORDS in stops:
        return [f"{SILENT_CAR_WORDS.now}, and may not have heard the stop"]
    return [stop.now for stop in stops]


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
