"""Everything that controls the car: its commands, a person's input, and what repeats them."""

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.importing.drive import Mask, Values
from rc_car_rl.suggest import feedback
from rc_car_rl.suggest.drive_command import find_driving
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import delayed, near
from rc_car_rl.suggest.steer_command import find_steering
from rc_car_rl.suggest.suggestions import Suggestions

_NO_MUX = (
    "Nothing overruled the commands. If the car has a mux, see that they name its input for "
    "autonomous driving, not the gamepad's or its output, and take over once in the recording."
)


def find_control(
    bag: GriddedBag,
    speed: SensedMotion,
    turn: SensedMotion,
    still: Mask,
    assumed: Profile,
    found: Suggestions,
) -> Values:
    """Suggest the keys for control, and return the commanded speed as it reached the car."""
    sensed = {motion.signal.topic for motion in (speed, turn) if motion.signal}
    numbers = [s for s in bag.signals("number") if s not in (speed.signal, turn.signal)]
    steers, drives = (
        [signal for signal in bag.signals(kind) if signal.topic not in sensed]
        for kind in ("steer", "drive")
    )
    steering = find_steering([*steers, *numbers], speed, turn, ~still, assumed, found)
    steer, person = (steering.scaling, steering.person) if steering else (None, None)
    no_person = ~near(person.fresh, 0.3) if person else np.ones(len(still), bool)
    numbers = [signal for signal in numbers if not steer or signal is not steer.signal]
    driving = find_driving([*drives, *numbers], speed, no_person, steer, found)
    delay_s = 0.0
    if steering and steer:
        report = feedback.first_repeat(steer.signal, numbers, no_person) if steering.rad else None
        if report:
            sizes = feedback.steering_sizes(steering, found.values["max_steer_rad"])
            feedback.add_report("sensors.steer", report, steer, sizes, found)
        twins = [signal for signal in steers if signal.topic.type == steer.signal.topic.type]
        if executed := feedback.first_repeat(steer.signal, twins, no_person):
            why = f"it repeats the commands {executed[1].lag_s:.3f} s later, as a mux's output does"
            found.add("executed_topic", executed[0].topic.name, why)
            steer = steer.for_signal(executed[0])
            report = report and feedback.first_repeat(executed[0], [report[0]], no_person)
        rolling = no_person & ~still & speed.known & (abs(speed.values) > DRIVING_MPS)
        delay_s = feedback.find_delay(steer, report, speed, turn, rolling, found)
    if not driving:
        return np.zeros(len(still))
    drive = driving.scaling
    commanded_mps = driving.commanded_mps(drive.signal)
    if drive.unit == "share" and (
        report := feedback.first_repeat(drive.signal, numbers, no_person)
    ):
        feedback.add_report("sensors.motor", report, drive, {"share": drive.scale}, found)
    own = [s for s in drives if person and (s.topic, s.field) == (person.topic, drive.signal.field)]
    if steer and person and own:
        feedback.add_teleop(person, {"steer": steer, "drive": drive}, found)
        commanded_mps = np.where(person.fresh, driving.commanded_mps(own[0]), commanded_mps)
    else:
        found.unknown["teleop"] = _NO_MUX
    return delayed(commanded_mps, delay_s)
