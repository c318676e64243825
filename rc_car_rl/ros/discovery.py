"""Which computers and which ROS domain a node listens to. Importing this needs no ROS."""

import logging
import os
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

log = logging.getLogger(__name__)

RANGE, PEERS, DOMAIN = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS", "ROS_DOMAIN_ID"

# This is the mock's environment, which mock.launch.xml repeats.
SET_ENVIRONMENT = {
    RANGE: "LOCALHOST",
    # Without this, Fast DDS loads a profile, and with it any peers, from the working directory.
    "SKIP_DEFAULT_XML_FILE": "1",
}
# Humble ignores the range, and later releases warn of this variable.
HUMBLE_ENVIRONMENT = {"ROS_LOCALHOST_ONLY": "1"}
# Each of these can reach other machines in spite of the range above.
UNSET_ENVIRONMENT = (
    PEERS,
    "ROS_DISCOVERY_SERVER",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "ROS2_EASY_MODE",
    "CYCLONEDDS_URI",
)
_LOOKUP_S = 2.0


class Reach(NamedTuple):
    variables: dict[str, str]  # to set while the node is created
    peers: list[str] | None  # the other computers' IPv4 addresses, or None for any computer


def reach_in(environment: Mapping[str, str]) -> Reach:
    """Return this computer and the named peers, unless the user has set up other discovery.

    A range of SUBNET is nobody's choice: sourcing ROS exports it. It is the transport's packet
    filter that keeps the rest out, so that holds where the range is ignored, as on Humble.
    """
    chosen = environment.get(RANGE)
    has_server = environment.get("ROS_DISCOVERY_SERVER") or environment.get("ROS2_EASY_MODE")
    if chosen == "SYSTEM_DEFAULT" or has_server:
        return Reach({}, None)
    peers = _addresses_of(named_peers(environment))
    variables = {PEERS: ";".join(peers)}
    # Cyclone refuses a second range in one process, such as that of a user's node beside a RosCar.
    if chosen != "OFF" and environment.get("RMW_IMPLEMENTATION") != "rmw_cyclonedds_cpp":
        variables[RANGE] = "LOCALHOST"
    return Reach(variables, peers)


def confine_to_localhost() -> None:
    """Keep this process and its children from every other computer, whatever the user named."""
    os.environ.update(SET_ENVIRONMENT)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ.update(HUMBLE_ENVIRONMENT)
    for name in UNSET_ENVIRONMENT:
        os.environ.pop(name, None)


def enter_mock_domain(domain: int) -> None:
    """Put the nodes that this process and its children create from now on in that domain."""
    confine_to_localhost()
    os.environ[DOMAIN] = str(domain)


def named_peers(environment: Mapping[str, str]) -> list[str]:
    return [name.strip() for name in environment.get(PEERS, "").split(";") if name.strip()]


def _addresses_of(peers: list[str]) -> list[str]:
    """Return the addresses of the peers that are found in time.

    ROS would not start with a laptop that is away, and that must not keep a car from a stop.
    """
    found: dict[str, list[str]] = {}

    def look_up(peer: str) -> None:
        with suppress(OSError, UnicodeError):
            answers = socket.getaddrinfo(peer, None, socket.AF_INET, socket.SOCK_DGRAM)
            found[peer] = [str(address[0]) for *_, address in answers]

    threads = [threading.Thread(target=look_up, args=(peer,), daemon=True) for peer in peers]
    give_up_s = time.monotonic() + _LOOKUP_S
    for thread in threads:
        thread.start()
    for peer, thread in zip(peers, threads, strict=True):
        thread.join(max(0.0, give_up_s - time.monotonic()))
        if peer not in found:
            log.warning("going on without %r of %s, whose IPv4 address was not found", peer, PEERS)
    return [address for peer in peers for address in found.get(peer, [])]
