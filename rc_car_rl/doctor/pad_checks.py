"""`doctor` on the gamepad: whether the gate will hear it, and what it can do."""

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.confirmed_pads import ConfirmedPads, pads_file
from rc_car_rl.car.messages import unpack_joy
from rc_car_rl.car.pad import Pad
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import CheckResult, Survey


def check_pad(survey: Survey, config: Config) -> CheckResult:
    """Return the result for the gamepad, or the worst one where there are several."""
    active = [topic for topic in config.joystick.topics if survey.topics[topic].bodies]
    results = [_check_active(topic, survey, config) for topic in active] or [
        _check_silent(survey, config)
    ]
    return min(results, key=lambda result: ("fail", "warn", "ok").index(result[0]))


def _check_silent(survey: Survey, config: Config) -> CheckResult:
    joystick = config.joystick
    names = [topics.full_name(config.car.namespace, topic) for topic in joystick.topics]
    running = [name for name, types in survey.graph.items() if topics.JOY in types]
    name = next((name for name in names if name in running), names[0])
    if name in running:
        fix = "Its node runs, so switch the pad on or plug it in."
    else:
        fix = f"Start it on this computer: ros2 run joy joy_node --ros-args -r joy:={name}"
        if running:
            fix = f"If the pad on {running[0]} is this car's, set joystick.topic to that. {fix}"
    if joystick.required or joystick.deadman_button is not None:
        return "fail", f"the config needs one, and {name} is silent", fix
    return "warn", f"{name} is silent, so you have no e-stop button", fix


def _check_active(topic: str, survey: Survey, config: Config) -> CheckResult:
    joystick, received = config.joystick, survey.topics[topic]
    name = topics.full_name(config.car.namespace, topic)
    joy = unpack_joy(received.bodies[-1])
    axes = {"steer_axis": joystick.steer_axis, "speed_axis": joystick.speed_axis}
    for kind, numbers in (("buttons", joystick.buttons), ("axes", axes)):
        count = len(getattr(joy, kind))
        if missing := [key for key, number in numbers.items() if number >= count]:
            return "fail", f"it has only {count} {kind}", f"Change joystick.{missing[0]}."
    if np.diff([0, *received.times_s, survey.seconds]).max() > joystick.timeout_s:
        return "fail", "it falls silent while untouched", "Set joy_node's autorepeat_rate to 20."
    if len(received.publishers) > 1:
        names = " and ".join(endpoint.node for endpoint in received.publishers)
        detail = f"{names} each publish {name}, which hides a pad that is stuck"
        return "warn", detail, "Stop all but one."
    if joy.buttons.any() and all(unpack_joy(body).buttons.any() for body in received.bodies):
        fix = "If nobody holds it, it is jammed, or the dongle repeats a pad that is off."
        return "warn", f"button {joy.buttons.nonzero()[0][0]} of {name} stays down", fix
    pad = Pad(joystick, ConfirmedPads(pads_file()))
    pad.hear(joy, 0)
    if pad.advice:
        fix = f"{pad.advice} The gate must be running to see that."
        return "warn", f"{name} can stop the car, but its buttons are not confirmed", fix
    stops = " or ".join(map(str, sorted(pad.buttons.estop)))
    return "ok", f"{name} is ready, with the e-stop on button {stops}"
