"""What a car with a lidar plans with until it has a policy."""

from functools import partial

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import SPEED, STEER, Inputs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import Values, View
from rc_car_rl.policy.file_info import untrained_info
from rc_car_rl.policy.predictor import Seen
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook


class Bicycle:
    """A ``Predictor`` of the config's wheelbase and delay, which leaves hazards to the map."""

    takes_any_horizon = True
    view: View | None = None

    def __init__(self, config: Config) -> None:
        self.steering = Steering(1 / config.wheelbase_m, config.model.delay_s)
        self._step_s = config.step_s
        model = config.model.model_copy(update={"cues": {}})
        self.info = untrained_info(config.model_copy(update={"model": model}))

    def see(self, inputs: Inputs, dropout_samples: int = 0, seed: int = 0) -> Seen:
        return Seen(partial(self._foresee, inputs["state"][:, [STEER, SPEED]]), None)

    def _foresee(self, now: Values, tried: Sequences) -> Outlook:
        first = np.broadcast_to(now[:, None, None], tried[:, :, :1].shape)
        before = np.concatenate((first, tried[:, :, :-1]), 2)
        late = min(self.steering.delay_s / self._step_s, 1.0)
        steers_rad, speeds_mps = np.moveaxis(tried + late * (before - tried), -1, 0)
        metres = speeds_mps * self._step_s
        turns_rad = metres * self.steering.curvature(steers_rad)
        headings_rad = turns_rad.cumsum(-1)
        midway_rad = headings_rad - turns_rad / 2
        steps_m = metres[..., None] * np.stack((np.cos(midway_rad), np.sin(midway_rad)), -1)
        never = np.zeros_like(metres)
        cues = {"collision": never, "takeover": never, "speed": speeds_mps, "heading": headings_rad}
        return Outlook(never[None, ..., 0], cues, steps_m.cumsum(-2))
