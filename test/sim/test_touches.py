"""Hard hits: the speed of each touch, on any simulator, and a run's log of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl import CarEnv, SimCar, load_config
from rc_car_rl.car.messages import Float32
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.touch_log import hard_hits_in, log_touches, touches_in
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.raycast import Raycaster
from rc_car_rl.sim.touches import Contact, hard_hits, touches
from rc_car_rl.sim.world import CAR_RADIUS_M, World

CONFIG = load_config()
LENGTH_M = 3.0


class Plain:
    """A simulator's required members alone, so that nothing says how hard it hit."""

    def __init__(self, simulator):
        self._simulator = simulator

    def __getattr__(self, name):
        required = "wheelbase_m max_steer_rad pose speed_mps place advance picture"
        return getattr(self._simulator if name in required.split() else object, name)


def room(length_m=LENGTH_M):
    simulator = Raycaster(World(np.zeros((300, round(length_m * 100)), np.uint8), 0.01), CONFIG)
    simulator.world.start_pose = lambda rng: (length_m / 2, 1.5, 0.0)
    return simulator


def contacts_of(gap_m, speed_mps, wrap=lambda simulator: simulator):
    """Drive from rest at a wall that is so far away, and go on pushing."""
    car, contacts = SimCar(CONFIG, wrap(simulator := room())), []
    car.touches.on_contact = contacts.append
    wall_m = LENGTH_M - CAR_RADIUS_M - gap_m
    simulator.restore((wall_m if speed_mps > 0 else LENGTH_M - wall_m, 1.5, 0), 0, 0)
    car.drive(Command(0, None, speed_mps / 4))
    for step in range(1, 13):
        car.sleep_until(to_ns(step / 4))
    assert car.body.speed_mps < 0.2
    return contacts


@pytest.mark.parametrize("wrap", [lambda simulator: simulator, Plain], ids=["ray caster", "plain"])
@pytest.mark.parametrize(
    ("gap_m", "speed_mps", "hits"),
    [
        (1, 1.2, 1),
        (1, 0.6, 0),
        (1, 0.65, 1),
        (1, -0.88, 1),
        (0.1, 1.2, 1),  # within its first step, whose readings are 0 at both ends
        (0.1, -1.2, 1),
        (0.015, 1.2, 0),
    ],
)
def test_a_hit_is_hard_by_its_speed_at_the_touch(wrap, gap_m, speed_mps, hits):
    contacts = contacts_of(gap_m, speed_mps, wrap)
    assert hard_hits(contacts) == hits
    assert sum(contact.is_new for contact in contacts) == 1


@given(st.floats(0.02, 1), st.floats(0.5, 1.5))
def test_the_estimate_for_a_plain_simulator_is_near_the_true_speed(gap_m, speed_mps):
    true, estimate = contacts_of(gap_m, speed_mps)[0], contacts_of(gap_m, speed_mps, Plain)[0]
    assert estimate.speed_mps == pytest.approx(true.speed_mps, abs=0.25)


class Leaning(Plain):
    """As in a physics engine, a car that rests on a wall still touches it as it sets off."""

    rests = False

    def advance(self, steer_rad, speed_mps, duration_s):
        rested, touched = self.rests, self._simulator.advance(steer_rad, speed_mps, duration_s)
        self.rests = touched or (rested and not speed_mps)
        return touched or rested


@pytest.mark.parametrize(("length_m", "hits"), [(3.0, 1), (0.53, 2)], ids=["clear", "wall behind"])
def test_backing_away_from_a_wall_is_no_hard_hit(length_m, hits):
    car, contacts = SimCar(CONFIG, Leaning(simulator := room(length_m))), []
    car.touches.on_contact = contacts.append
    simulator.restore((length_m - CAR_RADIUS_M - 0.1, 1.5, 0), 1.2, 0)
    for step, speed_mps in enumerate((1.2, 0, -1.2, -1.2), 1):
        car.drive(Command(0, None, speed_mps / 4))
        car.sleep_until(to_ns(step * 0.4))
    assert hard_hits(contacts) == hits


def test_a_scrape_is_one_touch_at_its_hardest():
    scrape = [Contact(0.3, True), Contact(0.7, False), Contact(0.9, False)]
    assert hard_hits([*scrape, Contact(0.2, True), *scrape]) == 2
    assert touches([*scrape, Contact(0.2, True), *scrape]) == 3


def test_a_touch_in_a_backup_is_a_hard_hit_of_the_run(tmp_path):
    config = load_config(
        None, ["reset.backup_steer=0", "reset.short_steps=1", "reset.backup_motor=-0.22"]
    )
    env, run = CarEnv(SimCar(config, room(1.4)), config), RunDir(tmp_path)
    log_touches(env.car.touches, run)
    env.reset(seed=0)
    assert hard_hits_in(run) == 0
    while not env.step(np.zeros(1))[2]:
        pass
    assert hard_hits_in(run) == 1
    assert not env.reset()[0]["collision"]
    assert hard_hits_in(run) == 2


def test_the_mock_counts_a_hit_once_at_any_rate_and_no_false_alarm():
    mock, contacts = Mock(CONFIG, room()), []
    mock.touches.on_contact = contacts.append
    assert not mock.faults.ask_for("pulse")
    mock.command("cmd/motor", Float32(0.25))
    for _ in range(300):
        mock.advance(0.01)
    assert contacts == [(pytest.approx(1.0, abs=0.01), True)]


def test_a_log_carries_on_past_a_torn_line_and_a_run_that_drove_without_one_has_no_count(run):
    meter = SimCar(CONFIG).touches
    log_touches(meter, run)
    meter.on_contact(Contact(1.0, True))
    assert (hard_hits_in(run), touches_in(run)) == (None, None)
    (run.path / "touches.jsonl").write_text('{"speed_mps": -1, "is_new": true}\n{"speed_m\n')
    log_touches(meter, run)
    meter.on_contact(Contact(1.0, True))
    assert hard_hits_in(run) == 2
