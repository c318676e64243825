"""Has Fast DDS deliver to our nodes over UDP alone.

A shared-memory port is locked by its owner and its writers alike. So a frozen sampler could hold up
whoever publishes to it for two seconds, and that is the gate and the car's driver.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A raw frame comes as one burst. Linux grants up to net.core.rmem_max.
RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024
_PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


@contextmanager
def over_udp() -> Iterator[None]:
    """For the node that is created in this block. A user's own DDS profile is left to decide."""
    has_own = any(os.environ.get(name) for name in _PROFILE_VARIABLES)
    ours = () if has_own else _PROFILE_VARIABLES
    os.environ.update(dict.fromkeys(ours, str(Path(__file__).with_name("fastdds.xml"))))
    before = _sockets()
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
    # No profile can set this where discovery is limited to localhost.
    for descriptor in _sockets() - before:
        with socket.socket(fileno=os.dup(descriptor)) as opened:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)


def _sockets() -> set[int]:
    return {int(entry.name) for entry in Path("/proc/self/fd").iterdir() if entry.is_socket()}
