"""The gate node: the only one that moves the car."""

import logging
import math
import time
from contextlib import closing
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.parameter import Parameter

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.confirmed_pads import ConfirmedPads, pads_file
from rc_car_rl.car.gate import PERIOD_S, Gate, Output
from rc_car_rl.car.messages import stamp_ns, unpack, unpack_joy
from rc_car_rl.car.requests import Requests
from rc_car_rl.car.switch_file import SwitchFile, cars_file
from rc_car_rl.car.switches import SPEED_CAP, Switches
from rc_car_rl.core.car import STOP, to_ns
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.claim import claim
from rc_car_rl.ros.clocks import MockClock, clock_for
from rc_car_rl.ros.command_topics import CommandTopics
from rc_car_rl.ros.gate_reporter import GateReporter
from rc_car_rl.ros.link import DISCOVERY_S, RECENT, SENSOR, listening_qos
from rc_car_rl.ros.node import NodeSetup

log = logging.getLogger(__name__)

_REFUSALS = {
    "arm": "the e-stop is latched; release it first",
    "release": "the joystick's e-stop button is still down",
}
_ANOTHER_GATE = (
    "another safety_gate is running in {}. Stop it, or give each car its own car.namespace"
)


def work(setup: NodeSetup) -> None:
    link = setup.link
    file = cars_file(link.domain, link.namespace)
    if setup.guard and setup.parameters["run_dir"]:  # a mock is a new car in each run
        file = setup.run.path / "gate.json"
    with (
        claim(link, "gate", _ANOTHER_GATE.format(link.namespace)),
        closing(SwitchFile(file)) as switch_file,
    ):
        is_new = "switches" not in setup.kept
        node = GateNode(setup, _switches(setup, switch_file), switch_file)
        try:
            node.run(is_new=is_new)
        finally:
            node.stop_for_good()


def _switches(setup: NodeSetup, switch_file: SwitchFile) -> Switches:
    earlier: Switches | None = setup.kept.get("switches")
    # Only the guard's word that this is the mock arms a gate at its start.
    switches = earlier or Switches(
        setup.config.joystick, armed=bool(setup.guard), confirmed=ConfirmedPads(pads_file())
    )
    if earlier and not setup.guard:
        earlier.trip(reasons.SILENT_CAR)
    # The cap has dynamic typing so that 1 will do for 1.0.
    cap = setup.link.node.declare_parameter(
        SPEED_CAP,
        switches.speed_cap_mps,
        ParameterDescriptor(dynamic_typing=True),
        ignore_override=bool(earlier),
    )
    switches.cap_speed(cap.value)
    if not earlier:
        switch_file.restore(switches)
        setup.link.node.set_parameters([Parameter(SPEED_CAP, value=switches.speed_cap_mps)])
    setup.kept["switches"] = switches
    return switches


