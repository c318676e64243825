"""The lens that ``camera.calibration`` chooses: a file's, the camera's own, or none."""

import logging
from functools import cache
from pathlib import Path

from rc_car_rl.car.camera_info import CameraInfo, lens_of
from rc_car_rl.core.config.sections import NO_CALIBRATION, Config
from rc_car_rl.core.config.yaml_file import read_mapping, validate
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.view import Lens

log = logging.getLogger(__name__)


def file_lens(config: Config, *, must_exist: bool = False) -> Lens | None:
    """Return the lens in the config's file, if it names one. A bad file raises ConfigError.

    A missing one is only a warning, unless it ``must_exist``: a run may have left it behind.
    """
    camera = config.car.profile.sensors.camera
    if not camera or config.camera.calibration in (None, NO_CALIBRATION):
        return None
    path = Path(str(config.camera.calibration))
    if not must_exist and _is_missing(path):
        _warn_once_of(path)
        return None
    try:
        return _read(path, camera.topic)
    except ConfigError as error:
        raise ConfigError(
            f"camera.calibration: {error}. Give a ROS camera_info YAML file, or null for the "
            f"camera's own CameraInfo, or {NO_CALIBRATION} to have the lens measured"
        ) from None


def chosen_lens(config: Config, own: Lens | None) -> Lens | None:
    """Return the lens to record, where ``own`` is what the camera says."""
    return None if config.camera.calibration == NO_CALIBRATION else file_lens(config) or own


def _read(path: Path, image_topic: str) -> Lens:
    info = validate(CameraInfo, read_mapping(path), str(path))
    try:
        lens = lens_of(info, image_topic)
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    if not lens:
        raise ConfigError(f"{path}: its focal length is 0, which means that it is not calibrated")
    return lens


def _is_missing(path: Path) -> bool:
    try:
        return not path.exists()
    except OSError:  # On another machine, the path may lead into someone else's home.
        return True


@cache
def _warn_once_of(path: Path) -> None:
    log.warning(
        "camera.calibration: there is no %s on this machine, so the lens is the one that the "
        "bags hold, or else it is measured",
        path,
    )
