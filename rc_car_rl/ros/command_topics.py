"""The car's command topics, as the gate writes them."""

import sys
import time
from contextlib import suppress
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.gate import FROZEN_AFTER_S, PERIOD_S
from rc_car_rl.car.messages import message_class
from rc_car_rl.car.stock import command_messages
from rc_car_rl.core.car import SECOND_NS, STOP, Command
from rc_car_rl.core.watchdog import Watchdog
from rc_car_rl.ros.link import NEWEST, NEWEST_SENSOR, SENSOR, Link
from rc_car_rl.ros.node import NodeSetup

_SAME_MPS = 1e-3


class CommandTopics:
    """Each write feeds a watchdog, which writes zeros when they cease."""

    def __init__(self, setup: NodeSetup) -> None:
        link = setup.link
        self._car, self._codec = setup.config.car, link.codec
        self._outboxes = {
            topic: link.outbox(topic, NEWEST_SENSOR if stream.qos == "best_effort" else NEWEST)
            for topic, stream in link.codec.written.items()
        }
        self._loop_off_due_ns = 0
        self._drive = self._outboxes[self._car.profile.commands.drive.topic].publisher
        self._is_moving = self._overrides = False
        self._written, self._written_s = STOP, 0.0
        profile = self._car.profile
        self._after_mux = profile.executed_topic if profile.stock_teleop else None
        drive = profile.commands.drive
        if self._after_mux:
            name = link.name_of(self._after_mux)
            self._outboxes[self._after_mux] = link.outbox(drive.topic, NEWEST, name)
        is_live = not setup.parameters["use_sim_time"]  # A mock in lockstep waits for the gate.
        if self._after_mux and is_live:
            self._executed = link.inbox(self._after_mux, SENSOR, drive.type)
            link.urgent[self._executed] = self._answer_the_mux
        self._watchdog = self._start_watchdog(link) if is_live else None

    @property
    def is_watched(self) -> bool:
        """Return whether the watchdog could stop the car. If not, ``write`` writes zeros."""
        if not self._watchdog:
            return True
        # A moving car's driver has been counted, and a newcomer is no reason to stop it.
        listeners = 0 if self._is_moving else self._drive.get_subscription_count()
        return self._watchdog.reach is not None and self._watchdog.reach >= listeners

    def write(self, command: Command, *, overrides: bool = False) -> None:
        """Write a command. One that ``overrides`` also goes where it outranks a stock teleop."""
        # With no listener yet, the driver may turn up before the watchdog has found it.
        if self._watchdog and not (self._drive.get_subscription_count() and self.is_watched):
            command = STOP
        self._is_moving = bool(command.motor or command.speed_mps)
        self._written, self._written_s, self._overrides = command, time.monotonic(), overrides
        for topic, data in self._encode(command, overrides=overrides).items():
            self._outboxes[topic].send(data)
        if self._watchdog:
            self._watchdog.feed()

    def keep_speed_loop_off(self, now_ns: int) -> None:
        """Turn the car's own speed loop off each second, since it would be a second writer."""
        off = self._car.profile.commands.speed_loop_off
        if off and now_ns >= self._loop_off_due_ns:
            self._outboxes[off.topic].send(message_class(topics.EMPTY)())
            self._loop_off_due_ns = now_ns + SECOND_NS

    def close(self) -> None:
        for outbox in self._outboxes.values():
            outbox.flush()
        if self._watchdog and self._overrides:
            self._watchdog.leave()  # It holds the car for as long as their teleop drives.
        elif self._watchdog:
            self._watchdog.close()

    def _answer_the_mux(self) -> None:
        """Write the gate's command again if the mux has just put out another speed, bar zero."""
        heard = self._executed.take()
        self._executed.count = 0  # hearing itself says nothing of whether this node has gone deaf
        if not (heard and self._after_mux):
            return
        is_fresh = time.monotonic() - self._written_s < 2 * PERIOD_S
        command, drive = self._written if is_fresh else STOP, self._car.profile.commands.drive
        with suppress(ValueError):
            speed_mps = self._codec.value(drive, heard[-1][0])
            if speed_mps and not abs(speed_mps - (command.speed_mps or 0.0)) < _SAME_MPS:
                self._outboxes[self._after_mux].send(self._encode(command)[drive.topic])

    def _encode(self, command: Command, *, overrides: bool = False) -> dict[str, bytes]:
        lock_rad, now_ns = self._car.max_steer_rad, time.time_ns()
        return command_messages(self._codec, lock_rad, command, now_ns, overrides=overrides)

    def _start_watchdog(self, link: Link) -> Watchdog:
        types, stops = self._codec.types, []
        drive_type = self._car.profile.commands.drive.type
        for topic, data in self._encode(STOP, overrides=True).items():
            publisher = self._outboxes[topic].publisher
            reliability = publisher.qos_profile.reliability
            type_name = types.get(topic, drive_type)
            stops.append((publisher.topic_name, type_name, reliability, data.hex()))
        orders: dict[str, Any] = {
            "arguments": sys.argv,
            "domain": link.domain,
            "namespace": link.node.get_namespace(),
            "silence_s": FROZEN_AFTER_S,
            "stops": stops,
        }
        if teleop := self._car.profile.stock_teleop:
            heard = filter(None, (teleop.drive.topic, self._after_mux))
            orders["teleop"] = {
                "topics": [link.node.resolve_topic_name(link.name_of(topic)) for topic in heard],
                "type_name": drive_type,
                "field": teleop.drive.field,
                "standing": teleop.drive.offset,
            }
        return Watchdog(["-m", "rc_car_rl.ros.safety_watchdog"], orders)