class GateNode:
    def __init__(self, setup: NodeSetup, switches: Switches, switch_file: SwitchFile) -> None:
        self._link = link = setup.link
        config, lockstep = setup.config, setup.parameters["use_sim_time"]
        self._switches, self._switch_file = switches, switch_file
        self._gate = gate = Gate(config, switches, config.step_s if lockstep else PERIOD_S)
        gate.latch = setup.kept.setdefault("latch", gate.latch)
        self._commands = CommandTopics(setup)
        self._requests = Requests(gate, config.gate)
        self._requested = link.inbox(topics.GATE_REQUEST, RECENT)
        self._pads = {t: link.inbox(t, SENSOR, topics.JOY) for t in config.joystick.topics}
        camera = config.car.profile.sensors.camera
        if lockstep and camera and gate.watch.camera and not config.car.profile.sensors.speed:
            gate.watch.camera.keep(math.ceil(config.step_s / PERIOD_S))
            gate.watch.topics[camera.topic] = True
        streams = config.car.profile.streams().values()
        by_topic = {stream.topic: stream for stream in streams} | link.codec.heard
        self._sensors = {
            topic: link.inbox(topic, listening_qos(by_topic[topic], every=every))
            for topic, every in gate.watch.topics.items()
        }
        self._reporter = GateReporter(link, gate)
        # Calls that wait together are taken in this order, so a stop has the last word.
        for name in ("arm", "release", "disarm", "estop"):
            link.serve(topics.SWITCHES[name], partial(self._switch, name))
        link.serve_parameters(topics.GATE_SET, self._on_set)
        self._clock = clock_for(link, lockstep)
        # Against a fast mock the gate runs on each request, and otherwise only to stop the car.
        idle_s = min(config.gate.timeout_s, config.car.stale_s, 4 * config.step_s)
        self._period_ns = to_ns(idle_s if lockstep else PERIOD_S)
        self._due_ns = self._heard_ns = 0

    def run(self, *, is_new: bool) -> None:
        link, clock, gate = self._link, self._clock, self._gate
        new_until_s = time.monotonic() + DISCOVERY_S if is_new else 0.0
        link.chores.append(link.check_hearing)
        while not (link.stop.is_set() or link.is_deaf):
            now_ns = self._hear()
            if self._reporter.hears_another_gate():
                if time.monotonic() < new_until_s and not self._switches.armings:
                    raise RcCarError(_ANOTHER_GATE.format(link.namespace))
                gate.hear_another_gate(now_ns)
            if now_ns >= self._due_ns:
                gate.is_watched = self._commands.is_watched
                output = gate.output(now_ns)
                if gate.is_frozen(clock.now_ns()):  # since the output was worked out
                    continue
                self._pass_on(output)
                self._due_ns = now_ns + self._period_ns
                if now_ns < gate.expires_ns < self._due_ns:
                    self._due_ns = gate.expires_ns
            self._commands.keep_speed_loop_off(now_ns)
            clock.pause(self._due_ns, [self._requested, *self._pads.values()])

    def stop_for_good(self) -> None:
        self._pass_on(Output(STOP, STOP, [reasons.EXITING]))
        self._commands.close()
        self._reporter.flush()
        self._clock.close()

    def _hear(self) -> int:
        """Take every message that waits, and return the time."""
        clock, watch = self._clock, self._gate.watch
        waiting = [unpack(topics.GATE_REQUEST, data) for data, _ in self._requested.take()]
        if waiting and isinstance(clock, MockClock):
            clock.catch_up(stamp_ns(waiting[-1].header.stamp))
        now_ns, shift_ns = clock.now_ns(), clock.arrival_shift_ns()
        earliest_ns = self._heard_ns
        self._heard_ns = now_ns
        watch.clock_shift_ns = 0 if clock.lockstep else -shift_ns
        if self._requests.hear(waiting, now_ns, now_ns + watch.clock_shift_ns):
            self._due_ns = 0
        for topic, inbox in self._pads.items():
            for data, _ in inbox.take():
                self._switches.hear(unpack_joy(data), now_ns, topic)
                if self._switches.stop_reasons(now_ns) and self._reporter.is_moving:
                    self._due_ns = 0
        for topic, inbox in self._sensors.items():
            for data, arrival_ns in inbox.take():
                # Arrivals are kept between two passes, in case the system's clock was set.
                watch.hear(topic, data, min(max(arrival_ns + shift_ns, earliest_ns), now_ns))
        return now_ns

    def _pass_on(self, output: Output) -> None:
        self._commands.write(output.command, overrides=self._gate.overrides)
        self._switch_file.keep(self._switches, self._gate.limit_mps)
        note = self._requests.note(self._gate.output_ns)
        self._reporter.report(output, self._requests.stamp_ns, note)

    def _on_set(self, parameters: dict[str, Any]) -> None:
        if SPEED_CAP in parameters:
            self._switches.cap_speed(parameters[SPEED_CAP])
            self._due_ns = 0

    def _switch(self, name: str) -> tuple[bool, str]:
        self._due_ns, now_ns = 0, self._clock.now_ns()
        if name == "arm" and (refusal := self._gate.refusal_to_arm(now_ns)):
            return False, f"can't arm the gate: {refusal}"
        if not getattr(self._switches, name)():
            return False, _REFUSALS[name]
        return True, f"the gate is {self._switches.position}"
