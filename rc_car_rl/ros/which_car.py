"""Decides whether a command means a car, or a mock in a ROS domain of its own."""

import logging
import os
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from rc_car_rl.bags.freed import has_summary, summary_of
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.ros.discovery import DOMAIN, enter_mock_domain, named_peers, reach_in
from rc_car_rl.ros.link import DISCOVERY_S, Link
from rc_car_rl.ros.running import GATE, MOCK, Running, running
from rc_car_rl.run.directory import RunDir, bags_in

log = logging.getLogger(__name__)

CARS_RUN, MOCKS_RUN = Path("runs/car"), Path("runs/mock")
_OF_EVERY_NODE = {"/rosout", "/parameter_events"}


def find_car(run: Path | None, domain: int, *, to_stop: bool = False, to_go: bool = False) -> bool:
    """Enter the ROS domain that the command means, and return whether that is a mock's own.

    ``domain`` is the config's for the mock. A run that the user names decides. Otherwise a mock is
    taken only where nothing hints at a car, since its "e-stopped" would pass for the car's.
    """
    if run:
        _follow_gates(nodes := running(run))
        mock = _mock_among(nodes, domain) if nodes or not to_go else _ended_mock(run, domain)
    else:
        if not os.environ.get(DOMAIN):
            _follow_gates(running(CARS_RUN) or running())
        nodes = running() | running(CARS_RUN)
        if to_stop and any(n.own_domain and str(n.domain) == os.environ.get(DOMAIN) for n in nodes):
            mocks = os.environ[DOMAIN]  # this shell was pointed there, to look at its topics
            _follow_gates(nodes)
            if os.environ[DOMAIN] != mocks:
                log.warning(
                    "this goes to the car in ROS domain %s. For the mock, give its --run",
                    os.environ[DOMAIN],
                )
        mock = _mock_among(nodes, domain)
        if mock is not None and ((to_stop and _may_have_a_car()) or _is_anyone_there()):
            mock = None
    if mock is not None:
        log.info("this goes to the mock, in ROS domain %d", mock)
        enter_mock_domain(mock)
    return mock is not None


def make_sure_of(run: Path, namespace: str) -> None:
    """Raise RcCarError where a command for this run would let another run's car go.

    The run may be mistyped, or be that of a mock which is still starting, or has ended.
    """
    give_up_s = time.monotonic() + 2 * DISCOVERY_S
    while not running(run):
        cars = (n for n in running() if n.node == GATE and n.namespace == namespace)
        others = {Path(n.run).resolve() for n in cars if n.run and not n.own_domain}
        others.discard(RunDir(run).path.resolve())
        if RunDir(run).path.is_dir() and not others:
            return
        if time.monotonic() > give_up_s:
            whose = (
                f"the gate in {namespace} drives for {min(others)}" if others else "it is no run"
            )
            raise RcCarError(f"refused: nothing runs in {run}, and {whose}")
        time.sleep(0.1)


def find_mock(run: Path | None, domain: int) -> bool:
    """Enter the domain of this run's mock, or the running one's. Return whether there is one."""
    mocks = running(run or MOCKS_RUN)
    if not (mocks or run):
        mocks = {node for node in running() if node.node == MOCK}
    if (mock := _mock_among(mocks, domain)) is not None:
        enter_mock_domain(mock)
    return mock is not None


def _follow_gates(nodes: Iterable[Running]) -> None:
    domains = {node.domain for node in nodes if node.node == GATE and not node.own_domain}
    if len(domains) == 1:
        os.environ[DOMAIN] = str(domains.pop())


def _mock_among(nodes: Iterable[Running], preferred: int) -> int | None:
    """Return the mock's domain, or None if any node is in the user's or the choice is unclear."""
    domains = {node.domain if node.own_domain else None for node in nodes}
    if None in domains:
        return None
    if len(domains) == 1:
        return domains.pop()
    return preferred if preferred in domains else None


def _ended_mock(run: Path, domain: int) -> int | None:
    """Return the domain of a mock's run that has ended, so that arming it arms no real car."""
    is_rehearsal = any(node.node == MOCK and not node.own_domain for node in running())
    return domain if not is_rehearsal and _is_simulated(RunDir(run)) else None


def _is_simulated(run: RunDir) -> bool:
    """Return whether the run's newest drive was simulated."""
    for bag in filter(has_summary, reversed(bags_in(run.bags))):
        with suppress(BagError):
            return summary_of(bag).simulated
    return False


def _may_have_a_car() -> bool:
    """Return whether there may be a car whose gate is dead or out of reach just now."""
    hears_others = bool(named_peers(os.environ)) or reach_in(os.environ).peers is None
    return hears_others or (CARS_RUN.exists() and not running(CARS_RUN))


def _is_anyone_there() -> bool:
    with closing(Link("remote")) as link:
        give_up_s = time.monotonic() + DISCOVERY_S
        while time.monotonic() < give_up_s:
            if {name for name, _ in link.node.get_topic_names_and_types()} - _OF_EVERY_NODE:
                return True
            link.wait([], 0.01)
    return False
