"""A car that is picked up, against what a car on its wheels feels."""

import math

import numpy as np
import pytest

from rc_car_rl import load_config
from rc_car_rl.car import layout
from rc_car_rl.car.lift import LiftDetector
from rc_car_rl.car.messages import Int32
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile import GRAVITY_MPS2 as G
from rig import BACK, FORWARD
from test_gate import driving
from test_gate_latch import assert_needs_a_person

DETECT = load_config().detect


def tilt(rig, degrees):
    imu, angle = rig.codec.sensors.acceleration, math.radians(degrees)
    up = G * math.cos(angle) * (-1 if imu.up[0] == "-" else 1)
    rig.forged = rig.codec.encode([(imu, (G * math.sin(angle), 0.0, up))], 0)


@pytest.mark.parametrize("profile", ["rccar", "f1tenth", "cmd_vel"])
def test_a_car_that_is_held_nose_up_stops_and_a_knock_starts_no_backup(profile):
    rig = driving(profile)
    tilt(rig, 60)
    assert rig.until("lifted") < 0.5
    assert "picked up" in rig.gate.refusal_to_arm(rig.now_ns)
    rig.gate.watch.hear("collision/jolt", Int32(1), rig.now_ns)
    rig.run(BACK, 1)
    assert not any(output.command.motor for output in rig.outputs[-21:])
    rig.forged = {}
    assert_needs_a_person(rig, "lifted")


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["rccar", "f1tenth", "cmd_vel"])
@pytest.mark.parametrize("degrees", [15, 30, -30])
def test_a_ramp_is_no_lift(profile, degrees):
    rig = driving(profile)
    tilt(rig, degrees)
    assert rig.run(FORWARD, 4) == set()
    rig.forged = {}
    assert rig.run(FORWARD, 2) == set()


def test_a_car_on_its_side_is_stopped_though_its_own_flag_waits_for_its_back():
    rig = driving()
    tilt(rig, 90)
    assert rig.until("lifted") < 1


def test_a_rollover_is_still_a_crash():
    rig = driving("cmd_vel")
    tilt(rig, 90)
    assert "lifted" not in rig.run(FORWARD, 2)
    assert rig.switches.disarmed_by == "flip"


@pytest.mark.parametrize(("degrees", "cause"), [(25, ""), (60, "lifted")])
def test_with_no_accelerometer_the_headings_quaternion_shows_a_tilt(degrees, cause):
    heading = "{topic: imu, type: sensor_msgs/Imu, field: orientation}"
    rig = driving(f"{{base: cmd_vel, sensors: {{acceleration: null, heading: {heading}}}}}")
    imu = layout.blank(rig.codec.store, "sensor_msgs/msg/Imu")
    half = math.radians(degrees) / 2
    imu.orientation.y, imu.orientation.w = -math.sin(half), math.cos(half)
    rig.forged = {"imu": imu}
    rig.run(FORWARD, 1)
    assert rig.switches.disarmed_by == cause


def is_taken_for_a_lift(feeling, *, standing, hz=50, noise=0.1, scale=1.0, config=DETECT):
    """``feeling`` gives the forward and upward acceleration at a time, which starts at -2 s."""
    lift, rng, found = LiftDetector(config), np.random.default_rng(0), False
    for time_s in np.arange(-2, 6, 1 / hz):
        forward, left, up = scale * np.insert(feeling(time_s), 1, 0) + rng.normal(0, noise, 3)
        lift.feel(math.hypot(forward, left), up, to_ns(10 + time_s), is_standing=standing)
        found |= lift.is_lifted
    return found


def raised(metres, seconds):
    peak = metres * math.tau / seconds**2
    return lambda t: (0.0, G + peak * math.sin(math.tau * t / seconds) * (0 < t < seconds))


def ramp(degrees, speed_mps, seconds):
    """The car pitches up within its wheelbase, climbs, and levels off."""
    turn_s, angle = 0.33 / speed_mps, math.radians(degrees)

    def pitch(t):
        return np.interp(t, (0, turn_s, seconds, seconds + turn_s), (0, angle, angle, 0))

    def feeling(t):
        rate = (pitch(t + 1e-3) - pitch(t)) / 1e-3
        return G * math.sin(pitch(t)), G * math.cos(pitch(t)) + speed_mps * rate

    return feeling


@pytest.mark.parametrize("hz", [20, 50, 200])
@pytest.mark.parametrize("scale", [0.9, 1.1])
@pytest.mark.parametrize(
    ("feeling", "standing"),
    [(raised(0.5, 1.2), True), (raised(0.3, 0.7), True), (raised(0.6, 0.9), False)],
)
def test_a_car_that_is_raised_level_is_lifted(feeling, standing, hz, scale):
    assert is_taken_for_a_lift(feeling, standing=standing, hz=hz, scale=scale)


ON_ITS_WHEELS = {
    "a rough floor": lambda t: (0.0, G + 6 * math.sin(47 * t)),
    "a hard turn": lambda t: (9.5 * (t > 0), G),
    "a ramp": ramp(25, 2, 2),
    "a ramp down": ramp(-25, 2, 2),
    "a short ramp": ramp(15, 2, 0.4),
    "a jump": lambda t: (0.0, 0.0 if 0 < t < 0.4 else 4 * G if 0.4 < t < 0.53 else G),
    "a crash": lambda t: (-60.0, 50.0) if 0 < t < 0.04 else (0.0, G),
}


@pytest.mark.parametrize("hz", [20, 50, 200])
@pytest.mark.parametrize("name", ON_ITS_WHEELS)
def test_driving_is_no_lift(name, hz):
    assert not is_taken_for_a_lift(ON_ITS_WHEELS[name], standing=False, hz=hz, noise=1)


@pytest.mark.parametrize(
    "feeling",
    [
        ON_ITS_WHEELS["a crash"],
        lambda t: (15.0 * (0 < t < 0.5), G),
        lambda t: (0.0, G * (t > 0)),
        lambda t: (0.0, G * (1 if t > 0 else -1)),
    ],
    ids=["a crash", "a shove", "an IMU that starts with zeros", "a mock that rights itself"],
)
def test_nor_is_what_a_standing_car_may_feel(feeling):
    assert not is_taken_for_a_lift(feeling, standing=True)


def test_ninety_degrees_turns_it_off():
    config = DETECT.model_copy(update={"lift_deg": 90})
    assert not is_taken_for_a_lift(raised(0.5, 0.8), standing=True, config=config)


@pytest.mark.parametrize(("sample_s", "knock_s"), [(0.25, 0.25), (0.01, 0.1)])
@pytest.mark.parametrize("upright_s", [1, 2, 4])
def test_a_crash_soon_after_a_flip_is_no_lift(sample_s, knock_s, upright_s):
    detector, now_ns, verdicts = LiftDetector(DETECT), 0, []
    for level, up, seconds in (0, G, 5), (0, -G, 3), (0, G, upright_s), (50, G, knock_s), (0, G, 1):
        for _ in range(round(seconds / sample_s)):
            detector.feel(level, up, now_ns := now_ns + to_ns(sample_s), is_standing=True)
            verdicts.append(detector.is_lifted)
    assert not any(verdicts[-round((1 + knock_s) / sample_s) :])
