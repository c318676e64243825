"""Bags of an F1TENTH whose odometry is not mirrored: its simulator's, or a mended driver's."""

from dataclasses import replace

import numpy as np

from rc_car_rl.core.config.earlier_profiles import VALUES
from rc_car_rl.core.config.profile_file import load_profile, shipped
from rc_car_rl.importing.binding import Binding
from rc_car_rl.importing.drive import ReadOptions, Series

_NAME = "f1tenth"


def is_unmirrored(car: Binding, commanded: Series, measured: Series | None) -> bool:
    """Return whether the shipped profile's sign for the speed is not borne out."""
    if car.profile != shipped(_NAME) or not measured:
        return False
    return bool(np.nansum(commanded.at(measured.times_ns) * measured.values) <= 0)


def unmirrored(car: Binding, options: ReadOptions) -> tuple[Binding, ReadOptions]:
    """Return the car, and how to read it, with its speed and heading as its odometry has them."""
    profile = load_profile({"base": _NAME, **VALUES[_NAME]})
    track, streams = car.parts["sensors.speed"][1], profile.streams()
    parts = {key: (streams[key], track) for key in ("sensors.speed", "sensors.heading")}
    config = options.config
    if config.car.profile == car.profile:  # The run's own steering lock still holds.
        own = config.car.model_copy(update={"profile": profile})
        options = replace(options, config=config.model_copy(update={"car": own}))
    return replace(car, profile=profile, parts=car.parts | parts), options
