"""Where the server listens, and how a person gets there."""

import errno
import fcntl
import ipaddress
import socket
import struct
from contextlib import suppress

import cv2
import numpy as np

from rc_car_rl.core.errors import ConfigError

FIRST_PORT, _PORTS_TRIED = 8770, 20
_SIOCGIFADDR = 0x8915


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket. Port 0 means the first free one from FIRST_PORT."""
    if not 0 <= port < 2**16:
        raise ConfigError(f"the port must be from 0 to 65535, not {port}")
    if not host:  # which would mean every address
        raise ConfigError("the host is empty; give an address, such as 127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for tried in [port] if port else [*range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED), 0]:
        try:
            return socket.create_server((host, tried), family=family)
        except (OSError, TypeError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                break
    where = f"{host}, port {port}" if port else host
    raise ConfigError(f"can't listen on {where}: {reason.partition(' (while')[0]}")


def links(listener: socket.socket, token: str) -> list[str]:
    """Return a link for each address that it listens on, those for other machines first."""
    host, port = listener.getsockname()[:2]
    hosts = [f"[{host}]" if ":" in host else host]
    if host == "::":
        hosts = [socket.gethostname(), "[::1]"]
    elif host == "0.0.0.0":
        hosts = sorted(_own_addresses(), key=lambda own: own.startswith("127.")) or hosts
    return [f"http://{name}:{port}/?token={token}" for name in hosts]


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def qr_code(text: str) -> str:
    """Return a QR code for a terminal with light letters on a dark ground, two rows to a line."""
    light = np.pad(cv2.QRCodeEncoder.create().encode(text) > 0, (1, 2), constant_values=True)
    blocks = np.array(list(" ▄▀█"))[2 * light[:-1:2] + light[1::2]]
    return "\n".join(map("".join, blocks))


def _own_addresses() -> list[str]:
    found = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has none
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))
                found.append(socket.inet_ntoa(answer[20:24]))
    return found
