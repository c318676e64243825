"""The gate node: the only writer of the car's command topics."""

import logging
import time
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.diagnostics import diagnostics, headline
from rc_car_rl.car.gate import PERIOD_S, Gate, Output
from rc_car_rl.car.messages import (
    applied_message,
    numbers_in,
    requested_command,
    stamp_ns,
    unpack,
    unpack_joy,
)
from rc_car_rl.car.switches import SPEED_CAP, Switches
from rc_car_rl.core.car import STOP, to_ns
from rc_car_rl.ros.clocks import MockClock, Thaw, clock_for
from rc_car_rl.ros.link import NEWEST, RECENT, SENSOR, listening_qos
from rc_car_rl.ros.node import Setup
from rc_car_rl.ros.wheels import Wheels

log = logging.getLogger(__name__)

_MAX_NOTE = 500
_REFUSALS = {
    "arm": "the e-stop is latched; release it first",
    "release": "the joystick's e-stop button is still down",
}


def work(setup: Setup) -> None:
    # Only the guard's word that this is the mock arms a gate at its start.
    switches = Switches(setup.config.joystick, armed=bool(setup.guard))
    if (earlier := setup.kept.get("switches")) and not earlier.armed:
        switches.armed, switches.estopped = False, earlier.estopped
    # Declared with dynamic typing so that 1 will do for 1.0.
    cap = setup.link.node.declare_parameter(
        SPEED_CAP,
        (earlier or switches).speed_cap_mps,
        ParameterDescriptor(dynamic_typing=True),
        ignore_override=bool(earlier),
    )
    switches.cap_speed(cap.value)
    setup.kept["switches"] = switches
    node = GateNode(setup, switches)
    try:
        node.run()
    finally:
        node.stop_for_good()


class GateNode:
    def __init__(self, setup: Setup, switches: Switches) -> None:
        self._link, self._config = link, config = setup.link, setup.config
        lockstep, streams = setup.parameters["use_sim_time"], config.car.profile.streams()
        self._switches = switches
        self._gate = gate = Gate(config, switches, config.step_s if lockstep else PERIOD_S)
        self._wheels = Wheels(setup)
        self._requests = link.inbox(topics.GATE_REQUEST, NEWEST)
        self._joystick = link.inbox(config.joystick.topic, SENSOR, topics.JOY)
        by_topic = {stream.topic: stream for stream in streams.values()} | link.dialect.heard
        self._sensors = {
            topic: link.inbox(topic, listening_qos(by_topic[topic], every=every))
            for topic, every in gate.watch.topics.items()
        }
        self._applied = link.outbox(topics.GATE_APPLIED, RECENT)
        self._diagnostics = link.outbox(topics.DIAGNOSTICS, RECENT)
        # Calls that wait together are taken in this order, so a stop has the last word.
        for name in ("arm", "release", "disarm", "estop"):
            link.serve(topics.SWITCHES[name], partial(self._switch, name))
        link.serve_parameters(topics.GATE_SET, self._on_set)
        self._clock = clock_for(link, lockstep)
        # Against a fast mock the gate runs on each request, and otherwise only to stop the car.
        period_s = min(config.gate.timeout_s, config.car.stale_s) if lockstep else PERIOD_S
        self._period_ns = to_ns(period_s)
        self._due_ns = self._request_ns = self._heard_ns = 0
        self._note = self._headline = self._position = ""
        self._diagnostics_due_s, self._was_moving = 0.0, False

    def run(self) -> None:
        link, clock = self._link, self._clock
        thaw = Thaw(self._config.gate.timeout_s, clock.now_ns())
        link.chores.append(link.check_hearing)
        while not (link.stop.is_set() or link.is_deaf):
            waiting = [unpack(topics.GATE_REQUEST, data) for data, _ in self._requests.take()]
            if waiting:
                self._request_ns, self._due_ns = stamp_ns(waiting[-1].header.stamp), 0
                if isinstance(clock, MockClock):
                    clock.catch_up(self._request_ns)
            now_ns = clock.now_ns()
            if not thaw.is_recent(now_ns) and waiting:
                self._note = waiting[-1].header.frame_id[:_MAX_NOTE]
                freed = bool(numbers_in(waiting[-1]).get("freed"))
                self._gate.request(requested_command(waiting[-1]), now_ns, freed=freed)
            self._hear(now_ns)
            if now_ns >= self._due_ns:
                self._pass_on(self._gate.output(now_ns))
                expires_ns = self._gate.expires_ns
                self._due_ns = now_ns + self._period_ns
                if now_ns < expires_ns < self._due_ns:
                    self._due_ns = expires_ns
            self._wheels.keep_speed_loop_off(now_ns)
            clock.pause(self._due_ns, [self._requests, self._joystick])

    def stop_for_good(self) -> None:
        self._pass_on(Output(STOP, STOP, [reasons.EXITING]))
        self._wheels.close()
        self._diagnostics.flush()
        self._clock.close()

    def _hear(self, now_ns: int) -> None:
        shift_ns, earliest_ns = self._clock.arrival_shift_ns(), self._heard_ns
        self._heard_ns = now_ns
        for data, _ in self._joystick.take():
            self._switches.hear(unpack_joy(data), now_ns)
            if self._switches.stop_reasons(now_ns) and self._was_moving:
                self._due_ns = 0
        hear = self._gate.watch.hear
        for topic, inbox in self._sensors.items():
            for data, arrival_ns in inbox.take():
                # Kept between two passes, in case the system's time of day has been set.
                hear(topic, data, min(max(arrival_ns + shift_ns, earliest_ns), now_ns))

    def _pass_on(self, output: Output) -> None:
        self._wheels.write(output.command)
        why = reasons.joined(output.reasons)
        self._applied.send(applied_message(self._request_ns, output.applied, why))
        is_moving = bool(output.command.motor or output.command.speed_mps)
        # The sampler reports each crash, and there are hundreds.
        if self._was_moving and not is_moving and why not in ("", reasons.COLLISION):
            log.warning("stopped the car: %s", why)
        self._was_moving = is_moving
        if (position := self._switches.position) != self._position:
            self._position = position
            log.info("the gate is %s", position)
        said = headline(output, self._note)
        if said != self._headline or time.monotonic() >= self._diagnostics_due_s:
            self._headline, self._diagnostics_due_s = said, time.monotonic() + 1
            namespace, gate = self._link.namespace, self._gate
            self._diagnostics.send(diagnostics(namespace, gate, output, self._note, time.time_ns()))

    def _on_set(self, parameters: dict[str, Any]) -> None:
        if SPEED_CAP in parameters:
            self._switches.cap_speed(parameters[SPEED_CAP])
            self._due_ns, self._diagnostics_due_s = 0, 0.0
            log.info("the speed cap is %g m/s", self._switches.speed_cap_mps)

    def _switch(self, name: str) -> tuple[bool, str]:
        self._due_ns = 0
        if not getattr(self._switches, name)():
            return False, _REFUSALS[name]
        return True, f"the gate is {self._switches.position}"
