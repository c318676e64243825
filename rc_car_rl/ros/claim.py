"""Makes sure that a car has one gate and one driver on this computer."""

import hashlib
import socket
import time

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.link import Link

# The role's last holder may still be exiting.
_PATIENCE_S = 2.0


def claim(link: Link, role: str, refusal: str) -> socket.socket:
    """Return what holds the role until it is closed, or until this process dies.

    The ROS graph can't tell, since it takes seconds to find a node and keeps a killed one for 20.
    """
    car = f"{link.domain}{link.namespace.rstrip('/')}"
    return claim_name(f"{role}/{hashlib.sha256(car.encode()).hexdigest()}", refusal)


def claim_name(name: str, refusal: str) -> socket.socket:
    """Do as ``claim`` does, for something that this computer has one of in any domain."""
    holder = socket.socket(socket.AF_UNIX)
    give_up_s = time.monotonic() + _PATIENCE_S
    while True:
        try:
            holder.bind(f"\0rc_car_rl/{name}")
        except OSError:
            if time.monotonic() > give_up_s:
                holder.close()
                raise RcCarError(refusal) from None
            time.sleep(0.1)
        else:
            return holder
