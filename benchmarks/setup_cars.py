"""`setup` on MuJoCo cars with scrambled signs, trim, ESC, delay, camera and gamepad.

A played owner answers truly. The time is the car's, the computer's, and a fixed time for each of
the owner's answers and each start of the gate. Beside it, the car drives by the shipped profile.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test" / "support"))

from garage import Garage, drives_as_told, scrambled_car, wrong_keys

from machine import describe
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.config.profile_file import SHIPPED
from rc_car_rl.setup.progress import Progress


def set_up(base: str, seed: int, folder: Path, tally: Counter[str], *, verbose: bool) -> float:
    """Return the seconds that it took."""
    car = scrambled_car(base, seed)
    garage, progress, start_s = Garage(car, car_name=base), Progress(), time.process_time()
    try:
        garage.set_up(folder / "my_car.yaml", progress)
    except RcCarError as error:
        print(f"  seed {seed} was refused: {error}")
        return garage.seconds
    seconds = garage.seconds + time.process_time() - start_s - garage.simulating_s
    config = load_config(folder / "my_car.yaml")
    tally["touched"] += bool(garage.touches)
    tally["moved unasked"] += garage.moved_unasked
    tally["drive"] += (drives := drives_as_told(garage, config))
    shipped = load_config(None, [f"car.profile={base}", "car.speed_mps=0.6"])
    tally["drive by the shipped profile"] += drives_as_told(garage, shipped)
    if verbose:
        print(
            f"  seed {seed}: {seconds:.0f} s, up to {garage.fastest_mps:.2f} m/s, drives: {drives}"
        )
    for key, (found, true) in wrong_keys(config, car).items():
        is_marked = any(f"{key}.".startswith(f"{open}.") for open in progress.found.unknown)
        tally["wrong and marked" if is_marked else "wrong and NOT marked"] += 1
        if verbose or not is_marked:
            print(
                f"  seed {seed}: {key} is {found}, not {true}{'' if is_marked else ', NOT marked'}"
            )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cars", nargs="+", choices=SHIPPED, default=SHIPPED)
    parser.add_argument("--seeds", type=int, default=10, help="cars of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each car, and each guess")
    arguments = parser.parse_args()
    print(describe())
    for base in arguments.cars:
        tally, times_s = Counter[str](), []
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["ROS_HOME"] = folder  # for the gamepad's confirmation
                times_s.append(set_up(base, seed, Path(folder), tally, verbose=arguments.verbose))
        counts = ", ".join(f"{count} {what}" for what, count in sorted(tally.items()))
        print(
            f"{base}, of {arguments.seeds}: {counts}; the longest took {max(times_s):.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
