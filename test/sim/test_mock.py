import math

import numpy as np
import pytest

from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.car.messages import Float32
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.mock import Mock
from rig import Rig

SMALL = (16, 16, 1)


def test_its_full_size_jpeg_decodes_to_what_the_simulator_sees():
    mock, observation = Mock(Config()), Config().observation
    decoded = decode_frame(mock.frame(0, (480, 640, 3)), observation).astype(int)
    seen = mock.body.view(observation.shape)
    assert np.abs(decoded - seen).mean() < 5 < np.abs(decoded - seen[:, ::-1]).mean()


def test_it_holds_its_last_command_and_ignores_one_out_of_range():
    mock = Mock(Config())
    for value in (0.1, 1.5, math.nan):
        mock.command("cmd/motor", Float32(value))
    mock.advance(1.5)
    assert mock.body.speed_mps == pytest.approx(0.4, abs=0.01)


@pytest.mark.slow
def test_its_own_speed_loop_runs_only_while_enabled():
    mock = Mock(Config())
    mock.command("cmd/vel", Float32(0.5))
    mock.advance(1)
    assert mock.body.speed_mps == 0
    mock.command("pid/enable", None)
    mock.advance(1)
    assert mock.body.speed_mps == pytest.approx(0.5, abs=0.01)


def test_against_a_wall_it_jolts_once_and_then_is_stuck():
    rig, readings = Rig(x=39.0), []
    rig.mock.command("cmd/motor", Float32(0.3))
    for _ in range(250):
        rig.mock.advance(0.01)
        said = rig.mock.sensors(0)
        flags = rig.codec.flags.values()
        readings.append([rig.codec.unpack(flag.topic, said[flag.topic]).data for flag in flags])
    assert sum(jolt for _, _, jolt, _, _ in readings) == 1
    assert (readings[0], readings[-1]) == ([0] * 5, [1, 0, 0, 1, 1])
    assert rig.codec.unpack("imu", said["imu"]).linear.z < -9


@pytest.mark.parametrize(
    ("name", "shows"),
    [
        ("dropped_frames", lambda mock: mock.frame(0, SMALL) is None and mock.sensors(0)),
        ("stall", lambda mock: mock.frame(0, SMALL) is None and not mock.sensors(0)),
        (
            "frozen_frames",
            lambda mock: np.array_equal(mock.frame(0, SMALL).data, mock.frame(1, SMALL).data),
        ),
        ("flip", lambda mock: mock.body.flipped),
    ],
)
def test_a_fault_comes_on_demand_and_passes(name, shows):
    mock = Mock(Config())
    assert not shows(mock)
    mock.faults.ask_for(name)
    mock.advance(0.01)
    assert shows(mock)
    mock.advance(4.1)
    assert not shows(mock)


def test_a_wedged_car_is_in_a_corner_with_its_nose_to_a_wall():
    mock = Mock(Config())
    mock.faults.ask_for("wedge")
    mock.advance(0.01)
    around_m = mock.body.distances_m(np.linspace(0, math.tau, 24, endpoint=False))
    assert (around_m < 0.5).mean() > 0.45
    assert around_m.min() < 0.26


def test_random_faults_follow_the_seed_and_their_rates():
    def draws(seed):
        config = load_config(None, [f"seed={seed}", "faults.flip=60", "faults.stall=20"])
        faults = Mock(config).faults
        return [name for _ in range(36_000) for name in faults.advance(1.0)]

    drawn = draws(1)
    assert drawn == draws(1) != draws(2)
    assert (drawn.count("flip"), drawn.count("stall")) == pytest.approx((600, 200), rel=0.2)


def test_a_fault_that_the_profile_cannot_show_is_refused():
    assert "needs teleop" in Rig("cmd_vel").mock.faults.ask_for("takeover")
    with pytest.raises(RcCarError, match=r"faults\.low_battery"):
        Rig("f1tenth", "faults.low_battery=1")
