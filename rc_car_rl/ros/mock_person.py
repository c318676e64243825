"""The person whom a real car would need, as the mock plays them."""

import logging
import math
import time

from std_srvs.srv import Trigger

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.diagnostics import status_in
from rc_car_rl.car.messages import unpack
from rc_car_rl.ros.link import LATCHED, SENSOR, Link
from rc_car_rl.sim.mock import Mock

log = logging.getLogger(__name__)

_REPLY_S = 1.0
_HARMLESS = {reasons.DISARMED, *reasons.OF_A_REQUEST}


class MockPerson:
    """Puts a wedged car back. With ``arms``, also arms a gate that a past fault has disarmed."""

    def __init__(self, link: Link, mock: Mock, *, arms: bool) -> None:
        self._link, self._mock = link, mock
        self._requests = link.inbox(topics.OPERATOR_REQUEST, LATCHED)
        self._continue = link.node.create_client(Trigger, link.name_of(topics.OPERATOR_CONTINUE))
        self._diagnostics = link.inbox(topics.DIAGNOSTICS, SENSOR) if arms else None
        self._arm = link.node.create_client(Trigger, link.name_of(topics.SWITCHES["arm"]))
        self._gate: dict[str, str] = {}
        self._continue_s = math.inf
        link.chores.append(self._free_the_car)

    def look_after(self, *, waits: bool) -> None:
        """Arm the gate if due. A fast mock ``waits`` for the reply, or its minutes would pass."""
        for data, _ in self._diagnostics.take() if self._diagnostics else ():
            status = status_in(unpack(topics.DIAGNOSTICS, data), self._link.namespace)
            self._gate = status or self._gate
        if not (self._may_arm() and self._arm.service_is_ready()):
            return
        log.info("arming the gate again, after: %s", self._gate["disarmed_by"])
        self._gate = {}  # a gate that stays disarmed says so again within a second
        call, give_up_s = self._arm.call_async(Trigger.Request()), time.monotonic() + _REPLY_S
        while waits and not call.done() and time.monotonic() < give_up_s:
            self._link.take_replies(0.01)

    def _may_arm(self) -> bool:
        # With no cause it is armed, or a real person has stopped it. A note is of a present fault.
        if not self._gate.get("disarmed_by") or self._gate["note"]:
            return False
        return self._mock.faults.is_quiet and set(reasons.split(self._gate["message"])) <= _HARMLESS

    def _free_the_car(self) -> None:
        """Put a wedged car back, and repeat the word to go on, which an e-stop refuses."""
        if not self._continue.service_is_ready():
            return
        for data, _ in self._requests.take():
            self._continue_s = math.inf
            if unpack(topics.OPERATOR_REQUEST, data).data == "wedged":
                log.info("putting the wedged car back")
                self._mock.put_back()
                self._continue_s = 0.0
        if time.monotonic() >= self._continue_s:
            self._continue_s = time.monotonic() + _REPLY_S
            self._continue.call_async(Trigger.Request())
