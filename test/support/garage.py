"""`setup` on a mock whose wiring it can't know, with an owner who stands beside it. No ROS."""

import json
import math
import sys
import time
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from folders import CONFIGS
from pads import F710_D, MODELS
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.confirmed_pads import ConfirmedPads, pads_file
from rc_car_rl.car.gate import PERIOD_S
from rc_car_rl.car.messages import TYPESTORE
from rc_car_rl.car.second_pulse import SecondPulse
from rc_car_rl.core.car import Command, Message
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import Survey, TopicSurvey
from rc_car_rl.doctor.sensor_checks import SensorChecks
from rc_car_rl.setup.bench import Graph
from rc_car_rl.setup.progress import Progress
from rc_car_rl.setup.stages import Setup, folder_for
from rc_car_rl.sim.backends import open_simulator
from rc_car_rl.sim.gated_mock import GatedMock
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.mujoco import drivetrain, lenses
from rc_car_rl.sim.raycast import FLIPPED_S
from rc_car_rl.suggest.series import is_about

# What a real owner and a real gate take, in seconds, beside the car's own time.
ANSWER_S, CARRY_S, GATE_START_S, DOCTOR_S = 2.0, 15.0, 4.0, 10.0
_PRESS_TICKS = 6


class TrueCar(NamedTuple):
    config: Config  # the mock's
    pad: object
    lens: lenses.Lens | None = None
    upside_down: bool = False
    mirrored: bool = False

    @property
    def trim_rad(self):
        own_rad = drivetrain.TRIM_RAD if self.config.sim.backend == "mujoco" else 0.0
        return self.config.car.profile.trim_rad + own_rad


def car_of(keys, *overrides, pad=F710_D):
    return TrueCar(load_config(None, [f"car.profile={json.dumps(keys)}", *overrides]), pad)


def scrambled_car(base, seed, *overrides):
    """A car of that kind with signs, trim, ESC, delay, camera and gamepad drawn by the seed."""
    rng, profile = np.random.default_rng((seed, *base.encode())), shipped(base)
    keys = {"base": base, "wheelbase_m": 0.33, "commands": {}, "sensors": {}}
    for role, report in (("steer", "steer"), ("drive", "motor")):
        turn = int(rng.choice([-1, 1]))
        keys["commands"][role] = {"sign": turn * getattr(profile.commands, role).sign}
        if profile.teleop:
            keys.setdefault("teleop", {})[role] = keys["commands"][role]
        if getattr(profile.sensors, report):
            keys["sensors"][report] = {"sign": int(rng.choice([-1, 1]))}
    for role in ("speed", "heading"):
        if getattr(profile.sensors, role):
            keys["sensors"][role] = {"sign": int(rng.choice([-1, 1]))}
    if profile.sensors.acceleration:
        keys["sensors"]["acceleration"] = {"up": str(rng.choice(["z", "-z", "y", "-x"]))}
    if profile.sensors.scan:
        yaw_rad = float(rng.choice([0, 0, math.pi]))
        keys["sensors"]["scan"] = {"yaw_rad": yaw_rad, "upside_down": bool(rng.random() < 0.3)}
    keys["trim_rad"] = round(rng.uniform(-0.1, 0.06), 3)
    keys["command_delay_s"] = 0.05 * int(rng.integers(5))
    keys["least_mps"] = max(profile.least_mps, round(rng.uniform(0, 0.45), 2))
    if profile.commands.drive.unit == "share":
        keys |= {"reverse": str(rng.choice(["at_once", "second_pulse"])), "pwm": None}
        keys["motor_per_mps"] = round(math.exp(rng.uniform(math.log(0.08), math.log(0.35))), 3)
        keys["dead_motor"], keys["dead_reverse_motor"] = rng.uniform(0, 0.2, 2).round(3).tolist()
        keys["max_steer_rad"] = round(rng.uniform(0.3, 0.48), 2)
    is_wide = rng.random() < 0.6
    lens = lenses.LENSES["cheap" if is_wide else "pi"]._replace(
        view_deg=round(rng.uniform(100, 135) if is_wide else rng.uniform(58, 85)),
        tilt_deg=round(rng.uniform(0, 22)),
        delay_s=0.02 * int(rng.integers(1, 8)),
    )
    pad = F710_D if profile.teleop else list(MODELS.values())[rng.integers(len(MODELS))]
    way = rng.random()
    car = car_of(keys, "sim.backend=mujoco", f"seed={seed}", *overrides, pad=pad)
    return car._replace(lens=lens, upside_down=way < 0.2, mirrored=way > 0.9)


