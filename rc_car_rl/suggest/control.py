"""Everything that tells the car what to do: its commands, a person's input, and their echoes."""

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.suggest import echoes
from rc_car_rl.suggest.driving import find_driving
from rc_car_rl.suggest.findings import Suggestions
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.record import Record
from rc_car_rl.suggest.series import Mask, Series, delayed, near
from rc_car_rl.suggest.steering import find_steering

_NO_MUX = (
    "Nothing overruled the commands. If the car has a mux, see that they name its input for "
    "autonomous driving, not the gamepad's or its output, and take over once in the recording."
)


def find_control(
    record: Record,
    speed: SensedMotion,
    turn: SensedMotion,
    still: Mask,
    assumed: Profile,
    found: Suggestions,
) -> Series:
    """Returns the speed that the car was told to go, as it reached the car."""
    sensed = {witness.signal.topic for witness in (speed, turn) if witness.signal}
    numbers = [s for s in record.signals("number") if s not in (speed.signal, turn.signal)]
    steers, drives = (
        [signal for signal in record.signals(kind) if signal.topic not in sensed]
        for kind in ("steer", "drive")
    )
    steering = find_steering([*steers, *numbers], speed, turn, ~still, assumed, found)
    steer, person = (steering.reading, steering.person) if steering else (None, None)
    alone = ~near(person.fresh, 0.3) if person else np.ones(len(still), bool)
    numbers = [signal for signal in numbers if not steer or signal is not steer.signal]
    driving = find_driving([*drives, *numbers], speed, alone, steer, found)
    delay_s = 0.0
    if steering and steer:
        report = echoes.first_echo(steer.signal, numbers, alone) if steering.rad else None
        if report:
            sizes = echoes.steering_sizes(steering, found.values["max_steer_rad"])
            echoes.tell_report("sensors.steer", report, steer, sizes, found)
        twins = [signal for signal in steers if signal.topic.type == steer.signal.topic.type]
        if passed := echoes.first_echo(steer.signal, twins, alone):
            why = f"it repeats the commands {passed[1].lag_s:.3f} s later, as a mux's output does"
            found.tell("executed_topic", passed[0].topic.name, why)
            steer = steer.of(passed[0])
            report = report and echoes.first_echo(passed[0], [report[0]], alone)
        rolling = alone & ~still & speed.known & (abs(speed.values) > DRIVING_MPS)
        delay_s = echoes.find_delay(steer, report, speed, turn, rolling, found)
    if not driving:
        return np.zeros(len(still))
    drive = driving.reading
    told_mps = driving.told_mps(drive.signal)
    if drive.unit == "share" and (report := echoes.first_echo(drive.signal, numbers, alone)):
        echoes.tell_report("sensors.motor", report, drive, {"share": drive.scale}, found)
    own = [s for s in drives if person and (s.topic, s.field) == (person.topic, drive.signal.field)]
    if steer and person and own:
        echoes.tell_teleop(person, {"steer": steer, "drive": drive}, found)
        told_mps = np.where(person.fresh, driving.told_mps(own[0]), told_mps)
    else:
        found.unknown["teleop"] = _NO_MUX
    return delayed(told_mps, delay_s)
