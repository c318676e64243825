"""The car on ROS as `setup` works with it, behind a gate that is a child of this process."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.gate import PERIOD_S
from rc_car_rl.car.messages import request_message, unpack
from rc_car_rl.core.car import STOP, Command, Message
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.doctor.checks import Check
from rc_car_rl.doctor.examination import examine_car, examine_computer
from rc_car_rl.ros.child_node import ChildNode
from rc_car_rl.ros.claim import claim
from rc_car_rl.ros.link import DISCOVERY_S, NEWEST, SENSOR, Inbox, Link, Outbox
from rc_car_rl.ros.survey import survey_car
from rc_car_rl.ros.which_car import CARS_RUN
from rc_car_rl.setup.bench import Graph

_GATE_WITHIN_S, _REPLY_S, _SURVEY_S = 60.0, 5.0, 2.0
_OWN_NODES = ("setup", "safety_gate", "safety_watchdog", "dashboard", "doctor")


class RosBench:
    def __init__(self) -> None:
        self._opened = ExitStack()
        self._link = self._opened.enter_context(closing(Link("setup")))
        self._config_file = Path(
            self._opened.enter_context(tempfile.TemporaryDirectory()), "c.yaml"
        )
        self._inboxes: dict[str, Inbox] = {}
        self._requests: Outbox | None = None
        self._config: Config | None = None
        self._gate: ChildNode | None = None
        self._driver: ChildNode | None = None
        self._drivers_keys: object = None
        self._heard: dict[str, str] = {}
        self._due_s, self._missed = 0.0, 0
        self._opened.callback(self._end_nodes)

    def graph(self) -> Graph:
        link, node = self._link, self._link.node
        end_s = time.monotonic() + DISCOVERY_S
        while time.monotonic() < end_s:
            link.wait([], 1)
        spoken: dict[str, str] = {}
        for name, _ in node.get_topic_names_and_types():
            if name.endswith(f"/{topics.GATE_APPLIED}") and self._is_spoken_on(name):
                raise RcCarError(
                    f"a safety_gate is running, on {name}. Stop its launch, since setup starts a "
                    "gate of its own"
                )
            for found, endpoints in (
                (spoken, node.get_publishers_info_by_topic(name)),
                (self._heard, node.get_subscriptions_info_by_topic(name)),
            ):
                if others := [each for each in endpoints if each.node_name not in _OWN_NODES]:
                    found[name] = others[0].topic_type
        return Graph(spoken, dict(self._heard))

    def stand(self, *, on_blocks: bool) -> None:
        service = topics.MOCK_BLOCKS if on_blocks else topics.MOCK_FLOOR
        for name, _ in self._link.node.get_service_names_and_types():
            if name.endswith(f"/{service}"):
                self._link.call(name, _REPLY_S)

    def listen_to(self, types: Mapping[str, str]) -> None:
        for name, kind in types.items():
            if name not in self._inboxes:
                self._inboxes[name] = self._link.inbox(name, SENSOR, kind)

    def start_gate(self, config: Config) -> None:
        if config == self._config:
            return
        link, profile = self._link, config.car.profile
        link.use_car(config.car)
        if not self._requests:
            self._opened.enter_context(claim(link, "driver", "a sampler drives this car; stop it"))
            self._requests = link.outbox(topics.GATE_REQUEST, NEWEST)
            self.listen_to({link.name_of(topics.GATE_APPLIED): topics.NAMED})
        # Each start of pwm_car arms the ESC anew, so it runs on unless its own keys have changed.
        needs_driver = profile.pwm and link.name_of(profile.commands.drive.topic) not in self._heard
        self._end_nodes(keep_driver=self._drivers_keys == (profile.pwm, profile.reverse))
        self._drivers_keys = profile.pwm, profile.reverse
        self._config_file.write_bytes(dump_config(config))
        parameters: dict[str, str | float | bool] = {
            "config": str(self._config_file),
            "stop_with_parent": True,
        }
        if needs_driver and not self._driver:
            self._driver = ChildNode("pwm_car", parameters, is_quiet=True)
        self._gate = ChildNode("safety_gate", parameters, is_quiet=True)
        self._await_gate()
        self._config = config

    def kill_gate(self) -> None:
        if self._gate:
            self._gate.process.kill()
            self._gate.end()
        self._gate = self._config = None

    def switch(self, name: str) -> str:
        if not self._gate:
            return ""
        if not (reply := self._link.call(topics.SWITCHES[name], _REPLY_S)):
            raise RcCarError(f"the gate did not answer when told to {name}")
        return "" if reply[0] else reply[1]

    def forget(self) -> None:
        for inbox in self._inboxes.values():
            inbox.take()

    def tick(self, request: Command | None, *, freed: bool = False) -> list[Message]:
        if request and self._requests:
            self._requests.send(request_message(time.time_ns(), request, freed=freed))
        self._missed = max(int((time.monotonic() - self._due_s) / PERIOD_S), 0)
        self._due_s += (1 + self._missed) * PERIOD_S
        while (left_s := self._due_s - time.monotonic()) > 0:
            self._link.wait([], left_s)
        for node in filter(None, (self._gate, self._driver)):
            if node.process.poll() is not None:
                node.end()
                raise RcCarError(f"{node.name}: {node.error or 'it has ended'}")
        taken = ((name, inbox.take()) for name, inbox in self._inboxes.items())
        return [Message(name, time_ns, data) for name, each in taken for data, time_ns in each]

    def missed_periods(self) -> int:
        return self._missed

    def checks(self, config: Config, *, computer: bool = False) -> list[Check]:
        with closing(Link("doctor")) as link:
            survey = survey_car(link, config, _SURVEY_S)
        of_computer = examine_computer(survey, config, CARS_RUN) if computer else []
        return [*examine_car(survey, config), *of_computer]

    def close(self) -> None:
        self._opened.close()

    def _is_spoken_on(self, name: str) -> bool:
        """A gate that was killed stays in the graph for a while, but says nothing."""
        inbox = self._link.inbox(name, SENSOR, topics.NAMED)
        end_s = time.monotonic() + 1
        while time.monotonic() < end_s and not inbox.take():
            self._link.wait([inbox], 1)
        self._link.drop(inbox)
        return bool(inbox.count)

    def _await_gate(self) -> None:
        """Wait until the gate has heard a request, and has heard the car or had its time to."""
        name, start_s, answered_s = self._link.name_of(topics.GATE_APPLIED), time.monotonic(), None
        self.forget()
        while (now_s := time.monotonic()) < start_s + _GATE_WITHIN_S:
            for message in self.tick(STOP):
                if message.topic == name:
                    said = reasons.reasons_in(unpack(topics.GATE_APPLIED, message.body))
                    if reasons.EXITING in said or reasons.STALE_COMMAND in said:
                        continue
                    answered_s = answered_s or now_s
                    if not any(map(reasons.is_stale, said)) or now_s > answered_s + DISCOVERY_S:
                        return
        raise RcCarError(f"the gate did not start within {_GATE_WITHIN_S:g} s")

    def _end_nodes(self, *, keep_driver: bool = False) -> None:
        if self._gate:
            self._gate.end()
        if self._driver and not keep_driver:
            self._driver.end()
            self._driver = None
        self._gate = self._config = None
