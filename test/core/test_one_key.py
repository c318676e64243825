"""Each quantity of the car has one key, and the others follow it."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.second_pulse import SecondPulse
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.sim.mock_motor import MockMotor


def speeds_of(config):
    action = config.action
    return (
        action.min_speed_mps,
        action.max_speed_mps,
        config.goal.speed_mps,
        config.gate.max_speed_mps,
    )


@settings(max_examples=8)
@given(st.floats(0.2, 3), st.floats(0.2, 3))
def test_one_key_sets_every_speed_also_in_a_run_that_has_stored_another(tmp_path, before, after):
    (file := tmp_path / "run.yaml").write_bytes(
        dump_config(load_config(None, [f"car.speed_mps={before}"]))
    )
    config = load_config(file, [f"car.speed_mps={after}"])
    assert speeds_of(config) == (after,) * 4
    assert after * 0.25 < config.gate.max_motor <= 1


def test_the_other_keys_override_it():
    keys = [
        "car.speed_mps=1",
        "action.min_speed_mps=0.4",
        "gate.max_speed_mps=1.5",
        "gate.max_motor=0.3",
    ]
    config = load_config(None, keys)
    assert (*speeds_of(config), config.gate.max_motor) == (0.4, 1, 1, 1.5, 0.3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["action.min_speed_mps=0.6", "action.max_speed_mps=0.6"], "set them to null"),
        (["gate.max_speed_mps=0.6"], "above gate.max_speed_mps"),
        (["car.profile=mushr"], "from 0.26 to 0.93"),
    ],
)
def test_a_speed_that_another_key_would_undo_is_refused(keys, message):
    with pytest.raises(RcCarError, match=message):
        load_config(None, ["car.speed_mps=1.5", *keys])


def test_the_crawl_and_the_backup_follow_the_least_speed_and_the_motor():
    config = load_config(None, ["car.profile.least_mps=0.6", "car.profile.motor_per_mps=0.1"])
    assert (config.planner.crawl_mps, config.reset.backup_motor) == (0.72, -0.08)


@pytest.mark.parametrize("key", ["model.wheelbase_m", "car.profile.wheelbase_m"])
def test_either_key_gives_the_gate_and_the_model_one_wheelbase(key):
    config = load_config(None, ["car.profile=cmd_vel", f"{key}=0.16"])
    profile = config.car.profile
    _, (_, rad_s) = codec_of(profile).drive_values(profile.commands, Command(0.3, 1.0), 0.4)
    assert (config.wheelbase_m, rad_s) == pytest.approx((0.16, math.tan(0.3) / 0.16))


@given(st.floats(-0.25, 0.25), st.floats(-0.5, 0.5))
def test_the_trim_and_the_dead_bands_are_made_up_for_and_a_stop_stays_zero(steer_rad, motor):
    keys = "trim_rad=0.1", "dead_motor=0.1", "dead_reverse_motor=0.2"
    profile = load_config(None, [f"car.profile.{key}" for key in keys]).car.profile
    codec = codec_of(profile)
    (_, sent), (_, steer) = codec.drive_values(
        profile.commands, Command(steer_rad, None, motor), 0.4
    )
    assert sent == pytest.approx(motor + (0.1 if motor > 0 else -0.2 if motor else 0))
    assert (codec.motor(sent), steer * 0.4 + 0.1) == pytest.approx((motor, steer_rad), abs=1e-9)


@given(
    st.lists(st.tuples(st.sampled_from([-0.3, 0.0, 0.3]), st.integers(1, 9))), st.floats(0.01, 0.3)
)
def test_an_esc_that_brakes_first_ends_up_in_reverse_whatever_came_before(before, period_s):
    pulse = SecondPulse()
    esc = MockMotor(load_config(None, ["car.profile.reverse=second_pulse"]).car.profile)
    for motor, periods in [*before, (-0.3, round(0.3 / period_s) + 4)]:
        for _ in range(periods):
            sent = pulse.output(motor, period_s)
            speed_mps = esc.speed_mps(sent)
            assert sent in (motor, 0)
            assert sent or motor <= 0
    assert speed_mps < 0


@pytest.mark.parametrize(
    ("change", "section", "key", "follows"),
    [
        ("camera.view_deg=120", "model", "view_deg", 120),
        ("gate.motor_per_mps=0.1", "reset", "backup_motor", -0.05),
        ("planner.crawl_mps=0.8", "reset", "backup_motor", -0.2),
    ],
)
def test_a_key_follows_one_that_was_typed_and_still_does_once_saved(
    change, section, key, follows, tmp_path
):
    config = load_config(None, [change])
    (tmp_path / "saved.yaml").write_bytes(dump_config(config))
    assert getattr(getattr(config, section), key) == pytest.approx(follows)
    assert load_config(tmp_path / "saved.yaml") == config
