"""Opens the car on ROS for a command that takes the sampler's place."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rc_car_rl.core.config.sections import Config
from rc_car_rl.ros.link import Link
from rc_car_rl.ros.ros_car import RosCar


@contextmanager
def borrowed_car(config: Config, stop: threading.Event) -> Iterator[RosCar]:
    with (
        closing(Link("sampler", stop=stop)) as link,
        closing(RosCar(config, _link=link)) as car,
    ):
        yield car
