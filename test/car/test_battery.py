import math
import random

import pytest

from rc_car_rl.car.battery import Battery
from rc_car_rl.car.messages import Float32
from rig import FORWARD, Rig


class Pack:
    def __init__(self, low_v=None):
        self.battery, self._time_ns = Battery(low_v), 0

    def reads(self, volts, seconds=2):
        """Whether it counts as low after that."""
        for _ in range(round(seconds * 10)):
            self._time_ns += 100_000_000
            self.battery.measure(volts, self._time_ns)
        return self.battery.is_low


@pytest.mark.parametrize(
    ("resting_v", "cells"),
    [(4.2, 1), (7, 2), (8.4, 2), (10.5, 3), (12.6, 3), (14.8, 4), (16.8, 4), (22.2, 6), (25.2, 6)],
)
def test_a_pack_is_low_at_3_4_v_for_each_of_its_cells(resting_v, cells):
    pack = Pack()
    assert not pack.reads(resting_v) and not pack.reads(3.41 * cells)
    assert pack.reads(3.39 * cells) and not pack.battery.question


@pytest.mark.parametrize("resting_v", [6.5, 6.7, 9.7, 10.1, 13.4])
def test_a_pack_that_is_flat_from_the_start_is_low_with_no_question(resting_v):
    pack = Pack()
    assert pack.reads(resting_v) and not pack.battery.question


@pytest.mark.parametrize(
    ("resting_v", "lows_v"), [(8.7, (6.8, 10.2)), (13.0, (10.2, 13.6)), (21.0, (17.0, 20.4))]
)
def test_an_ambiguous_pack_is_low_from_its_first_reading_and_the_answer_works(resting_v, lows_v):
    pack = Pack()
    assert pack.reads(resting_v, 0.1) and pack.reads(resting_v)
    assert pack.reads(0.96 * resting_v, 60)
    question = pack.battery.question
    assert "gate.min_battery_v" in question and all(f"{v} for" in question for v in lows_v)
    assert not Pack(lows_v[0]).reads(resting_v)


@pytest.mark.parametrize("resting_v", [5.0, 6.0, 9.3])
def test_a_voltage_at_which_no_lithium_pack_rests_is_asked_about(resting_v):
    pack = Pack()
    assert pack.reads(resting_v) and "another kind" in pack.battery.question
    assert not Pack(0.8 * resting_v).reads(resting_v)


def test_a_three_cell_pack_that_runs_flat_never_passes_for_a_full_two_cell_one():
    pack = Pack()
    assert not pack.reads(11.1)
    assert pack.reads(8.4, 600) and "smaller" in pack.battery.question
    assert pack.reads(0, 0.5) and pack.reads(8.4)


@pytest.mark.parametrize("first_v", [0.0, math.nan, 4.0, 7.5, 8.7, 9.9])
def test_a_first_reading_under_load_or_while_plugging_in_is_put_right(first_v):
    pack = Pack()
    pack.reads(first_v, 10)
    assert not pack.reads(12.4)
    assert pack.reads(10.1)


def test_a_spike_changes_no_count():
    pack = Pack()
    assert not any(pack.reads(*run) for run in ((25, 0.1), (12.5, 2), (14, 0.5), (11, 5)))


@pytest.mark.parametrize(("between", "new_v"), [(0, 8.4), (0, 11.1), (10.4, 12.5), (10.4, 16.8)])
def test_a_pack_that_is_swapped_while_running_is_judged_afresh(between, new_v):
    pack = Pack()
    assert not pack.reads(11.4) and pack.reads(10.0)
    pack.reads(between, 10)
    assert not pack.reads(new_v)


def test_no_pack_is_low_only_where_the_owner_has_named_a_voltage():
    assert not Pack().reads(0)
    pack = Pack(6.8)
    assert pack.reads(0) and not pack.reads(7.2)


def test_a_full_pack_clears_the_flag_however_high_the_owners_voltage():
    pack = Pack(7.8)
    assert pack.reads(7.7) and pack.reads(8.0) and not pack.reads(8.4)


@pytest.mark.parametrize("given", [False, True])
def test_a_pack_that_sags_whenever_the_car_drives_does_not_flap(given):
    rng = random.Random(0)
    for _ in range(100):
        cells, resting_v = rng.choice((2, 3, 4)), rng.uniform(3.45, 4.1)
        pack, is_low, restarts = Pack(3.4 * cells if given else None), False, 0
        assert not pack.reads(resting_v * cells)
        for _ in range(30):
            was_low, is_low = is_low, pack.reads(cells * (resting_v if is_low else 3.25))
            restarts += was_low and not is_low
        # A worn pack that rests as high as a charged one gets one more try.
        assert is_low and restarts == (resting_v > 3.842)


@pytest.mark.parametrize(
    ("resting_v", "driving_v", "stops"), [(12.4, 10.5, False), (12.4, 10.0, True), (8.3, 7, False)]
)
def test_the_gate_counts_the_cells_of_a_car_that_has_volts_and_no_flag(resting_v, driving_v, stops):
    rig = Rig("{base: cmd_vel, sensors: {battery: {topic: volts, type: std_msgs/Float32}}}")
    rig.start_gate()
    for volts in (resting_v, driving_v):
        rig.forged = {"volts": Float32(volts)}
        rig.run(FORWARD, 2)
    assert rig.switches.disarmed_by == ("low battery" if stops else "")
