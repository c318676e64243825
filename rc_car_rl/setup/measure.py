"""From the bag of the moves on the floor to the car's keys."""

from pathlib import Path

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.progress import no_progress
from rc_car_rl.setup import sensors
from rc_car_rl.setup.bench import NO, UNSURE, YES, Owner
from rc_car_rl.setup.by_picture import motion_by_picture
from rc_car_rl.setup.camera import find_camera
from rc_car_rl.setup.cautious import cautious_config
from rc_car_rl.setup.drive import odometry_speed, sensed_turn, told_in
from rc_car_rl.setup.motor import find_motor
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.setup.signs import DRIVE, STEER, settle_sign
from rc_car_rl.setup.steering import find_delay, find_steering
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.profile import find_all, gridded
from rc_car_rl.suggest.suggestions import Suggestions

_QUESTIONS = {
    DRIVE: ("went backward", "Did the car set off forward, nose first, in each move?"),
    STEER: ("turned the wrong way", "Did its first curve go to its own left, seen from behind?"),
}
_UNSEEN = "Neither you nor the car's sensors were sure of it. Watch the first rollout closely."
_NO_TURN = "No sensor showed the car turning. The trainer measures it as the car drives."


def measure(file: Path, config: Config, progress: Progress, owner: Owner) -> bool:
    """Return False where a command has turned out wrong, so that the moves must be made again.

    ``config`` is the one that the car drove by.
    """
    suggested = Suggestions()
    with gridded(file, config, suggested) as bag:
        flow = find_all(bag, config, suggested, no_progress)
        if _correct_commands(suggested, config, progress, owner):
            return False
        # Steering that was the wrong way round has only made each move's mirror image.
        _measure(bag, cautious_config(progress, on_blocks=False), flow.floor, progress)
    return True


def _correct_commands(
    suggested: Suggestions, config: Config, progress: Progress, owner: Owner
) -> bool:
    """Hold the commands against what `profile suggest` finds. Return whether to drive again."""
    commands = config.car.profile.commands
    for key, channel in ((DRIVE, commands.drive), (STEER, commands.steer)):
        is_same = str(suggested.values.get(f"{key}.topic")).endswith(channel.topic)
        is_sure = is_same and f"{key}.sign" not in suggested.unknown
        differs = is_same and suggested.values[f"{key}.sign"] != channel.sign
        unit = suggested.values.get(f"{key}.unit")
        if is_same and (channel.unit, unit) == ("rad/s", "rad") and "Twist" in channel.type:
            why = "it turns the other way in reverse, as an angle does"
            progress.add(f"{PROFILE}{key}.unit", unit, why)
            return True
        if is_sure and not differs:
            settle_sign(progress, key, turn=False, why=suggested.evidence[f"{key}.sign"])
        elif differs or key not in progress.seen:
            seems, question = _QUESTIONS[key]
            question = f"By its sensors, the car {seems}. {question}" if differs else question
            said = owner.ask("went", question, (YES, NO, UNSURE))
            is_wrong = said == NO or (said == UNSURE and differs)
            why = "as you saw on the floor" if said != UNSURE else "by the car's sensors"
            doubt = _UNSEEN if said == UNSURE and not is_sure else ""
            settle_sign(progress, key, turn=is_wrong, why=why, doubt=doubt)
            if is_wrong and key == DRIVE:
                progress.levels = progress.levels[::-1] if all(progress.levels) else progress.levels
                return True
    return False


def _measure(bag: GriddedBag, config: Config, floor: int, progress: Progress) -> None:
    told = told_in(bag, config)
    odometry = odometry_speed(bag, told, config)
    if odometry:
        speed = sensors.settle_speed(bag, odometry, told, config, progress)
        turn = sensed_turn(bag, speed, told, config)
    else:
        speed, turn = motion_by_picture(bag, told, config, progress)
        turn = sensed_turn(bag, speed, told, config) or turn
    sensors.settle_reports(bag, told, config, progress)
    delay_s = config.car.profile.command_delay_s
    if turn:
        delay_s = find_delay(told, speed, turn, progress)
        find_steering(told, speed, turn, delay_s, config, progress)
        sensors.settle_heading(bag, speed, turn, config, progress)
        sensors.settle_lidar(bag, speed, turn, progress)
        if odometry and config.car.profile.sensors.camera:
            find_camera(bag, told, speed, turn, floor, progress)
    else:
        keys = ("trim_rad", "max_steer_rad", "wheelbase_m", "command_delay_s")
        progress.found.unknown |= {PROFILE + key: _NO_TURN for key in keys}
    find_motor(told, speed, delay_s, progress)
