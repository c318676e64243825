"""The driver of a car whose servo and ESC are on a PCA9685, such as a Donkeycar or a JetRacer."""

import logging
import math
import time
from contextlib import ExitStack, closing

from rc_car_rl.car import topics
from rc_car_rl.car.pca9685 import Pca9685
from rc_car_rl.car.pwm_drive import COMMAND_TIMEOUT_S, PwmDrive, find_chip
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile import Channel, Profile
from rc_car_rl.core.config.pwm import PwmBoard
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.watchdog import Watchdog
from rc_car_rl.ros.claim import claim_name
from rc_car_rl.ros.clocks import FreezeDetector
from rc_car_rl.ros.link import DISCOVERY_S, NEWEST, NEWEST_SENSOR, Link
from rc_car_rl.ros.node import NodeSetup
from rc_car_rl.ros.running import MOCK

log = logging.getLogger(__name__)

_PERIOD_S, _REPORT_EVERY_S = 0.02, 0.04


def work(setup: NodeSetup) -> None:
    link, profile = setup.link, setup.config.car.profile
    if not (board := profile.pwm):
        raise ConfigError("car.profile has no pwm. Give a config with donkeycar or jetracer there")
    if {profile.commands.steer.unit, profile.commands.drive.unit} != {"share"}:
        raise ConfigError("car.profile: with pwm, the unit of both commands must be share")
    if chip := _await_chip(link, board):
        drive, refusal = PwmDrive(profile, board, chip), f"another pwm_car drives {chip}. Stop it"
        neutral = [*board.ticks(0, 0).items()]
        orders = {"chip": chip, "neutral": neutral, "silence_s": COMMAND_TIMEOUT_S}
        with ExitStack() as stack:
            stack.enter_context(claim_name(f"pca9685/{chip.bus}/{chip.address}", refusal))
            watchdog = Watchdog(["-m", "rc_car_rl.car.pwm_watchdog"], orders)
            stack.enter_context(closing(watchdog))
            stack.callback(drive.stop)
            _relay(link, profile, drive, watchdog)
    if not link.stop.is_set():
        log.info("mock_car plays this car, so no command goes to a PCA9685 until pwm_car restarts")
    # It stays, since the launch file would start it again.
    while not link.stop.is_set():
        link.wait([], math.inf)


def _await_chip(link: Link, board: PwmBoard) -> Pca9685 | None:
    """Return the chip, or None in a rehearsal, which needs none. A mock takes a while to find."""
    give_up_s = time.monotonic() + DISCOVERY_S
    while not (link.stop.is_set() or _is_rehearsal(link)):
        try:
            return find_chip(board)
        except RcCarError:
            if time.monotonic() > give_up_s and MOCK not in link.node.get_node_names():
                raise
        link.wait([], math.inf)
    return None


def _is_rehearsal(link: Link) -> bool:
    """Return whether the gate sees the mock's camera. A real car that obeyed it would be blind."""
    return bool(link.node.count_publishers(link.name_of(topics.MOCK_POSE)))


def _relay(link: Link, profile: Profile, drive: PwmDrive, watchdog: Watchdog) -> None:
    car_topics = None
    freezes = FreezeDetector(COMMAND_TIMEOUT_S, time.monotonic_ns())
    while not (link.stop.is_set() or _is_rehearsal(link)):
        now_s = time.monotonic()
        ignore = freezes.was_just_frozen(to_ns(now_s)) or watchdog.reach is None
        # It joins the topics only once it can obey, and by then it has found any mock.
        if not car_topics and drive.is_armed(now_s) and not ignore:
            car_topics = _CarTopics(link, profile, drive)
            log.info("the ESC is armed")
        if car_topics:
            car_topics.take_commands(now_s, ignore=ignore)
            car_topics.report(now_s, obeys=drive.obeys and not ignore)
        if drive.update(now_s):
            watchdog.feed()
        link.wait([*car_topics.inboxes.values()] if car_topics else [], _PERIOD_S)


class _CarTopics:
    def __init__(self, link: Link, profile: Profile, drive: PwmDrive) -> None:
        self._codec, self._mode = link.codec, profile.sensors.mode
        steer, motor = _raw(profile.commands.steer), _raw(profile.commands.drive)
        self._hearers = (steer, drive.hear_steer), (motor, drive.hear_drive)
        self.inboxes = {
            topic: link.inbox(topic, NEWEST_SENSOR) for topic in {steer.topic, motor.topic}
        }
        self._outbox = link.outbox(self._mode.topic, NEWEST) if self._mode else None
        self._report_due_s = 0.0

    def take_commands(self, now_s: float, *, ignore: bool) -> None:
        for topic, inbox in self.inboxes.items():
            for data, _ in inbox.take():
                for channel, hear in self._hearers:
                    if channel.topic == topic and not ignore:
                        hear(self._share(channel, data), now_s)

    def report(self, now_s: float, *, obeys: bool) -> None:
        """Tell the gate, which stops on any other mode than autonomous, and in time disarms."""
        if self._mode and self._outbox and now_s >= self._report_due_s:
            self._report_due_s = now_s + _REPORT_EVERY_S
            mode = self._mode.autonomous if obeys else int(not self._mode.autonomous)
            self._outbox.send(self._codec.encode([(self._mode, mode)], 0)[self._mode.topic])

    def _share(self, channel: Channel, data: bytes) -> float:
        try:
            return self._codec.value(channel, data)
        except ValueError:
            return math.nan


def _raw(channel: Channel) -> Channel:
    """Return the channel without the corrections that the gate has applied to it."""
    return channel.model_copy(update={"sign": 1, "scale": 1.0, "offset": 0.0})
