"""pwm_car's watchdog: a process that is given the neutral pulses, and can write nothing else."""

from contextlib import suppress

from rc_car_rl.car.pca9685 import Pca9685
from rc_car_rl.core.watchdog import take_orders, watch


def main() -> None:
    orders = take_orders()
    chip, neutral = Pca9685(*orders["chip"]), dict(orders["neutral"])

    def stop() -> None:
        # A chip that has lost power is asleep, and stays so.
        with suppress(OSError):
            chip.write(neutral)

    watch(orders["silence_s"], stop, lambda: 1)


if __name__ == "__main__":
    main()
