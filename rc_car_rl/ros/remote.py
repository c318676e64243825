"""A running car's services and diagnostics, from another process."""

import time
from contextlib import closing

from rc_car_rl.car import topics
from rc_car_rl.car.diagnostics import status_in, status_name
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.link import DISCOVERY_S, SENSOR, Link

_PATIENCE_S = 2 * DISCOVERY_S
_WHERE = "Is it running, in this namespace and ROS_DOMAIN_ID? Give --config or --set as it got."


def call(config: Config, service: str) -> str:
    """Returns the reply. Raises RcCarError where there is none, or it is a refusal."""
    with closing(Link("remote")) as link:
        link.speak(config.car)
        if not (reply := link.call(service, _PATIENCE_S)):
            raise RcCarError(f"nobody answers {link.name_of(service)}. {_WHERE}")
    success, message = reply
    if not success:
        raise RcCarError(message)
    return message


def gate_status(config: Config) -> dict[str, str]:
    with closing(Link("remote")) as link:
        link.speak(config.car)
        inbox, name = link.inbox(topics.DIAGNOSTICS, SENSOR), status_name(link.namespace)
        give_up_s = time.monotonic() + _PATIENCE_S
        while time.monotonic() < give_up_s:
            link.wait([inbox], 1)
            for data, _ in reversed(inbox.take()):
                if status := status_in(unpack(topics.DIAGNOSTICS, data), link.namespace):
                    return status
    raise RcCarError(f"{name} is not on {topics.DIAGNOSTICS}. {_WHERE}")
