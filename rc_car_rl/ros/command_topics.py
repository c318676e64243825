"""The car's command topics, as the gate writes them."""

import sys
import time

from rc_car_rl.car import topics
from rc_car_rl.car.gate import FROZEN_AFTER_S
from rc_car_rl.car.messages import message_class
from rc_car_rl.core.car import SECOND_NS, STOP, Command
from rc_car_rl.core.watchdog import Watchdog
from rc_car_rl.ros.link import NEWEST, NEWEST_SENSOR, Link
from rc_car_rl.ros.node import NodeSetup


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
        self._is_moving = False
        # A mock in lockstep waits for the gate.
        self._watchdog = None if setup.parameters["use_sim_time"] else self._start_watchdog(link)

    @property
    def is_watched(self) -> bool:
        """Return whether the watchdog could stop the car. If not, ``write`` writes zeros."""
        if not self._watchdog:
            return True
        # A moving car's driver has been counted, and a newcomer is no reason to stop it.
        listeners = 0 if self._is_moving else self._drive.get_subscription_count()
        return self._watchdog.reach is not None and self._watchdog.reach >= listeners

    def write(self, command: Command) -> None:
        # With no listener yet, the driver may turn up before the watchdog has found it.
        if self._watchdog and not (self._drive.get_subscription_count() and self.is_watched):
            command = STOP
        self._is_moving = bool(command.motor or command.speed_mps)
        for topic, data in self._encode(command).items():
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
        if self._watchdog:
            self._watchdog.close()

    def _encode(self, command: Command) -> dict[str, bytes]:
        """Return the command's messages by topic, with the drive first."""
        car, codec = self._car, self._codec
        values = codec.drive_values(car.profile.commands, command, car.max_steer_rad)
        return codec.encode(values, time.time_ns())

    def _start_watchdog(self, link: Link) -> Watchdog:
        types, stops = self._codec.types, []
        for topic, data in self._encode(STOP).items():
            publisher = self._outboxes[topic].publisher
            reliability = publisher.qos_profile.reliability
            stops.append((publisher.topic_name, types[topic], reliability, data.hex()))
        orders = {
            "arguments": sys.argv,
            "domain": link.domain,
            "namespace": link.node.get_namespace(),
            "silence_s": FROZEN_AFTER_S,
            "stops": stops,
        }
        return Watchdog(["-m", "rc_car_rl.ros.safety_watchdog"], orders)
