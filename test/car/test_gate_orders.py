"""Faults, restarts, buttons and requests in any order, against a record of what was done."""

from collections import Counter

import numpy as np
import pytest

from pads import joy
from rc_car_rl.car.gate import PERIOD_S
from rc_car_rl.car.messages import Int32
from rc_car_rl.car.switch_file import SwitchFile
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import STOP
from rig import BACK, FORWARD, Rig
from test_gate import TAKEOVER
from test_gate_latch import CAMERA
from test_lift import tilt

TROUBLES = "flip", "battery", "lifted", "camera", "late frames", "no requests", "replay", "pad"
# How long each may last before it must have disarmed. The slow ones count once the car has moved.
SUDDEN = {"flip": 0, "battery": 0, "lifted": 0.5}
SLOW = {"camera": 2.7, "late frames": 2.2, "no requests": 2.6, "replay": 2.6, "pad": 2.7}


class Day:
    """Knows of the gate only its commands, and when the gamepad has armed or released it."""

    def __init__(self, seed, file):
        self.rng, self.rig, self.file = np.random.default_rng(seed), Rig(armed=False), file
        self.switch_file = SwitchFile(file)
        self.lasted_s, self.stopped_by, self.is_estopped = {}, "start", False
        self.has_moved = self.was_requested = self.has_pad = False
        self.cap_mps, self.seen, self.armed_with, self.last_pad = np.inf, Counter(), set(), joy()

    def live(self):
        usual = [self.drive] * 8 + [self.arm] * 4 + [self.mend] * 3 + [self.trouble] * 5
        usual += [self.go_on] * 3
        rare = [self.release, self.release, self.estop, self.disarm, self.restart, self.freeze]
        rare += [self.press, self.take_over, self.another_gate, self.cap]
        self.rng.choice(usual + rare)()

    def drive(self):
        command = (FORWARD, FORWARD, BACK, STOP)[self.rng.integers(4)]
        for _ in range(self.rng.choice((2, 12, 56) if self.lasted_s else (2, 6))):
            self.tick(command)

    def tick(self, command, pad=None):
        rig, troubles = self.rig, self.lasted_s
        rig.forged = {}
        if "lifted" in troubles:
            tilt(rig, 60)
        rig.forged["collision/flip"] = Int32("flip" in troubles)
        rig.forged["battery/low"] = Int32("battery" in troubles)
        rig.silent = {CAMERA} if "camera" in troubles else set()
        rig.frame_delay_s = 1.0 if "late frames" in troubles else 0.0
        rig.request_age_s = 30.0 if "replay" in troubles else 0.0
        rig.joy = None if "pad" in troubles else pad or joy()
        rig.simulator.state[:3] = 20, 3, 0
        armings = rig.switches.armings
        rig.run(None if "no requests" in troubles else command)
        self.switch_file.keep(rig.switches, rig.gate.limit_mps)
        self.has_pad |= bool(rig.joy)
        if rig.switches.armings != armings:
            assert pad
            self.note_arming()
        self.last_pad = rig.joy or self.last_pad
        is_taken_over = self.last_pad.buttons[TAKEOVER] and troubles.get("pad", 0) < 0.5
        for name in troubles:
            troubles[name] += PERIOD_S
            is_driven_home = name in self.armed_with and is_taken_over
            if self.must_disarm(name) and not is_driven_home:
                self.stopped_by = self.stopped_by or name
        self.seen[self.stopped_by] += 1
        _, speed_mps, motor = rig.outputs[-1].command
        if speed_mps or motor:
            assert not self.stopped_by
            assert not self.is_estopped
            assert abs(speed_mps) <= self.cap_mps or not self.is_by_speed(command, pad)
            self.has_moved, self.was_requested = True, self.was_requested or not pad
            self.seen["moving"] += 1
            troubles.update(dict.fromkeys(troubles.keys() & SLOW, 0.0))

    def is_by_speed(self, command, pad):
        return command is FORWARD and not pad and not {"no requests", "replay"} & set(self.lasted_s)

    def must_disarm(self, name):
        if name in SUDDEN:
            return self.lasted_s[name] > SUDDEN[name]
        counts = {"no requests": self.was_requested, "replay": self.was_requested}
        counts["pad"] = self.has_moved and self.has_pad
        return counts.get(name, self.has_moved) and self.lasted_s[name] > SLOW[name]

    def note_arming(self):
        self.stopped_by, self.was_requested, self.has_pad = "", False, False
        self.armed_with = self.lasted_s.keys() & SUDDEN
        self.lasted_s.update(dict.fromkeys(self.lasted_s.keys() & SLOW, 0.0))

    def trouble(self):
        self.lasted_s.setdefault(str(self.rng.choice(TROUBLES)), 0.0)
        self.drive()

    def mend(self):
        self.lasted_s.clear()
        self.armed_with.clear()
        self.drive()

    def go_on(self):
        for step in self.mend, self.release, self.arm, self.drive:
            step()

    def arm(self):
        """Also where the service would refuse, as the gamepad's button may."""
        self.rig.switches.arm()
        if not self.is_estopped:
            self.note_arming()

    def disarm(self):
        self.rig.switches.disarm()
        self.stopped_by = "disarm"

    def estop(self):
        self.rig.switches.estop()
        self.stopped_by, self.is_estopped = "e-stop", True
        self.tick(FORWARD)

    def release(self):
        self.is_estopped &= not self.rig.switches.release()

    def cap(self):
        self.cap_mps = self.rng.choice((0.3, 0.8, 2.0))
        self.rig.switches.cap_speed(self.cap_mps)
        self.tick(STOP)

    def press(self):
        button = self.rng.choice([n for n in range(11) if n != TAKEOVER])
        for pad in joy(), joy(button), joy():
            self.tick(STOP, pad)
            self.is_estopped = self.rig.switches.estopped
            self.stopped_by = "e-stop" if self.is_estopped else self.stopped_by

    def take_over(self):
        """The person may drive whatever the sensors say, so the count starts again after them."""
        for _ in range(6):
            self.lasted_s.update(dict.fromkeys(self.lasted_s.keys() & SLOW, 0.0))
            self.tick(FORWARD, joy(TAKEOVER, axes=(0, self.rng.uniform(0.2, 1))))

    def freeze(self):
        self.rig.freeze(self.rng.choice((0.35, 3)))
        if self.rig.outputs[-1].command.motor:
            self.stopped_by = "freeze"

    def another_gate(self):
        self.rig.gate.hear_another_gate(self.rig.now_ns)
        self.stopped_by = "another gate"
        self.tick(FORWARD)

    def restart(self):
        self.tick(STOP)
        self.switch_file.close()
        self.switch_file = SwitchFile(self.file)
        self.rig.switches = Switches(self.rig.config.joystick, armed=False)
        self.switch_file.restore(self.rig.switches)
        self.rig.start_gate()
        self.stopped_by, self.has_moved, self.was_requested = "restart", False, False
        self.lasted_s = dict.fromkeys(self.lasted_s, 0.0)


@pytest.mark.parametrize("seed", range(3))
def test_no_command_moves_the_car_without_an_arming_after_the_last_latched_stop(seed, tmp_path):
    day = Day(seed, tmp_path / "gate.json")
    for _ in range(500):
        day.live()
    day.switch_file.close()
    assert day.seen["moving"] > 100
    assert len(day.seen) > 10
