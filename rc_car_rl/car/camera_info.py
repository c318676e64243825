"""A camera's calibration, from a CameraInfo message or a camera_info file, as a ``Lens``."""

import math
import re
from functools import lru_cache
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from rc_car_rl.core.config.fields import AnyCase, Count
from rc_car_rl.core.view import Lens, Values, View

_FISHEYES, _PINHOLES = ("equidistant", "fisheye"), ("plumb_bob", "rational_polynomial")
_RECTIFIED = re.compile(r"(^|[/_])rect(ified)?([/_]|$)")
_ANGLES_RAD = np.concatenate((np.arange(0.01, 0.2, 0.01), np.arange(0.2, 1.5, 0.02)))
_SPOKES_RAD = np.linspace(0, math.tau, 24, endpoint=False)
# Beyond where the checkerboard was held, a polynomial folds back or shoots up. No real lens has
# under this share of its middle's scale, or a scale that grows this much faster than a pinhole's.
_LEAST_SCALE, _MOST_GROWTH_PER_RAD = 0.5, 1.0
_FIT_ROUNDS, _NUDGE = 6, 1e-6
_WORST_FIT_RAD = math.radians(10)

Numbers = Annotated[
    tuple[float, ...], BeforeValidator(lambda v: v.tolist() if isinstance(v, np.ndarray) else v)
]


def _matrix(in_a_file: str, letter: str) -> AliasChoices:
    """Return a matrix's names in a file, in ROS 2's message and in ROS 1's."""
    return AliasChoices(AliasPath(in_a_file, "data"), letter, letter.upper())


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, from_attributes=True)


class Region(_Fields):
    """The part of the calibrated frame that the camera sends. Zeros are all of it."""

    x_offset: Count = 0
    y_offset: Count = 0
    width: Count = 0
    height: Count = 0


class CameraInfo(_Fields):
    """Binning is left out, since it scales the whole frame and a ``Lens`` is in shares of that."""

    width: Count = Field(validation_alias=AliasChoices("image_width", "width"))
    height: Count = Field(validation_alias=AliasChoices("image_height", "height"))
    # ROS Melodic's calibrator wrote the second name.
    distortion_model: Annotated[str, AnyCase] = Field(
        default="", validation_alias=AliasChoices("distortion_model", "camera_model")
    )
    k: Numbers = Field(validation_alias=_matrix("camera_matrix", "k"))
    d: Numbers = Field(validation_alias=_matrix("distortion_coefficients", "d"))
    p: Numbers = Field(default=(), validation_alias=_matrix("projection_matrix", "p"))
    roi: Region = Region()


def lens_in(message: Any, image_topic: str = "") -> Lens | None:
    """Do as ``lens_of`` does, for a CameraInfo message of ROS 1 or ROS 2."""
    try:
        return lens_of(CameraInfo.model_validate(message), image_topic)
    except ValidationError:
        raise ValueError("it holds a number that is not finite") from None


@lru_cache(16)
def lens_of(info: CameraInfo, image_topic: str = "") -> Lens | None:
    """Return the lens that comes closest to a calibration, over the frames on that topic.

    Return None where the camera says that it is not calibrated, and raise ValueError for nonsense.
    """
    if len(info.k) != 9:
        raise ValueError(f"its camera matrix has {len(info.k)} numbers, and not 9")
    if not info.k[0]:
        return None
    with np.errstate(all="ignore"):
        rays, places, areas = sound_rays(info, image_topic)
        if len(rays) >= 3 * len(_SPOKES_RAD):
            lens = _fit(rays, places, areas)
            misses = np.linalg.norm(View(*lens).directions(places) - rays, axis=1)
            covers_middle = (np.ptp(places, axis=0) > 0.4).all()
            if covers_middle and misses.max() < _WORST_FIT_RAD and 0.2 < lens.aspect < 5:
                return lens
    raise ValueError("its numbers describe no real lens")


