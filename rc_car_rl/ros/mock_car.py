"""The mock car node, in real time or in lockstep on ``/clock``."""

import logging
import time
from collections import deque
from functools import partial
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.messages import message_class, stamp, stamp_ns, unpack, unpack_joy
from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.core.config.sections import MOCK_FAULTS, Config
from rc_car_rl.core.files import expanded
from rc_car_rl.ros.clocks import SHORTEST_TICK_NS
from rc_car_rl.ros.link import EVERY, NEWEST, NEWEST_SENSOR, RECENT, SENSOR
from rc_car_rl.ros.mock_person import MockPerson
from rc_car_rl.ros.node import NodeSetup
from rc_car_rl.run.touch_log import log_touches
from rc_car_rl.sim.calibration import IsCalibrated, camera_info_topic
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.simulator import HasLidar

log = logging.getLogger(__name__)

SENSOR_HZ, CAMERA_HZ = 100, 30
CAMERA_SHAPE = (480, 640, 3)
# In lockstep, a car with no odometry gets these frames, since its gate tells motion by them.
MOTION_HZ, MOTION_WIDTH = 20, 160
RAW_SHAPE = (240, 320, 3)  # a larger one would need a larger socket buffer than Linux allows

_Clock = message_class(topics.TYPES[topics.CLOCK])


def work(setup: NodeSetup) -> None:
    car = MockCar(setup)
    if setup.parameters["speed"] == 1:
        car.run_in_real_time()
    else:
        car.run_in_lockstep(setup.parameters["speed"])


def frames_per_step(config: Config) -> int:
    return 1 if config.car.profile.sensors.speed else max(1, round(config.step_s * MOTION_HZ))


def lockstep_shape(config: Config) -> tuple[int, int, int]:
    """Return the [height, width, channels] of a fast mock's frames."""
    height, width, channels = config.observation.shape
    grown = 2 if config.car.profile.sensors.speed else max(2, MOTION_WIDTH / width)
    most_height, most_width, _ = CAMERA_SHAPE
    return min(round(grown * height), most_height), min(round(grown * width), most_width), channels


