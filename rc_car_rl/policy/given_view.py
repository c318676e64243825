"""What the config says of the camera's view: what is known, and where the search starts."""

import math
from collections.abc import Mapping
from itertools import product

from rc_car_rl.car.lens_file import file_lens
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.sections import NO_CALIBRATION, CameraConfig, Config
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import Lens, View


def usual_views(config: Config) -> list[View]:
    """Return a usual camera, or the config's guess at it, each way round that it may be."""
    usual = View.of_width(config.model.view_deg, 0.6, aspect=1.65, tilt_rad=0.12, delay_s=0.07)
    return [usual._replace(**_given(config.camera), **way) for way in ways_round(config.camera)]


def first_calibration(config: Config, lens: Lens | None) -> Calibration:
    """Return the best guess at a car that has not driven. ``lens`` is what its camera says."""
    lens = None if config.camera.calibration == NO_CALIBRATION else file_lens(config) or lens
    view = with_known(usual_views(config)[0], known_fields(config, lens))
    return Calibration(view, Steering(1 / config.wheelbase_m, config.model.delay_s))


def known_fields(config: Config, lens: Lens | None) -> dict[str, float]:
    """Return the view's numbers that need no measuring, for ``with_known``."""
    return (_given(config.camera) if config.camera.exact else {}) | (lens._asdict() if lens else {})


def with_known(view: View, known: Mapping[str, float]) -> View:
    """Return the view with those fields. A known centre is a place in the frame as it comes."""
    view = view._replace(**known)
    if "centre_right" not in known:
        return view
    right, down = view.right_sign * view.centre_right, view.down_sign * view.centre_down
    return view._replace(centre_right=right, centre_down=down)


def ways_round(camera: CameraConfig) -> list[dict[str, float]]:
    """Return the signs of each way round that the owner's word leaves open, the plainest first.

    A plain floor looks much like a ceiling, so a picture is taken to be both upside down and
    mirrored only where the owner has said one of the two.
    """
    ways = list(product(_either(camera.upside_down), _either(camera.mirrored)))
    return [_signs(*way) for way in ways[:3]]


def signs_of(view: View) -> dict[str, float]:
    return {"right_sign": view.right_sign, "down_sign": view.down_sign}


def _either(told: bool | None) -> tuple[bool, ...]:
    return (False, True) if told is None else (told,)


def _signs(upside_down: bool, mirrored: bool) -> dict[str, float]:
    """An upside-down camera is turned half round, which swaps left and right too."""
    return {
        "right_sign": -1.0 if upside_down != mirrored else 1.0,
        "down_sign": -1.0 if upside_down else 1.0,
    }


def _given(camera: CameraConfig) -> dict[str, float]:
    tilt_rad = None if camera.tilt_deg is None else math.radians(camera.tilt_deg)
    given = {"tilt_rad": tilt_rad, "height_m": camera.height_m, "delay_s": camera.delay_s}
    return {name: value for name, value in given.items() if value is not None}
