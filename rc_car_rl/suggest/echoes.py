"""What comes after a command: the mux's output, the car's reports, and the delay."""

from rc_car_rl.core.config.profile import UNITS, YAW_RATES
from rc_car_rl.suggest.commands import Scaling
from rc_car_rl.suggest.findings import Suggestions, rounded
from rc_car_rl.suggest.motion import DRIVE_MORE, SURE_R, SensedMotion, echo
from rc_car_rl.suggest.series import Mask, Match, is_about, peak, settle
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.steering import Steering

Echo = tuple[Signal, Match]


def first_echo(command: Signal, signals: list[Signal], where: Mask) -> Echo | None:
    others = [signal for signal in signals if signal.topic != command.topic]
    echoes = [(signal, fit) for signal in others if (fit := echo(command, signal, where))]
    return min(echoes, key=lambda pair: pair[1].lag_s, default=None)


def tell_report(
    key: str, report: Echo, command: Scaling, sizes: dict[str, float], found: Suggestions
) -> None:
    """``sizes`` has, for each unit that a report may have, how many of it a raw command of 1 is."""
    signal, fit = report
    why = f"it repeats {command.signal} {fit.lag_s:.2f} s later"
    found.name(key, signal.topic, signal.field, why)
    ratios = {unit: size / abs(fit.gain) for unit, size in sizes.items()}
    unit = next((unit for unit, ratio in ratios.items() if is_about(ratio, 1, 1.1)), None)
    offset = fit.gain * (command.offset - fit.offset)
    offset = rounded(offset) if abs(offset) > 0.02 * peak(signal.raw - offset) else 0.0
    scale = 1.0 if unit else rounded(ratios["share"])
    why = f"it is {fit.gain:.3g} times the command"
    Scaling(signal, unit or "share", scale=scale, offset=offset).tell(key, found, why)
    doubt = found.unknown.get(f"commands.{'steer' if key.endswith('steer') else 'drive'}.sign")
    found.tell(f"{key}.sign", fit.sign * command.sign, why, "So is the command's." * bool(doubt))


def steering_sizes(steering: Steering, lock_rad: float) -> dict[str, float]:
    return {
        unit: abs(steering.rad) / size
        for unit, size in (("share", lock_rad), ("rad", 1.0), ("deg", UNITS["deg"]))
    }


def tell_teleop(person: Signal, pair: dict[str, Scaling], found: Suggestions) -> None:
    for part, reading in pair.items():
        key, why = f"teleop.{part}", "while it speaks, the car follows it and not the command"
        found.name(key, person.topic, reading.signal.field, why)
        reading.tell(key, found, "as the command")
        found.tell(f"{key}.sign", reading.sign, "as the command")


def find_delay(
    command: Scaling,
    report: Echo | None,
    speed: SensedMotion,
    turn: SensedMotion,
    where: Mask,
    found: Suggestions,
) -> float:
    signal, doubt = command.signal, ""
    if report:
        # On average, a report waits half of its period to be sent.
        delay_s = max(0.0, report[1].lag_s - report[0].period_s / 2)
        why = f"{report[0]} repeats {signal} that much later"
    else:
        times = None if command.unit in YAW_RATES else speed.values
        fit = settle(signal.held, turn.values, where & turn.known & signal.fresh, times)
        delay_s, why = fit.lag_s, f"the car starts to turn that long after {signal} changes"
        if fit.r < SURE_R:
            delay_s, why = 0.0, "the default"
            doubt = f"The turns don't follow a command closely enough. {DRIVE_MORE}"
        elif not turn.signal:
            doubt = "It includes the camera's own delay. Record a gyro or a heading too."
    found.tell("command_delay_s", round(delay_s, 2), why, doubt)
    return delay_s
