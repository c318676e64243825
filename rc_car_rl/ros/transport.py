"""Sets up the sockets by which DDS delivers to our nodes.

They receive over UDP alone. A shared-memory port is locked by its owner and its writers alike, so a
frozen sampler could hold up whoever publishes to it for two seconds, and that is the gate and the
car's driver.
"""

import ctypes
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Address
from pathlib import Path

from rc_car_rl.ros.discovery import reach_in

# A raw frame comes as one burst. Linux grants up to net.core.rmem_max.
RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024
_PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"

# These are from linux/filter.h: three instructions of a socket filter, and what they can load.
_SO_ATTACH_FILTER = 26
_LOAD, _SKIP_UNLESS, _KEEP_BYTES = 0x20, 0x15, 0x06
_DEVICE_TYPE, _PACKET_TYPE, _SOURCE_ADDRESS = -0x1000 + 28, -0x1000 + 4, -0x100000 + 12
_LOOPBACK_DEVICE, _OWN_MULTICAST = 772, 5


@contextmanager
def own_transport() -> Iterator[None]:
    """Call ``rclpy.init`` and create the node in this block. A user's DDS profile replaces ours."""
    reach = reach_in(os.environ)
    variables = dict(reach.variables)
    if not any(os.environ.get(name) for name in _PROFILE_VARIABLES):
        variables |= dict.fromkeys(_PROFILE_VARIABLES, str(Path(__file__).with_name("fastdds.xml")))
    before = _sockets()
    with _environment_with(variables):
        yield
    # No profile can set the buffer or the filter where discovery is limited to localhost.
    for descriptor in _sockets() - before:
        with socket.socket(fileno=os.dup(descriptor)) as opened:
            if opened.proto == socket.IPPROTO_UDP:
                opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
                if reach.peers is not None:
                    hear_only(opened, reach.peers)


def hear_only(receiver: socket.socket, peers: Sequence[str]) -> None:
    """Have Linux drop each packet that comes from neither this computer nor one of the peers.

    ROS's range decides only whom a node looks for. It still answers any computer that looks for it.
    """
    wanted = [(_DEVICE_TYPE, _LOOPBACK_DEVICE), (_PACKET_TYPE, _OWN_MULTICAST)]
    wanted += [(_SOURCE_ADDRESS, int(IPv4Address(peer))) for peer in peers]
    program = []
    for field, value in wanted:
        program += [(_LOAD, 0, field), (_SKIP_UNLESS, 1, value), (_KEEP_BYTES, 0, -1)]
    program.append((_KEEP_BYTES, 0, 0))
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", kind, 0, skip, k % 2**32) for kind, skip, k in program)
    )
    pointer = struct.pack("HP", len(program), ctypes.addressof(code))
    receiver.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, pointer)


@contextmanager
def _environment_with(variables: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - earlier.keys():
            del os.environ[name]
        os.environ.update(earlier)


def _sockets() -> set[int]:
    return {int(entry.name) for entry in Path("/proc/self/fd").iterdir() if entry.is_socket()}
