"""What a policy makes of one picture, with no drive round it."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.core.observation import SPEED, STATE_KEYS
from rc_car_rl.core.view import RANGE_BINS, RANGES_M, Lens, Values, View
from rc_car_rl.driving.open_policy import PolicyFile
from rc_car_rl.importing.pictures import Picture
from rc_car_rl.inference.layers import sigmoid
from rc_car_rl.inference.marked_ranges import horizons_of
from rc_car_rl.inference.network import Model

AHEAD_M = 1.0
# Ranges are this unsure, as a log, through a camera that has been measured and one that has not.
_MEASURED_SPREAD, _GUESSED_SPREAD = 0.25, 0.5
_LOGISTIC_A_SPREAD = 1.7
_WORST_SHARE = 1 / 16  # of the columns, which is about a table's leg at a metre
_FAN_LOCKS = np.linspace(-1, 1, 15)
_CAMERAS_KEPT = 8


class Hazards(NamedTuple):
    risk: float  # of a crash within AHEAD_M, straight ahead
    view: View  # through which the picture was taken to be seen
    # From a model with ranges, [columns, RANGE_BINS]: the chance of something this near or nearer
    blocked: Values | None = None
    # From any other, [places, (ahead_m, left_m, risk)] along a fan of paths from the camera
    fan: Values | None = None


class PictureRisk:
    def __init__(self, policy: PolicyFile, config: Config) -> None:
        """Raise PolicyError where the policy can't rate a picture."""
        self._policy, self._config = policy, config
        self._model_for = lru_cache(_CAMERAS_KEPT)(self._new_model)
        self._usual = self._new_model(None)
        self._fits_any_car = getattr(policy.info(), "fits_any_car", False)
        self.observation = self._usual.info.observation

    def of(self, picture: Picture) -> Hazards:
        """A start policy also looks at the mirror image, as a car averages its frames on a map."""
        if not self._fits_any_car:
            return self._of_frame(self._usual, picture.frame)
        lens = picture.lens or self._guessed_lens(picture)
        own = self._of_frame(self._model_for(lens), picture.frame)
        mirror = self._model_for(lens._replace(centre_right=-lens.centre_right))
        other = self._of_frame(mirror, picture.frame[:, ::-1])
        assert own.blocked is not None and other.blocked is not None
        view = own.view.with_horizon((own.view.horizon + other.view.horizon) / 2)
        return Hazards((own.risk + other.risk) / 2, view, (own.blocked + other.blocked[::-1]) / 2)

    def _of_frame(self, model: Model, frame: Values) -> Hazards:
        info = model.info
        state = np.zeros((1, len(STATE_KEYS)), np.float32)
        state[0, SPEED] = speed_mps = info.action.max_speed_mps
        frames = np.broadcast_to(frame, (1, info.model.frames, *frame.shape))
        seen = model.see({"image": frames, "state": state})
        if model.view and seen.ranges is not None:
            view = model.view
            if seen.sightings is not None and not model.is_measured:
                view = view.with_horizon(float(horizons_of(seen.sightings[0])))
            risk = self._by_ranges(seen.ranges[0], view, model.is_measured)
            return Hazards(risk, view, seen.ranges[0, :, :RANGE_BINS].cumsum(1))
        horizon = info.model.horizon
        if model.takes_any_horizon:
            horizon = max(horizon, math.ceil(AHEAD_M / (speed_mps * info.step_s)))
        tried = np.full((1, len(_FAN_LOCKS), horizon, 2), speed_mps, np.float32)
        tried[..., 0] = _FAN_LOCKS[:, None] * info.action.max_steer_rad
        outlook = seen.foresee(tried)
        paths_m, risks = outlook.paths_m[0], outlook.cues["collision"][0]
        straight = len(_FAN_LOCKS) // 2
        risk = float(np.interp(AHEAD_M, (0, *paths_m[straight, :, 0]), (0, *risks[straight])))
        fan = np.dstack((paths_m, risks)).reshape(-1, 3)
        return Hazards(risk, View.of_width(info.model.view_deg), fan=fan)

    def _new_model(self, lens: Lens | None) -> Model:
        model = self._policy.predictor(self._config, lens)
        with self._policy.named():
            if not isinstance(model, Model):
                raise PolicyError("it is a student from `imitate`, which predicts nothing")
            if not model.info.observation.has_camera:
                raise PolicyError("it drives by a lidar, and can't see a picture")
        return model

    def _guessed_lens(self, picture: Picture) -> Lens:
        """Return the usual lens, in the picture's shape. Its longer side has the usual width."""
        height, width, _ = picture.shown.shape
        aspect = min(max(round(width / height, 2), 0.4), 2.5)
        usual = self._usual.view
        assert usual
        return Lens(usual.focal / min(aspect, 1), usual.bend, aspect, 0.0, 0.0)

    def _by_ranges(self, ranges: Values, view: View, is_measured: bool) -> float:
        """Return the chance of a thing in the car's way, by the columns where it is greatest."""
        bearings_rad = view.bearings_rad(len(ranges))[:, None]
        ahead_m, aside_m = RANGES_M * np.cos(bearings_rad), RANGES_M * abs(np.sin(bearings_rad))
        # A thing is in the way if it is truly no further off than so many times its range.
        slack = np.minimum(AHEAD_M / ahead_m, self._config.car.width_m / 2 / (aside_m + 1e-9))
        spread = _MEASURED_SPREAD if is_measured else _GUESSED_SPREAD
        in_the_way = sigmoid(_LOGISTIC_A_SPREAD * np.log(slack) / spread)
        by_column = np.sort((ranges[:, :RANGE_BINS] * in_the_way).sum(1))
        return min(float(by_column[-math.ceil(_WORST_SHARE * len(ranges)) :].mean()), 1.0)