class MockCar:
    def __init__(self, setup: NodeSetup) -> None:
        self._link = link = setup.link
        self._config = config = setup.config
        mux_config = setup.parameters["mux_config"]
        self._mock = Mock(config, mux_config=expanded(mux_config) if mux_config else None)
        if setup.parameters["run_dir"]:
            log_touches(self._mock.touches, setup.run)
        # Numba compiles on first use, which must not pass for a silent car.
        self._mock.advance(1.0)
        self._mock.frame(0, (16, 16, 1))
        if isinstance(simulator := self._mock.body.simulator, HasLidar):
            simulator.scan()
        codec, streams = link.codec, config.car.profile.streams()
        lossy = {stream.topic for stream in streams.values() if stream.qos == "best_effort"}
        profile = config.car.profile
        self._output = profile.executed_topic if profile.stock_teleop else None
        self._commands = {
            topic: link.inbox(topic, RECENT, profile.commands.drive.type)
            if topic == self._output
            else link.inbox(topic, NEWEST_SENSOR if topic in lossy else NEWEST)
            for topic in self._mock.obeyed
        }
        self._echoes: deque[bytes] = deque(maxlen=RECENT.depth)  # due, of its own mux's output
        pad_topics = config.joystick.topics if profile.stock_teleop else ()
        self._pads = [link.inbox(topic, SENSOR, topics.JOY) for topic in pad_topics]
        self._person = MockPerson(link, self._mock, arms=setup.parameters["mock"])
        camera = codec.sensors.camera
        self._camera = camera.topic if camera else ""
        self._is_raw = bool(camera and camera.type == topics.IMAGE)
        if camera and camera.qos != "reliable":
            lossy.add(self._camera)
        spoken = {stream.topic for stream in streams.values()} - set(codec.written)
        self._outboxes = {
            topic: link.outbox(topic, NEWEST_SENSOR if topic in lossy else RECENT)
            for topic in (*spoken, topics.MOCK_POSE)
        }
        self._calibration = simulator.calibration if isinstance(simulator, IsCalibrated) else None
        if self._calibration and camera:
            name = link.name_of(camera_info_topic(self._camera))
            self._outboxes[topics.CALIBRATION] = link.outbox(topics.CALIBRATION, RECENT, name)
        for name in MOCK_FAULTS:
            link.serve(f"{topics.MOCK_FAULT}/{name}", partial(self._on_fault, name))
        link.serve(topics.MOCK_BLOCKS, partial(self._stand, on_blocks=True))
        link.serve(topics.MOCK_FLOOR, partial(self._stand, on_blocks=False))
        self._wheels_told = ""
        link.chores.append(self._tell_of_the_wheels)

    def run_in_real_time(self) -> None:
        shape = RAW_SHAPE if self._is_raw else CAMERA_SHAPE
        last_s = sensors_due_s = camera_due_s = time.monotonic()
        # A stock stack acts on each message as it comes, and the gate races with it.
        urgent = [*self._pads, *self._commands.values()] if self._pads else []
        while not self._link.stop.is_set():
            self._link.wait(urgent, min(sensors_due_s, camera_due_s) - time.monotonic())
            now_s = time.monotonic()
            self._mock.advance(now_s - last_s)
            self._take_commands(time.time_ns())
            self._person.look_after(waits=False)
            last_s = now_s
            if now_s >= camera_due_s:
                camera_due_s = max(camera_due_s + 1 / CAMERA_HZ, now_s)
                self._send_frame(time.time_ns(), shape)
            if now_s >= sensors_due_s:
                sensors_due_s = max(sensors_due_s + 1 / SENSOR_HZ, now_s - 0.05)
                self._send_sensors(time.time_ns())

    def run_in_lockstep(self, speed: float) -> None:
        """Send sensors and a small frame once a step, and leap to whenever a node has work."""
        link, config = self._link, self._config
        self._ticks = link.outbox(topics.CLOCK, NEWEST)
        self._wakes = link.inbox(topics.MOCK_WAKE, EVERY)
        self._wake_ns: dict[str, int] = {}
        shape, step_ns = lockstep_shape(config), to_ns(config.step_s)
        frames = frames_per_step(config)
        now_ns = frame_due_ns = start_ns = int(time.time()) * SECOND_NS
        sent = 0
        due_s = time.monotonic()
        while not link.stop.is_set():
            if now_ns == frame_due_ns:
                self._send_frame(now_ns, shape)
                if sent % frames == 0:
                    self._send_sensors(now_ns)
                sent += 1
                frame_due_ns = start_ns + sent * step_ns // frames
            self._ticks.send(_Clock(stamp(now_ns)))
            self._await_nodes(now_ns)
            self._person.look_after(waits=True)
            wakes = [ns for ns in self._wake_ns.values() if ns > now_ns + SHORTEST_TICK_NS]
            leap_ns = min([frame_due_ns, *wakes]) - now_ns
            due_s = max(due_s + leap_ns / SECOND_NS / speed, time.monotonic() - 0.1)
            while (early_s := due_s - time.monotonic()) > 0 and not link.stop.is_set():
                link.wait([], early_s)
            self._take_commands(now_ns)
            self._mock.advance(leap_ns / SECOND_NS)
            now_ns += leap_ns

    def _await_nodes(self, now_ns: int) -> None:
        """Wait until no node has work at this time, and give up on one that takes too long."""
        give_up_s = time.monotonic() + self._config.sim.patience_s
        timeout_s, repeat_s = 0.0, time.monotonic() + 0.1
        while not self._link.stop.is_set():
            self._link.wait([self._wakes], timeout_s)
            for data, _ in self._wakes.take():
                wake = unpack(topics.MOCK_WAKE, data)
                self._wake_ns[wake.frame_id] = stamp_ns(wake.stamp)
            busy = [name for name, wake_ns in self._wake_ns.items() if wake_ns <= now_ns]
            if not busy:
                return
            timeout_s, now_s = 1.0, time.monotonic()
            if now_s > give_up_s:
                for name in busy:
                    log.warning("going on without %s, which has stopped answering", name)
                    del self._wake_ns[name]
            elif now_s > repeat_s:  # the tick may have been lost
                self._ticks.send(_Clock(stamp(now_ns)))
                repeat_s = now_s + 0.1

    def _take_commands(self, time_ns: int) -> None:
        for topic, inbox in self._commands.items():
            for data, _ in inbox.take():
                if topic == self._output and data in self._echoes:
                    self._echoes.remove(data)
                else:
                    self._mock.command(topic, data)
        for inbox in self._pads:
            for data, _ in inbox.take():
                self._mock.hear_joy(unpack_joy(data), time_ns)
        self._send(self._mock.take_said())

    def _send_frame(self, time_ns: int, shape: tuple[int, int, int]) -> None:
        if frame := self._mock.frame(time_ns, shape):
            self._outboxes[self._camera].send(frame)
            if self._calibration:
                info = self._calibration.message(*shape[:2], time_ns)
                self._outboxes[topics.CALIBRATION].send(info)

    def _on_fault(self, name: str) -> tuple[bool, str]:
        refusal = self._mock.faults.ask_for(name)
        return not refusal, refusal or f"injecting {name}"

    def _stand(self, *, on_blocks: bool) -> tuple[bool, str]:
        self._mock.on_blocks = on_blocks
        return True, "the car is on blocks" if on_blocks else "the car is on the floor"

    def _tell_of_the_wheels(self) -> None:
        words = self._mock.wheels.words if self._mock.on_blocks else ""
        if words and words != self._wheels_told:
            log.info("wheels: %s", words)
        self._wheels_told = words

    def _send_sensors(self, time_ns: int) -> None:
        self._send(self._mock.sensors(time_ns))

    def _send(self, messages: dict[str, Any]) -> None:
        for topic, message in messages.items():
            self._outboxes[topic].send(message)
            if topic == self._output:
                self._echoes.append(message)
