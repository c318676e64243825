"""`profile suggest` on mock drives with scrambled names, units, signs, mountings and delays."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test" / "support"))

from rig import PROFILES
from scrambled import loaded, mistakes, scrambled, suggested


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="drives of each car")
    parser.add_argument("--first-seed", type=int, default=100, help="the tests use those below")
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    for base in PROFILES:
        right, owned, silent = 0, Counter[str](), Counter[str]()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            car = scrambled.__wrapped__(base, seed, seconds=arguments.seconds)
            with tempfile.TemporaryDirectory() as folder:
                suggestion = suggested(car.drive.messages, Path(folder))
                wrong = suggestion.missing or mistakes(loaded(suggestion, Path(folder)), car)
            right += not wrong
            for key in wrong:
                (owned if key in suggestion.found.unknown else silent)[key] += 1
        print(f"{base}: {right} of {arguments.seeds} right in every key")
        print(f"  wrong, and marked as a guess or unknown: {dict(owned) or 'none'}")
        print(f"  wrong, and not marked: {dict(silent) or 'none'}", flush=True)


if __name__ == "__main__":
    main()
