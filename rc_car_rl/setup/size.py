"""The car's size, from the scale that is printed on its box."""

from rc_car_rl.setup.bench import Owner
from rc_car_rl.setup.progress import PROFILE, Progress

# Each scale has its usual wheelbase, length and width, in metres.
SIZES = {
    "1:8": (0.35, 0.58, 0.34),
    "1:10": (0.33, 0.5, 0.28),
    "1:12": (0.24, 0.42, 0.25),
    "1:16": (0.2, 0.36, 0.22),
    "1:18": (0.17, 0.3, 0.2),
    "1:24": (0.13, 0.22, 0.14),
}
_OF_ONE_BUILD = ("f1tenth", "mushr")
_USUAL = "It is usual for the car's scale. Raise it if the car grazes things."


def find_size(progress: Progress, owner: Owner) -> None:
    values = progress.found.values
    if values.get(f"{PROFILE}base") in _OF_ONE_BUILD:
        return
    scale = owner.ask("scale", "What is the car's scale?", list(SIZES))
    wheelbase_m, length_m, width_m = SIZES[scale]
    why = f"a {scale} car"
    if f"{PROFILE}wheelbase_m" not in values:
        progress.add(f"{PROFILE}wheelbase_m", wheelbase_m, why, _USUAL)
    progress.add("car.length_m", length_m, why, _USUAL)
    progress.add("car.width_m", width_m, why, _USUAL)
