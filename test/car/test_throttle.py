"""The speed cap, on cars that are stronger or weaker than the gate's first guess."""

import numpy as np
import pytest

from rc_car_rl.car.messages import Float32
from rc_car_rl.core.car import Command
from rig import BACK, FORWARD, PROFILES, Rig

COMMANDS = [FORWARD, BACK, Command(0.0, None, 0.6), Command(0.0, None, -0.6)]


def speeds_of(rig, command, seconds):
    speeds = []
    for _ in range(round(seconds / 0.05)):
        rig.run(command)
        speeds.append(abs(rig.body.speed_mps))
    return np.array(speeds)


def assert_within_a_fifth(speeds, cap_mps):
    assert speeds.max() <= 1.2 * cap_mps
    assert speeds[-10:].min() >= 0.8 * cap_mps


@pytest.mark.slow
@pytest.mark.parametrize("cap_mps", [0.2, 0.7])
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("profile", PROFILES)
def test_the_cap_holds_within_a_fifth(profile, command, cap_mps):
    rig = Rig(profile)
    rig.switches.cap_speed(cap_mps := max(cap_mps, rig.config.car.profile.least_mps))
    assert_within_a_fifth(speeds_of(rig, command, 1.6), cap_mps)


@pytest.mark.slow
@pytest.mark.parametrize("cap_mps", [0.2, 0.7])
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("motor_per_mps", [0.125, 0.4])
def test_it_holds_where_the_guess_at_the_motor_is_wrong(motor_per_mps, command, cap_mps):
    rig = Rig("rccar", f"gate.motor_per_mps={motor_per_mps}")
    rig.switches.cap_speed(cap_mps)
    assert_within_a_fifth(speeds_of(rig, command, 8), cap_mps)


@pytest.mark.slow
@pytest.mark.parametrize("first", COMMANDS[:2])
@pytest.mark.parametrize("then", COMMANDS[:2])
@pytest.mark.parametrize("profile", ["rccar", "f1tenth"])
def test_it_holds_once_a_fast_car_has_slowed_and_through_a_change_of_direction(
    profile, first, then
):
    rig = Rig(profile)
    rig.run(first, 2)
    rig.switches.cap_speed(0.3)
    rig.run(first, 0.5)
    assert_within_a_fifth(speeds_of(rig, then, 3), 0.3)


def test_a_car_that_was_held_is_back_under_the_cap_soon_after_it_comes_free():
    rig = Rig("rccar")
    rig.switches.cap_speed(0.2)
    for _ in range(20):
        rig.simulator.restore(rig.body.pose, 0.0, 0.0)
        rig.forged = {"encoder/both": Float32(0.0)}
        rig.run(BACK)
    rig.forged = {}
    assert_within_a_fifth(speeds_of(rig, BACK, 2)[10:], 0.2)
