"""The car's command topics, as the gate writes them."""

import time

from rc_car_rl.car import topics
from rc_car_rl.car.messages import message_class
from rc_car_rl.core.car import SECOND_NS, Command
from rc_car_rl.ros.link import NEWEST, NEWEST_SENSOR
from rc_car_rl.ros.node import Setup


class Wheels:
    def __init__(self, setup: Setup) -> None:
        link = setup.link
        self._car, self._dialect = setup.config.car, link.dialect
        self._outboxes = {
            topic: link.outbox(topic, NEWEST_SENSOR if stream.qos == "best_effort" else NEWEST)
            for topic, stream in link.dialect.written.items()
        }
        self._loop_off_due_ns = 0

    def write(self, command: Command) -> None:
        car, dialect = self._car, self._dialect
        values = dialect.drive_values(car.profile.commands, command, car.max_steer_rad)
        for topic, data in dialect.encode(values, time.time_ns()).items():
            self._outboxes[topic].send(data)

    def keep_speed_loop_off(self, now_ns: int) -> None:
        """The car's own speed loop would be a second writer."""
        off = self._car.profile.commands.speed_loop_off
        if off and now_ns >= self._loop_off_due_ns:
            self._outboxes[off.topic].send(message_class(topics.EMPTY)())
            self._loop_off_due_ns = now_ns + SECOND_NS

    def close(self) -> None:
        for outbox in self._outboxes.values():
            outbox.flush()