def sound_rays(info: CameraInfo, image_topic: str = "") -> tuple[Values, Values, Values]:
    """Return rays [n, (ahead, left, up)] that land in the frame, where the distortion is sound.

    With them come their places [n, 2], as a ``View`` has those, and the area that each stands for.
    """
    spokes, angles = np.meshgrid(_SPOKES_RAD, _ANGLES_RAD, indexing="ij")
    right, down = np.sin(angles) * np.cos(spokes), np.sin(angles) * np.sin(spokes)
    matrix, pixels = _project(info, np.stack((right, down, np.cos(angles)), -1), image_topic)
    offsets = (pixels - matrix[:2, 2]) / matrix.diagonal()[:2]
    radii = offsets[..., 0] * np.cos(spokes) + offsets[..., 1] * np.sin(spokes)
    scales = np.gradient(radii, _ANGLES_RAD, axis=1)
    growth = np.gradient(scales, _ANGLES_RAD, axis=1) / scales - 2 * np.tan(angles)
    is_likely = (scales > _LEAST_SCALE) & (growth < _MOST_GROWTH_PER_RAD)
    roi = info.roi
    size = roi.width or info.width, roi.height or info.height
    places = (pixels + 0.5 - (roi.x_offset, roi.y_offset)) / size - 0.5
    is_sound = np.logical_and.accumulate(is_likely, 1) & (abs(places) <= 0.5).all(-1)
    rays = np.stack((np.cos(angles), -right, -down), -1)
    return rays[is_sound], places[is_sound], (radii * np.gradient(radii, axis=1))[is_sound]


def _project(info: CameraInfo, points: Values, image_topic: str) -> tuple[Values, Values]:
    """Return the camera matrix, and the pixels of [..., (right, down, ahead)] by OpenCV."""
    matrix, model, terms = np.reshape(info.k, (3, 3)), info.distortion_model, np.array(info.d)
    if _RECTIFIED.search(image_topic):  # Such frames have no distortion left, and a new matrix.
        model, terms = _PINHOLES[0], np.zeros(0)
        if len(info.p) == 12 and info.p[0]:
            matrix = np.reshape(info.p, (3, 4))[:, :3].copy()
    (focal_x, _, centre_x), (_, focal_y, centre_y), _ = matrix
    if not (min(focal_x, focal_y) > 0 and 0 < centre_x < info.width and 0 < centre_y < info.height):
        raise ValueError(
            "its camera matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1] with a centre inside its "
            f"{info.width} x {info.height} frame"
        )
    project: Any = cv2.fisheye.projectPoints if model in _FISHEYES else cv2.projectPoints
    level = np.zeros(3)
    pixels = project(points.reshape(-1, 1, 3), level, level, matrix, _terms(model, terms))[0]
    return matrix, pixels.reshape(*points.shape[:-1], 2)


def _terms(model: str, terms: Values) -> Values:
    """Return the distortion coefficients, as many as OpenCV takes for that model."""
    if model in _FISHEYES:
        counts: tuple[int, ...] = (4,)
    elif model in _PINHOLES or not (model or (len(terms) == 4 and terms.any())):
        counts = 4, 5, 8, 12, 14  # With no model named, only four might be a fisheye's.
    else:
        raise ValueError(
            f"its distortion_model is {model or 'missing'}, and not {', '.join(_PINHOLES)} or "
            f"{_FISHEYES[0]}"
        )
    most = counts[-1]
    if terms[most:].any() or (terms.any() and min(len(terms), most) not in counts):
        raise ValueError(f"{len(terms)} distortion coefficients don't fit {model or _PINHOLES[0]}")
    return np.concatenate((terms, np.zeros(most)))[:most]


def _fit(rays: Values, places: Values, areas: Values) -> Lens:
    """Return the lens whose directions miss the rays least, by Gauss-Newton from a fisheye."""
    angles_rad = -rays[:, 1:] / np.sinc(np.arccos(rays[:, :1]) / math.pi)
    (focal, right), (tall, down) = (np.polyfit(angles_rad[:, n], places[:, n], 1) for n in (0, 1))
    weights = np.sqrt(abs(areas))[:, None]

    def misses(fields: Values) -> Values:
        return np.asarray(weights * (View(*fields).directions(places) - rays)).ravel()

    fields = np.array((focal, 0.0, tall / focal, right, down))
    for _ in range(_FIT_ROUNDS):
        now = misses(fields)
        slopes = np.array([misses(fields + nudge) - now for nudge in _NUDGE * np.eye(len(fields))])
        fields -= _NUDGE * np.linalg.lstsq(slopes.T, now, rcond=None)[0]
    return Lens(*fields.round(6).tolist())
