"""`setup` from end to end, on the mock behind a gate."""

import math

import pytest
from garage import Garage, car_of, drives_as_told, wrong_keys

from pads import BLUETOOTH, XBOX
from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.throttle import Throttle
from rc_car_rl.setup.cautious import cautious_config
from rc_car_rl.setup.moves import Mover, Stopped
from rc_car_rl.setup.progress import Progress
from rc_car_rl.setup.stages import folder_for
from rc_car_rl.sim.mock_motor import MockMotor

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
        "scan": {"upside_down": True},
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


def test_nothing_moves_without_the_owners_word(out):
    garage = Garage(car_of({"base": "rccar"}, pad=XBOX), go="no")
    with pytest.raises(Stopped):
        garage.set_up(out, progress_at_the_stops())
    assert not garage.moved_unasked


@pytest.mark.parametrize("by", ["Enter", "B", "Back"])
def test_a_persons_stop_ends_a_move_and_only_a_person_goes_on(by, out):
    garage = Garage(car_of({"base": "rccar"}, pad=XBOX), **{"in person": "no"})
    progress = progress_at_the_stops()
    progress.done.append("the stops")

    def says_stop():
        if garage.mock.wheels.speed_mps > 0.1 and by != "Enter" and not garage._hands:
            garage.tell(f"Press {by}.")
        return garage.mock.wheels.speed_mps > 0.1 and by == "Enter"

    garage.says_stop = says_stop
    with pytest.raises(Stopped):
        garage.set_up(out, progress)
    assert garage.asked == ["on_floor", "go", "in person"]
    assert not garage.rig.gate.switches.armed
    assert garage.rig.output.command.motor == 0


def test_a_speed_sensor_that_has_died_gets_the_car_one_short_move(out):
    keys = {"base": "rccar", "motor_per_mps": 0.1, "sensors": {"speed": {"scale": 1e4}}}
    garage = Garage(car_of(keys, pad=XBOX))
    progress = progress_at_the_stops()
    progress.done.append("the stops")
    progress.levels = 0.06, 0.06
    with pytest.raises(RcCarError, match="its speed sensor did not show it"):
        garage.set_up(out, progress)
    assert math.dist(garage.mock.body.pose[:2], garage._start[:2]) < 2


def test_an_esc_that_brakes_the_cars_forward_is_refused(out, monkeypatch):
    speed_mps = MockMotor.speed_mps
    monkeypatch.setattr(MockMotor, "speed_mps", lambda self, mps: -speed_mps(self, mps))
    garage = Garage(car_of({"base": "rccar", "reverse": "second_pulse"}, pad=None))
    with pytest.raises(RcCarError, match="Swap the motor's two wires"):
        garage.set_up(out)


def test_a_move_is_no_longer_on_a_computer_that_misses_periods(out):
    garage = Garage(car_of({"base": "rccar"}, pad=None))
    tick, garage.missed_periods = garage.tick, lambda: 2
    garage.tick = lambda request, freed=False: [
        m for _ in range(3) for m in tick(request, freed=freed)
    ]
    garage.ask("on_floor", "", ["yes"])
    mover = Mover(garage, garage, cautious_config(progress_at_the_stops(), on_blocks=False))
    mover.move("Go?", lambda: mover.hold(0.125, 2.0))
    assert math.dist(garage.mock.body.pose[:2], garage._start[:2]) == pytest.approx(1.0, abs=0.15)