def mock_of(car):
    if loaded := sys.modules.get("rc_car_rl.sim.mujoco.simulator"):
        loaded._STAGES.clear()  # They are shared by seed, whatever their lens.
    mux_config = CONFIGS / "f1tenth_mux.yaml" if car.config.car.profile.stack == "f1tenth" else None
    with patch.dict(lenses.LENSES, {"cheap": car.lens} if car.lens else {}):
        mock = Mock(car.config, open_simulator(car.config), mux_config=mux_config)
    draw, last = mock.body.view, {}
    rows, columns = (-1 if car.upside_down else 1), (-1 if car.upside_down != car.mirrored else 1)

    def view(shape):
        # Drawing is most of the work, and on blocks only a camera-only gate looks at the picture.
        if not (mock.on_blocks and car.config.car.profile.sensors.speed and shape in last):
            last[shape] = draw(shape)[::rows, ::columns]
        return last[shape].copy()

    mock.body.view = view
    return mock


class Garage:
    """Both the bench and the owner. ``answers`` replace what the owner would truly say."""

    def __init__(self, car, car_name=None, **answers):
        answers["car"] = car_name
        self.car, self.answers, self.said, self.asked = car, answers, [], []
        self.mock = mock_of(car)
        self.rig = GatedMock(car.config, self.mock, (90, 160, 3))
        self.rig.start_gate(car.config, armed=False)
        self.rig.kill_gate()
        self._namespace, self._has_hit = car.config.car.namespace, False
        self.mock.touches.on_contact = self._on_contact
        self._pulse, self._obey, self.mock.command = (
            SecondPulse(),
            self.mock.command,
            self._as_pwm_car,
        )
        self.seconds = self.simulating_s = self.fastest_mps = 0.0
        self.touches, self.moved_unasked = 0, False
        self._types, self._hands, self._seen, self._start = {}, [], [], self.mock.body.pose
        self._is_asked_to_move = self._is_to_crash = False
        self._first_turn = self._gates_config = None

    def set_up(self, out, progress=None):
        return Setup(self, self, out, progress or Progress.read(folder_for(out))).run()

    def graph(self):
        codec = self.mock.codec
        spoken = {self._full(topic): stream.type for topic, stream in codec.heard.items()}
        spoken |= {self._full("joy"): topics.JOY} if self.car.pad else {}
        heard = {self._full(t): codec.types[t] for t in self.mock.obeyed if t in codec.written}
        return Graph(spoken, heard)

    def stand(self, on_blocks):
        pass

    def listen_to(self, types):
        self._types |= types

    def start_gate(self, config):
        if config == self._gates_config:
            return
        was, self._gates_config = self.rig.gate, config
        self.rig.start_gate(config, armed=False, confirmed=ConfirmedPads(pads_file()))
        if was.switches.estopped:
            self.rig.gate.switches.estop()
        self.seconds += GATE_START_S
        for _ in range(4):
            self.tick(None)

    def kill_gate(self):
        self._gates_config = None
        self.rig.kill_gate()

    def switch(self, name):
        gate = self.rig.gate
        if name == "arm" and (refusal := gate.refusal_to_arm(self.rig.now_ns)):
            return refusal
        return "" if getattr(gate.switches, name)() else "refused"

    def forget(self):
        pass

    def tick(self, request, *, freed=False):
        rig, pad = self.rig, self.car.pad
        if pad:
            pressed, axes = self._hands.pop(0) if self._hands else (self._held(), ())
            rig.joy = pad.joy(*pressed, axes=axes)
        start_s = time.process_time()
        messages = rig.tick(request, freed=freed)
        self.simulating_s += time.process_time() - start_s
        if pad:
            messages.append(
                Message("joy", rig.now_ns, bytes(TYPESTORE.serialize_cdr(rig.joy, topics.JOY)))
            )
        self.seconds += PERIOD_S
        self._watch()
        return [message._replace(topic=self._full(message.topic)) for message in messages]

    def missed_periods(self):
        return 0

    def checks(self, config, computer=False):
        self.seconds += DOCTOR_S
        names = {*config.joystick.topics, *(s.topic for s in config.car.profile.streams().values())}
        heard = {name: TopicSurvey() for name in names}
        by_full_name = {topics.full_name(config.car.namespace, name): heard[name] for name in names}
        for tick in range(10):
            for topic, _, body in self.tick(None):
                with suppress(KeyError):
                    by_full_name[topic].bodies.append(body)
                    by_full_name[topic].times_s.append(tick * PERIOD_S)
        return list(SensorChecks(Survey(0.5, heard, {}), config))

    def tell(self, text):
        self.said.append(text)
        words = text.replace(",", " ").replace(".", " ").split()
        for word, name in pairwise(words):
            if word.lower() == "press" and name in self.car.pad.buttons:
                self._use_pad((name, *self._held()), ())
        if "left stick" in text:
            self._use_pad((), (1.0,) if "stick left" in text else (0.0, 1.0))
        if text.startswith("Lift its nose"):
            self.mock.faults.ask_for("flip")
        if text.startswith("Put it back"):
            self._wait(FLIPPED_S + 0.5)
        if "where it started" in text:
            self._place(self._start)

    def ask(self, key, question, choices):
        self.asked.append(key)
        seen, self._is_asked_to_move = self._seen, key in ("go", "in person")
        self.seconds += ANSWER_S
        if key == "go":
            self._seen = []
            self._wait(0.2)
        if key == "on_blocks":
            self.mock.on_blocks = True
        if key in ("on_floor", "bump"):
            self.mock.on_blocks, self._is_to_crash = False, key == "bump"
            self._place(self._spot(facing_a_wall=key == "bump"))
            self._start, self._first_turn = self.mock.body.pose, None
        if key == "go" and "curve to the left" in question:
            self._first_turn = self._seen
        if (answer := self.answers.get(key)) is not None:
            return answer(self) if callable(answer) else answer
        return self._true_answer(key, question, choices, seen)

    def says_stop(self):
        return False

    def test_drive(self, config):
        """Return the true (speed_mps, curvature) for requests to go left, straight, and back."""
        self.mock.on_blocks, self._is_asked_to_move = False, True
        self.stops = set()
        spot, found = self._spot(facing_a_wall=False), []
        speed_mps, half_rad = config.goal.speed_mps, config.car.max_steer_rad / 2
        back = Command(0.0, None, config.reset.backup_motor)
        for request in Command(half_rad, speed_mps), Command(0.0, speed_mps), back:
            if request is not back:
                self._place(spot)
                self.kill_gate()
                self.start_gate(config)
            self.switch("release")
            self.switch("arm")
            poses = []
            for _ in range(round(2.2 / PERIOD_S)):
                self.tick(request)
                poses.append(self.mock.body.pose)
                self.stops |= set(self.rig.output.reasons)
            (x, y, yaw), (end_x, end_y, end_yaw) = poses[-round(0.8 / PERIOD_S) - 1], poses[-1]
            ahead = (end_x - x) * math.cos(yaw) + (end_y - y) * math.sin(yaw)
            metres = math.copysign(math.hypot(end_x - x, end_y - y), ahead)
            found.append((metres / 0.8, math.remainder(end_yaw - yaw, math.tau) / (metres or 1)))
            self.switch("disarm")
            self._wait(0.5)
        return found

    def _true_answer(self, key, question, choices, seen):
        rolling = [wheels for wheels in seen if abs(wheels.speed_mps) > 0.05]
        if key == "turned":
            if "at the end" in question:
                rolling = [wheels for wheels in seen[-20:] if abs(wheels.speed_mps) > 0.05]
            if len(rolling) < 8:
                return "still"
            return "forward" if rolling[-1].speed_mps > 0 else "backward"
        if key == "pointed":
            return "left" if np.mean([wheels.steer_rad for wheels in rolling]) > 0 else "right"
        if key == "went":
            first = next(wheels for wheels in self._first_turn if abs(wheels.speed_mps) > 0.2)
            return (
                "yes"
                if (first.speed_mps if "forward" in question else first.steer_rad) > 0
                else "no"
            )
        if key == "stopped":
            return "yes" if rolling and abs(seen[-1].speed_mps) < 0.05 else "no"
        if key == "moved":
            return "yes" if len(rolling) > 15 else "no"
        if key == "hit":
            return "yes" if self._has_hit else "no"
        return {"scale": "1:10", "gamepad": "yes" if self.car.pad else "no"}.get(key, choices[0])

    def _held(self):
        is_needed = self.car.config.car.profile.teleop and self._is_asked_to_move
        return ("RB",) if is_needed else ()

    def _use_pad(self, pressed, axes):
        self.seconds += ANSWER_S
        rest = [(self._held(), ())] * _PRESS_TICKS
        self._hands += [*rest, *[(pressed, axes)] * _PRESS_TICKS, *rest[:1]]

    def _wait(self, seconds):
        for _ in range(round(seconds / PERIOD_S)):
            self.tick(None)

    def _watch(self):
        self._seen.append(wheels := self.mock.wheels)
        if not self.mock.on_blocks:
            self.fastest_mps = max(self.fastest_mps, abs(wheels.speed_mps))
        self.moved_unasked |= abs(wheels.speed_mps) > 0.1 and not self._is_asked_to_move

    def _as_pwm_car(self, topic, body):
        """Pass a command on, with the second pulse that the gate leaves to `pwm_car`."""
        profile, codec = self.rig.config.car.profile, self.rig.codec
        drive = profile.commands.drive
        if profile.pwm and profile.reverse == "second_pulse" and topic == drive.topic:
            share = self._pulse.output(codec.value(drive, body), PERIOD_S)
            body = codec.encode([(drive, share)], 0)[topic]
        self._obey(topic, body)

    def _on_contact(self, contact):
        self._has_hit = True
        self.touches += contact.is_new and not (self._is_to_crash or self.mock.on_blocks)

    def _place(self, pose):
        self.mock.body.simulator.restore(pose, 0.0, 0.0)
        self.seconds += CARRY_S
        self._wait(0.3)
        self._has_hit = False

    def _spot(self, *, facing_a_wall):
        """A pose with room for the moves, or as near to that as the world has."""
        simulator, rng = self.mock.body.simulator, np.random.default_rng(self.car.config.seed)
        world = getattr(simulator, "world", None) or simulator._world
        clear_m = world.clearance * world.resolution_m
        cells = rng.choice(np.argwhere(clear_m > 0.4), 4000)
        places = (cells[:, 1] + 0.5 + 1j * (cells[:, 0] + 0.5)) * world.resolution_m
        ways = np.exp(1j * rng.uniform(-np.pi, np.pi, len(places)))

        def room_m(points):
            at = (places[:, None] + ways[:, None] * np.ravel(points)) / world.resolution_m
            rows, columns = (
                np.clip(part.astype(int), 0, size - 1)
                for part, size in zip((at.imag, at.real), clear_m.shape, strict=True)
            )
            return clear_m[rows, columns]

        if facing_a_wall:
            scores = room_m([-0.3, 0, 0.3, 0.6, 0.9]).min(1).clip(max=0.3) - room_m(
                1.3 + 0.15j * np.arange(-2, 3)
            ).max(1)
        else:
            along_m, curves = (
                np.linspace(-0.5, 2, 12),
                np.array([[-1.5], [-0.7], [0.01], [0.7], [1.5]]),
            )
            scores = room_m((np.exp(1j * curves * along_m) - 1) / (1j * curves)).min(1)
        best = scores.argmax()
        return world.to_map(places[best].real, places[best].imag, float(np.angle(ways[best])))

    def _full(self, topic):
        return topics.full_name(self._namespace, topic)


