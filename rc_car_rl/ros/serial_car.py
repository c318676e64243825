"""The rccar's driver: its board's serial port, as the topics of the ``rccar`` profile."""

import logging
import termios
import time
from contextlib import closing, suppress

import serial

from rc_car_rl.car.board import Board
from rc_car_rl.car.decode import camera_topics
from rc_car_rl.car.serial_protocol import (
    BAUD,
    BoardFrame,
    CommandWriter,
    FrameReader,
    command_bytes,
)
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.core.watchdog import Watchdog
from rc_car_rl.ros.clocks import FreezeDetector
from rc_car_rl.ros.link import NEWEST, RECENT
from rc_car_rl.ros.node import NodeSetup

log = logging.getLogger(__name__)

COMMAND_TIMEOUT_S = 0.2

_READ_S, _WRITE_S, _RETRY_S, _QUIET_S = 0.01, 0.1, 0.5, 3.0
_PORT_ERRORS = (OSError, termios.error)  # pyserial's own are OSErrors
_NEUTRAL = command_bytes(0, 0)


def work(setup: NodeSetup) -> None:
    driver = SerialCar(setup)
    link, name = setup.link, setup.parameters["port"]
    said = ""
    while not link.stop.is_set():
        try:
            with serial.Serial(
                name, BAUD, timeout=_READ_S, write_timeout=_WRITE_S, exclusive=True
            ) as port:
                log.info("opened %s", name)
                said = ""
                driver.serve(port)
        except _PORT_ERRORS as error:
            if str(error) != said:
                log.warning("no board on %s, so trying again: %s", name, said := str(error))
            retry_s = time.monotonic() + _RETRY_S
            while time.monotonic() < retry_s and not link.stop.is_set():
                link.wait([], _RETRY_S)


class SerialCar:
    def __init__(self, setup: NodeSetup) -> None:
        self._link = link = setup.link
        profile = shipped("rccar")
        link.use_car(setup.config.car.model_copy(update={"profile": profile}))
        forward = setup.config.car.profile.commands.drive.sign
        self._board = Board(setup.config.detect, setup.parameters["low_battery_v"], forward)
        # The publishers come first, since they are how a mock's gate knows of a real car.
        self._outboxes = {
            topic: link.outbox(topic, RECENT)
            for topic in link.codec.heard
            if topic not in camera_topics(link.codec)
        }
        self._channels = profile.commands.steer, profile.commands.drive
        self._inboxes = [link.inbox(channel.topic, NEWEST) for channel in self._channels]
        self._low_packs: dict[str, str] = {}

    def serve(self, port: serial.Serial) -> None:
        """Relay between the port and ROS until the node is told to stop, or the port fails."""
        port.write(_NEUTRAL)
        # It shares the port's lock, so no other serial_car can open the port before it has ended.
        with closing(Watchdog.of_port(port.fileno(), _NEUTRAL, COMMAND_TIMEOUT_S)) as watchdog:
            try:
                self._relay(port, watchdog)
            finally:
                with suppress(*_PORT_ERRORS):
                    port.write(_NEUTRAL)

    def _relay(self, port: serial.Serial, watchdog: Watchdog) -> None:
        link, reader, writer = self._link, FrameReader(), CommandWriter()
        # It starts as if just frozen, since commands have waited while the port was away.
        freezes = FreezeDetector(COMMAND_TIMEOUT_S, -to_ns(1))
        held = [(0.0, 0), (0.0, 0)]
        quiet_ns = time.monotonic_ns() + to_ns(_QUIET_S)
        while not link.stop.is_set():
            now_ns = time.monotonic_ns()
            ignore = freezes.was_just_frozen(now_ns) or watchdog.reach is None
            self._take_commands(held, now_ns, ignore=ignore)
            steer, motor = (share if now_ns < end_ns else 0.0 for share, end_ns in held)
            if data := writer.due(steer, motor, now_ns):
                port.write(data)
                watchdog.feed()
            for frame in reader.read(port.read(max(1, port.in_waiting))):
                quiet_ns = now_ns + to_ns(_QUIET_S)
                writer.hear(frame)
                self._publish(frame, now_ns)
            if 0 < quiet_ns < now_ns:
                log.warning("no frame from the board, and %d other bytes", reader.skipped)
                quiet_ns = 0
            link.wait([], 0)

    def _publish(self, frame: BoardFrame, now_ns: int) -> None:
        for topic, message in self._board.messages(frame, now_ns).items():
            self._outboxes[topic].send(message)
        for socket in self._board.low_packs.keys() - self._low_packs.keys():
            log.warning("%s counts as low: %s", socket, self._board.low_packs[socket])
        self._low_packs = self._board.low_packs

    def _take_commands(self, held: list[tuple[float, int]], now_ns: int, *, ignore: bool) -> None:
        """Update ``held``: steering and motor, each with the time when it lapses to neutral."""
        for index, (channel, inbox) in enumerate(zip(self._channels, self._inboxes, strict=True)):
            for data, _ in inbox.take():
                share = self._link.codec.value(channel, data)
                if abs(share) <= 1 and not ignore:
                    held[index] = share, now_ns + to_ns(COMMAND_TIMEOUT_S)
