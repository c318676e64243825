"""``RcCarSim-v0``: the environment over the simulator."""

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.scan_picture import scan_picture
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.sim.gated_car import GatedCar
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.sim.sim_car import SimCar
from rc_car_rl.sim.simulator import Simulator

VIEW_SHAPE = 270, 480, 3


class SimEnv(CarEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        config: Config | None = None,
        render_mode: str | None = None,
        *,
        simulator: Simulator | None = None,
        frames: MockFrames | None = None,
    ) -> None:
        config = config or Config()
        # A car with no odometry must not learn from the simulator's true speed and touches.
        car = (SimCar if config.car.profile.sensors.speed else GatedCar)(config, simulator, frames)
        super().__init__(car, _sized_as(car.simulator, config))
        self.body = car.body
        self.simulator = car.simulator
        self.touches = car.touches
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / config.step_s}

    def render(self) -> NDArray[np.uint8] | None:
        return self.picture(*VIEW_SHAPE[:2]) if self.render_mode else None

    def picture(self, height: int, width: int) -> NDArray[np.uint8]:
        """Return the camera's view in RGB, or the newest scan from above where there is none."""
        if self.config.observation.has_camera:
            return self.body.view((height, width, 3))
        return scan_picture(self.reading.inputs["scan"], height, width)


def _sized_as(simulator: Simulator, config: Config) -> Config:
    """Return the config with a body that is at least as large as the simulator says its car is."""
    car = config.car
    sizes = {
        key: getattr(simulator, key)
        for key in ("length_m", "width_m")
        if getattr(simulator, key, 0.0) > getattr(car, key)
    }
    return config.model_copy(update={"car": car.model_copy(update=sizes)}) if sizes else config