def drives_as_told(garage, config):
    """Whether it goes forward at its speed, straight, left by about the right curve, and back."""
    (_, left), (speed_mps, straight), (back_mps, _) = garage.test_drive(config)
    wanted = math.tan(config.car.max_steer_rad / 2) / config.wheelbase_m
    is_at_speed = is_about(speed_mps, config.goal.speed_mps, 1.5) and speed_mps > 0
    return (
        is_at_speed
        and abs(straight) < 0.1
        and is_about(left, wanted, 1.5)
        and left > 0
        and -1 < back_mps < -0.2
    )


def wrong_keys(config, car):
    """The keys in which a config is further from the car's truth than driving can bear."""
    ours, true = config.car.profile, car.config.car.profile
    streams, wrong = ours.streams(), {}

    def compare(key, found, truth, within):
        if found is None or abs(found - truth) > within:
            wrong[key] = found, truth

    for key, stream in true.streams().items():
        for part in ("sign", "up", "upside_down"):
            if key in streams and getattr(streams[key], part, 0) != getattr(stream, part, 0):
                wrong[f"car.profile.{key}.{part}"] = (
                    getattr(streams[key], part),
                    getattr(stream, part),
                )
        if key in streams and hasattr(stream, "scale"):
            compare(
                f"car.profile.{key}.scale", streams[key].scale, stream.scale, 0.15 * stream.scale
            )
    if true.sensors.scan:
        off_rad = math.remainder(ours.sensors.scan.yaw_rad - true.sensors.scan.yaw_rad, math.tau)
        compare("car.profile.sensors.scan.yaw_rad", off_rad, 0, 0.1)
        compare(
            "car.profile.sensors.scan.front_m",
            ours.sensors.scan.front_m,
            true.sensors.scan.front_m,
            0.05,
        )
    if ours.reverse != true.reverse:
        wrong["car.profile.reverse"] = ours.reverse, true.reverse
    compare("car.profile.trim_rad", ours.trim_rad, car.trim_rad, 0.02)
    compare("car.profile.wheelbase_m", ours.wheelbase_m, true.wheelbase_m, 0.15 * true.wheelbase_m)
    compare(
        "car.profile.max_steer_rad",
        ours.max_steer_rad,
        true.max_steer_rad,
        0.15 * true.max_steer_rad,
    )
    compare("car.profile.command_delay_s", ours.command_delay_s, true.command_delay_s, 0.08)
    least_mps = max(true.least_mps, drivetrain.DEAD_BAND_MPS if car.lens else 0)
    compare("car.profile.least_mps", ours.least_mps, least_mps + 0.08, 0.12)
    if true.commands.drive.unit == "share":
        compare(
            "car.profile.motor_per_mps",
            ours.motor_per_mps,
            true.motor_per_mps,
            0.25 * true.motor_per_mps,
        )
        for key in ("dead_motor", "dead_reverse_motor"):
            compare(f"car.profile.{key}", getattr(ours, key), getattr(true, key), 0.025)
    if true.sensors.camera and car.lens:
        camera = config.camera
        compare("camera.view_deg", camera.view_deg, car.lens.view_deg, 0.15 * car.lens.view_deg)
        compare("camera.tilt_deg", camera.tilt_deg, car.lens.tilt_deg, 4)
        compare("camera.delay_s", camera.delay_s, car.lens.delay_s, 0.06)
        compare("camera.upside_down", camera.upside_down, car.upside_down, 0)
        compare("camera.mirrored", camera.mirrored, car.mirrored, 0)
    return wrong
