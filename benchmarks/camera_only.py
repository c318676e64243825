"""A car with only a camera, on the mock in MuJoCo's office, beside cars that have more.

`crashes` drives among things for a while, and then steers at random until it touches one. The
gate's own code hears that one drive as each kind of car would. `driving` learns and is scored.
`tubs` proposes crashes in Donkeycar tubs, and says at which records.
"""

import argparse
import math
import os
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from machine import describe
from pooling import Trial, add_trial_flags, pooled_trials, print_found
from rc_car_rl import load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.watch import PICTURE, Watch
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.proposals import propose_crashes
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.gated_car import FRAME_SHAPE
from rc_car_rl.sim.mock import Mock

CAMERA_ONLY = "{base: cmd_vel, sensors: {speed: null, heading: null, acceleration: null}}"
SPEED_ONLY = "{base: cmd_vel, sensors: {heading: null, acceleration: null}}"
TICK_S, TICKS_A_FRAME = 0.01, 5
IN_TIME_S, LATE_S = 0.75, 1.5
# An alarm that comes this long before a touch belongs to it, as in detectors.py.
EARLY_S = 0.25
LONGEST_DRIVE_S, MOST_CAREFUL_S = 40.0, 16.0
LOOKS_RAD = np.linspace(-0.9, 0.9, 7)


@dataclass
class Listener:
    """One kind of car's detectors, and how they have done."""

    config: Config
    is_faked: bool = False  # its speed is what it was told
    looks: bool = True
    delays_s: list[float] = field(default_factory=list)  # infinite for a miss
    false_alarms: Counter[str] = field(default_factory=Counter)
    alarms: list[tuple[float, str]] = field(default_factory=list)  # in the present drive
    cpu_s: float = 0.0

    def __post_init__(self) -> None:
        self.watch = Watch(codec_of(self.config.car.profile), self.config)
        if not self.looks:
            self.watch.camera = None

    def judge(self, touch_s: float) -> None:
        last_s = -math.inf
        for time_s, name in self.alarms:
            if time_s < touch_s - EARLY_S and time_s > last_s + LATE_S:
                self.false_alarms[name] += 1
            last_s = time_s
        if touch_s < math.inf:
            delays_s = [time_s - touch_s for time_s, _ in self.alarms]
            self.delays_s.append(min((s for s in delays_s if s >= -EARLY_S), default=math.inf))


class Course:
    def __init__(self, keys: list[str]) -> None:
        def config(profile: str) -> Config:
            return load_config(None, [f"car.profile={profile}", *keys])

        self.config = config("cmd_vel")
        self.mock, self._rng = Mock(self.config), np.random.default_rng(self.config.seed)
        self.mock.touches.on_contact = lambda contact: self._touch()
        self.listeners = {
            "only a camera": Listener(config(CAMERA_ONLY)),
            "a faked speed, checked by the picture": Listener(config(SPEED_ONLY), is_faked=True),
            "peer: a faked speed alone": Listener(config(SPEED_ONLY), is_faked=True, looks=False),
            "peer: odometry and an IMU": Listener(self.config, looks=False),
        }
        self.ticks, self.free_s, self._touch_s = 0, 0.0, math.inf

    def drive_once(self) -> None:
        self._hold(0.0, 0.0, 0.5)
        self.mock.put_back()
        self._hold(0.0, 0.0, 0.5)
        for listener in self.listeners.values():
            listener.alarms.clear()
        start_s, self._touch_s = self._now_s, math.inf
        careful_until_s = start_s + self._rng.uniform(0, MOST_CAREFUL_S)
        while self._now_s < min(start_s + LONGEST_DRIVE_S, self._touch_s + LATE_S):
            steer = self._rng.uniform(-1, 1)
            if self._now_s < careful_until_s:
                room_m = np.minimum(self.mock.body.distances_m(LOOKS_RAD), 3)
                steer = float(np.clip(room_m @ LOOKS_RAD / 2 + 0.4 * steer, -1, 1))
            config = self.config
            self._hold(steer * config.action.max_steer_rad, config.goal.speed_mps, config.step_s)
        self.free_s += min(self._now_s, self._touch_s) - start_s
        for listener in self.listeners.values():
            listener.judge(self._touch_s)

    @property
    def _now_s(self) -> float:
        return self.ticks * TICK_S

    def _touch(self) -> None:
        self._touch_s = min(self._touch_s, self._now_s)

    def _hold(self, steer_rad: float, speed_mps: float, duration_s: float) -> None:
        mock, codec, car = self.mock, self.mock.codec, self.config.car
        command, wheels, camera = (
            Command(steer_rad, speed_mps),
            codec.sensors.speed,
            codec.sensors.camera,
        )
        assert wheels and camera
        values = codec.drive_values(car.profile.commands, command, car.max_steer_rad)
        for topic, data in codec.encode(values, 0).items():
            mock.command(topic, data)
        for listener in self.listeners.values():
            listener.watch.drive(command)
        faked = codec.encode([(wheels, speed_mps)], 0)
        for _ in range(round(duration_s / TICK_S)):
            mock.advance(TICK_S)
            self.ticks += 1
            now_ns = to_ns(100 + self._now_s)
            sent = mock.sensors(now_ns)
            if self.ticks % TICKS_A_FRAME == 0:
                sent[camera.topic] = codec.pack(camera.topic, mock.frame(now_ns, FRAME_SHAPE))
            for listener in self.listeners.values():
                self._tell(listener, sent | faked if listener.is_faked else sent, now_ns)

    def _tell(self, listener: Listener, sent: dict[str, object], now_ns: int) -> None:
        watch, start_s = listener.watch, time.process_time()
        for topic in watch.topics.keys() & sent.keys():
            watch.hear(topic, sent[topic], now_ns)
        if self.ticks % TICKS_A_FRAME == 0:
            stops = watch.take_hits() | ({PICTURE} & {*watch.stale(now_ns)})
            stops |= {"lifted"} if watch.lift.is_lifted else set()
            listener.alarms += [(self._now_s, name) for name in sorted(stops)]
        listener.cpu_s += time.process_time() - start_s


