"""The size of the car's install in a fresh environment, and whether Arm has wheels for all of it.

This needs a package index. The peer is the environment that runs this.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from machine import verdict

ROOT = Path(__file__).parents[1]
REQUIREMENTS = ["--requirement", str(ROOT / "requirements-car.txt")]
# Ubuntu 22.04, the oldest system for ROS 2 Humble, has glibc 2.35.
ARM = ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 36))]


def size_mb(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sB1", folder]).split()[0]) / 1e6


def pip(python: str | Path, *arguments: str | Path) -> None:
    quietly = "--quiet", "--disable-pip-version-check"
    subprocess.run([python, "-m", "pip", *quietly, *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arm", nargs="*", default=["python3.10", "python3.12"], metavar="PYTHON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        car = Path(scratch, "car")
        subprocess.run([sys.executable, "-m", "venv", car], check=True)
        pip(car / "bin" / "python", "install", *REQUIREMENTS)
        car_mb = size_mb(car) + size_mb(ROOT / "rc_car_rl")
        print(f"the car's environment, with this package: {car_mb:.0f} MB  {verdict(car_mb < 500)}")
        print(f"this environment, with everything: {size_mb(Path(sys.prefix)):.0f} MB")
        # Each Python resolves for itself, since pip reads a requirement's conditions as it runs.
        for number, python in enumerate(arguments.arm):
            target = Path(scratch, f"arm{number}")
            platforms = [word for name in ARM for word in ("--platform", name)]
            pip(
                python,
                "install",
                "--only-binary=:all:",
                "--target",
                target,
                *platforms,
                *REQUIREMENTS,
            )
            found = [info.stem for info in sorted(target.glob("*.dist-info"))]
            numpy = next(name for name in found if name.startswith("numpy-"))
            print(
                f"{python} on aarch64: {len(found)} wheels, {size_mb(target):.0f} MB, with {numpy}"
            )


if __name__ == "__main__":
    main()
