"""`setup` from end to end, on the mock behind a gate."""

import math

import pytest
from garage import Garage, car_of, drives_as_told, wrong_keys

from pads import BLUETOOTH, XBOX
from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.throttle import Throttle
from rc_car_rl.setup.moves import Stopped
from rc_car_rl.setup.progress import Progress
from rc_car_rl.setup.stages import folder_for

HOBBY_CAR = {
    "base": "rccar",
    "commands": {"steer": {"sign": -1}, "drive": {"sign": -1}},
    "sensors": {"speed": {"sign": -1}, "acceleration": {"up": "y"}},
    "trim_rad": 0.05,
    "max_steer_rad": 0.33,
    "command_delay_s": 0.1,
    "reverse": "second_pulse",
    "motor_per_mps": 0.1,
    "dead_motor": 0.12,
    "dead_reverse_motor": 0.16,
    "least_mps": 0.25,
}
BY_LIDAR = {
    "base": "f1tenth",
    "trim_rad": -0.04,
    "sensors": {
        "camera": None,
        "acceleration": None,
        "heading": None,
        "scan": {"yaw_rad": math.pi},
    },
}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my_car.yaml"


@pytest.mark.slow
def test_a_miswired_car_drives_after_a_setup_that_was_stopped_and_misinformed(out):
    car = car_of(HOBBY_CAR, "seed=1", pad=BLUETOOTH)
    # This owner faces the car, and so takes its left for its right.
    garage = Garage(car, on_floor="no", pointed="left")
    with pytest.raises(Stopped):
        garage.set_up(out)
    assert not out.exists()
    garage.answers.clear()
    garage.asked.clear()
    checks = garage.set_up(out)
    assert garage.asked[0] == "on_floor"
    assert "went" in garage.asked
    assert not folder_for(out).exists()
    assert not [check for check in checks if check.status == "fail"]
    config = load_config(out)
    assert not wrong_keys(config, car)
    assert config.joystick.buttons == {
        f"{job}_button": BLUETOOTH.buttons.index(name)
        for job, name in zip(
            ("estop", "release", "takeover", "disarm", "arm"),
            ("B", "X", "LB", "Back", "Start"),
            strict=True,
        )
    }
    assert (config.camera.view_deg, config.camera.tilt_deg) == pytest.approx((100, 0), abs=8)
    assert config.reset.wait_for_operator
    assert not garage.moved_unasked
    assert garage.fastest_mps < 0.9
    assert drives_as_told(garage, config)


@pytest.mark.slow
def test_a_stock_f1tenth_with_a_lidar_alone_drives_after_setup(out):
    garage = Garage(car := car_of(BY_LIDAR, "seed=1"))
    garage.set_up(out)
    config = load_config(out)
    assert config.observation.inputs == ("scan",)
    assert not wrong_keys(config, car)
    assert drives_as_told(garage, config)


def progress_at_the_stops():
    progress = Progress(done=["the car's topics", "the gamepad", "on blocks"], levels=(0.1, 0.1))
    progress.found.values["car.profile.base"] = "rccar"
    return progress


def test_a_stop_that_leaves_the_wheels_turning_keeps_the_car_off_the_floor(out, monkeypatch):
    garage = Garage(car_of({"base": "rccar"}, pad=XBOX))
    output = Throttle.output
    # This gate's stops never reach the wheels.
    monkeypatch.setattr(
        Throttle,
        "output",
        lambda self, command, *rest: output(self, command, *rest)._replace(motor=0.1),
    )
    with pytest.raises(RcCarError, match="Back did not stop the wheels"):
        garage.set_up(out, progress_at_the_stops())
    assert "on_floor" not in garage.asked


def test_nothing_moves_without_the_owners_word_or_after_their_stop(out):
    garage = Garage(car_of({"base": "rccar"}, pad=XBOX), go="no")
    with pytest.raises(Stopped):
        garage.set_up(out, progress_at_the_stops())
    assert not garage.moved_unasked
    garage = Garage(car_of({"base": "rccar"}, pad=XBOX))
    garage.says_stop = lambda: garage.mock.wheels.speed_mps > 0.2
    with pytest.raises(RcCarError, match="cut short: you stopped it"):
        garage.set_up(out, progress_at_the_stops())
    assert garage.asked.count("go") == 3
    assert not garage.rig.gate.switches.armed
    assert garage.rig.output.command.motor == 0
