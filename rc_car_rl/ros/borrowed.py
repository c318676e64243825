"""The car on ROS, for a command that takes the sampler's place."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rc_car_rl.car import topics
from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.link import DISCOVERY_S, Link
from rc_car_rl.ros.ros_car import RosCar


@contextmanager
def borrowed_car(config: Config, stop: threading.Event) -> Iterator[RosCar]:
    with closing(Link("sampler", stop=stop)) as link:
        link.speak(config.car)
        _refuse_another_driver(link)
        with closing(RosCar(config, _link=link)) as car:
            yield car


def _refuse_another_driver(link: Link) -> None:
    end_s = time.monotonic() + DISCOVERY_S
    while time.monotonic() < end_s and not link.stop.is_set():
        if link.publishers_of(topics.GATE_REQUEST):
            raise RcCarError(
                f"another node drives this car, on {link.name_of(topics.GATE_REQUEST)}. Stop the "
                "sampler, and start the gate alone: car.launch.xml sampler:=false"
            )
        link.wait([], 1)