def crashes(arguments: argparse.Namespace) -> None:
    for speed_mps in arguments.speeds:
        keys = ["sim.backend=mujoco", f"car.speed_mps={speed_mps}", *arguments.set]
        courses = [Course([*keys, f"{seed=}"]) for seed in arguments.seeds]
        for course in courses:
            for _ in range(arguments.drives):
                course.drive_once()
        minutes = sum(course.free_s for course in courses) / 60
        frames = sum(course.ticks for course in courses) / TICKS_A_FRAME
        print(f"at {speed_mps} m/s, with {minutes:.1f} minutes of touching nothing")
        for name in courses[0].listeners:
            listeners = [course.listeners[name] for course in courses]
            delays_s = np.array([delay_s for each in listeners for delay_s in each.delays_s])
            false_alarms = sum((each.false_alarms for each in listeners), Counter[str]())
            print(
                f"  {name}: of {len(delays_s)} touches, {(delays_s <= IN_TIME_S).sum()} told in "
                f"{IN_TIME_S} s and {(delays_s <= LATE_S).sum()} in {LATE_S} s; median "
                f"{np.median(delays_s):.2f} s; false alarms: {dict(false_alarms) or 0}; "
                f"{1000 * sum(each.cpu_s for each in listeners) / frames:.1f} ms of CPU a frame",
                flush=True,
            )


def driving(arguments: argparse.Namespace) -> None:
    def trial(name: str, profile: str) -> Trial:
        changes = ["sim.backend=mujoco", f"car.profile={profile}", *arguments.set]
        given = {"episodes": arguments.episodes, "minutes": [arguments.minutes], "changes": changes}
        return Trial(name, "learned", given)

    trials = {
        "camera": trial("only a camera", CAMERA_ONLY),
        "odometry": trial("peer: true speed, heading and touches", "cmd_vel"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        out = (arguments.keep or Path(scratch)).absolute()
        chosen = [trials[car] for car in arguments.cars]
        print_found(pooled_trials(chosen, arguments.seeds, out, arguments.workers))


def tubs(arguments: argparse.Namespace) -> None:
    for recording in find_recordings(arguments.tubs):
        with tempfile.TemporaryDirectory() as scratch:
            config = load_config(None, arguments.set)
            catalog = ingest(
                [recording], RunDir(Path(scratch)), ReadOptions(config, rate_hz=arguments.rate)
            ).catalog
            found = propose_crashes(catalog.entries, config)
        seconds = sum(entry.seconds for entry in catalog.entries)
        records = ", ".join(f"{each.frames[0]} to {each.frames[1]}" for each in found)
        print(
            f"{recording.path.name}: {len(found)} in {seconds:.0f} s; records: {records or 'none'}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="*", choices=("crashes", "driving"), default=("crashes", "driving")
    )
    parser.add_argument("--tubs", nargs="+", type=Path, default=[], metavar="TUB")
    parser.add_argument("--rate", type=float, metavar="HZ", help="of tubs with no timestamps")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--speeds", nargs="+", type=float, default=[1.2, 0.6], metavar="M/S")
    parser.add_argument("--drives", type=int, default=30, help="for each seed and speed")
    parser.add_argument(
        "--cars", nargs="+", choices=("camera", "odometry"), default=("camera", "odometry")
    )
    parser.add_argument("--minutes", type=int, default=30, help="of driving in training")
    add_trial_flags(parser, 40)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print(describe())
    tubs(arguments)
    for part in arguments.parts:
        {"crashes": crashes, "driving": driving}[part](arguments)


if __name__ == "__main__":
    main()
