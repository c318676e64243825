"""What comes after a command: the mux's output, the car's reports, and the delay."""

from rc_car_rl.core.config.profile import UNITS, YAW_RATES
from rc_car_rl.importing.drive import Mask
from rc_car_rl.suggest.commands import Scaling
from rc_car_rl.suggest.motion import DRIVE_MORE, SURE_R, SensedMotion, repeat_fit
from rc_car_rl.suggest.series import Match, is_about, match_eased, peak
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.steer_command import SteerCommand
from rc_car_rl.suggest.suggestions import Suggestions, rounded

Repeat = tuple[Signal, Match]


def first_repeat(command: Signal, signals: list[Signal], where: Mask) -> Repeat | None:
    others = [signal for signal in signals if signal.topic != command.topic]
    repeats = [(signal, fit) for signal in others if (fit := repeat_fit(command, signal, where))]
    return min(repeats, key=lambda pair: pair[1].lag_s, default=None)


def add_report(
    key: str, report: Repeat, command: Scaling, sizes: dict[str, float], found: Suggestions
) -> None:
    """Suggest ``key`` as the car's report of a command. ``sizes`` has a raw 1 in each unit."""
    signal, fit = report
    why = f"it repeats {command.signal} {fit.lag_s:.2f} s later"
    found.add_topic(key, signal.topic, signal.field, why)
    ratios = {unit: size / abs(fit.gain) for unit, size in sizes.items()}
    unit = next((unit for unit, ratio in ratios.items() if is_about(ratio, 1, 1.1)), None)
    offset = fit.gain * (command.offset - fit.offset)
    offset = rounded(offset) if abs(offset) > 0.02 * peak(signal.raw - offset) else 0.0
    scale = 1.0 if unit else rounded(ratios["share"])
    why = f"it is {fit.gain:.3g} times the command"
    Scaling(signal, unit or "share", scale=scale, offset=offset).add_unit(key, found, why)
    command_key = "commands.steer" if key == "sensors.steer" else "commands.drive"
    doubt = "So is the command's." if found.unknown.get(f"{command_key}.sign") else ""
    found.add(f"{key}.sign", fit.sign * command.sign, why, doubt)


def steering_sizes(steering: SteerCommand, lock_rad: float) -> dict[str, float]:
    return {
        unit: abs(steering.rad) / size
        for unit, size in (("share", lock_rad), ("rad", 1.0), ("deg", UNITS["deg"]))
    }


def add_teleop(person: Signal, pair: dict[str, Scaling], found: Suggestions) -> None:
    for part, scaling in pair.items():
        key = f"teleop.{part}"
        why = "while it speaks, the car follows it and not the command"
        found.add_topic(key, person.topic, scaling.signal.field, why)
        scaling.add_unit(key, found, "as the command")
        found.add(f"{key}.sign", scaling.sign, "as the command")


def find_delay(
    command: Scaling,
    report: Repeat | None,
    speed: SensedMotion,
    turn: SensedMotion,
    where: Mask,
    found: Suggestions,
) -> float:
    signal = command.signal
    doubt = ""
    if report:
        # On average, a report waits half of its period to be sent.
        delay_s = max(0.0, report[1].lag_s - report[0].period_s / 2)
        why = f"{report[0]} repeats {signal} that much later"
    else:
        factor = None if command.unit in YAW_RATES else speed.values
        fit = match_eased(signal.held, turn.values, where & turn.known & signal.fresh, factor)
        delay_s = fit.lag_s
        why = f"the car starts to turn that long after {signal} changes"
        if fit.r < SURE_R:
            delay_s, why = 0.0, "the default"
            doubt = f"The turns don't follow a command closely enough. {DRIVE_MORE}"
        elif not turn.signal:
            doubt = "It includes the camera's own delay. Record a gyro or a heading too."
    found.add("command_delay_s", round(delay_s, 2), why, doubt)
    return delay_s
