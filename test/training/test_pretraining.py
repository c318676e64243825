import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import as_json, rc_car_rl
from drives import quick_config, untrained_policy
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.progress import no_progress
from rc_car_rl.core.view import View
from rc_car_rl.inference.motion import PACE
from rc_car_rl.model.file import unpack_policy
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.textures import random_textures, textures
from rc_car_rl.sim.variety import random_world
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.pretraining import SimulatedBatches, pretrain
from rc_car_rl.training.trainer import open_trainer


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_a_random_world_has_room_for_the_car_and_textures_unlike_the_hallways(seed):
    rng = np.random.default_rng(seed)
    assert (random_world(rng).clearance > 6).sum() > 100
    ours, hallways = random_textures(False, rng)[0, :, 0], textures(False)[0, :, 0]
    pairs = zip(ours.reshape(4, -1), hallways.reshape(4, -1), strict=True)
    assert all(abs(np.corrcoef(pair)[0, 1]) < 0.7 for pair in pairs)


@pytest.mark.slow
def test_simulated_labels_are_of_the_actions_and_the_holdout_is_other_worlds():
    config = quick_config("observation.colour=true")
    batch, unseen = (
        SimulatedBatches(config, holdout=holdout).batch(0) for holdout in (False, True)
    )
    crashed, turned = batch.labels["collision"], batch.labels["heading"][..., 2]
    assert batch.inputs["image"].shape == (8, 2, 36, 64, 3)
    assert (np.diff(crashed) >= 0).all()
    assert 0.1 < crashed.mean() < 0.9
    assert np.array_equal(np.isnan(batch.labels["speed"]), crashed == 1)
    known = ~np.isnan(turned)
    assert np.corrcoef(turned[known], batch.actions[..., :3, 0].sum(-1)[known])[0, 1] > 0.9
    assert not np.array_equal(batch.inputs["image"], unseen.inputs["image"])


@pytest.mark.slow
def test_stopped_pretraining_carries_on_to_the_file_that_an_unbroken_one_writes(tmp_path):
    config, stop = quick_config("trainer.batch_size=1"), threading.Event()
    whole, parts = tmp_path / "whole.safetensors", tmp_path / "parts.safetensors"
    assert not pretrain(parts, config, 9, stop, lambda done, total: done == 4 and stop.set())
    assert not parts.exists()
    for file in (whole, parts):
        assert pretrain(file, config, 9, threading.Event(), no_progress).updates == 9
    assert unpack_policy(whole.read_bytes()).info == unpack_policy(parts.read_bytes()).info
    assert sorted(tmp_path.iterdir()) == [parts, whole]


def test_only_the_settings_that_began_a_pretraining_carry_it_on(tmp_path, caplog):
    out, stop, keys = tmp_path / "p.safetensors", threading.Event(), ["trainer.batch_size=1"]
    pretrain(out, quick_config(*keys), 9, stop, lambda done, total: done == 2 and stop.set())
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for change, began in {
        "seed=1": "seed=0",
        "model.hidden=16": "model.hidden=",
        "observation.width=32": "observation.width=64",
        "trainer.learning_rate=0.1": "trainer.learning_rate=0.002",
        "action.min_speed_mps=0.5": "action.min_speed_mps=1.2",
        "car.profile.wheelbase_m=0.2": "model.wheelbase_m=0.33",
    }.items():
        with pytest.raises(RcCarError, match=f"other settings: {began}"):
            pretrain(out, quick_config(*keys, change), 9, stop, no_progress)
    with pytest.raises(RcCarError, match="--updates 2 or more"):
        pretrain(out, quick_config(*keys), 1, stop, no_progress)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before

    recipe, done = tmp_path / "p.checkpoint.json", []

    def one_more(*changes):
        stop.clear()
        config = quick_config(*keys, *changes)
        pretrain(out, config, 20, stop, lambda count, total: (done.append(count), stop.set()))

    one_more("trainer.device=auto", "gate.max_motor=0.1")
    recipe.write_text('{"version": 1, "settings": {"seed": 7}}')
    one_more("seed=7")
    recipe.unlink()  # as earlier releases left it
    one_more()
    assert done == [3, 4, 5]
    assert "no record of its settings" in caplog.text


@pytest.mark.slow
def test_a_slower_car_starts_from_a_pretrained_file_which_is_never_overwritten(tmp_path):
    file, sent = tmp_path / "new" / "start.safetensors", []
    arguments = "pretrain", "--out", file, "--updates", 3, "--set", "trainer.batch_size=1"
    result = as_json(*arguments, without=["rclpy"])
    assert (result["updates"], result["holdout"]["windows"]) == (3, 16)
    assert "exists" in rc_car_rl(*arguments).stderr
    slow = "action={min_speed_mps: 0.5, max_speed_mps: 0.5}"
    config = load_config(None, [f"trainer.init_policy={file}", slow])
    with open_trainer(RunDir(tmp_path / "run"), config, sent.append):
        started, stored = unpack_policy(sent[0]), unpack_policy(file.read_bytes())
    assert started.info.action == config.action
    assert started.model.motion.learned() == pytest.approx(stored.model.motion.learned(), abs=0)


@pytest.mark.parametrize(
    ("key", "turn_per_m", "delay_s", "half_view"),
    [
        ("step_s=0.1", 2 / 0.33, 0.14, 1.1918**2),
        ("car.profile.wheelbase_m=0.2", 5, 0.14, 1.1918**2),
        ("model.delay_s=0", 2 / 0.33, 0.01, 1.1918**2),
        ("model.view_deg=90", 2 / 0.33, 0.14, 1),
    ],
)
def test_what_was_learned_of_the_car_carries_over_unless_its_guess_has_changed(
    key, turn_per_m, delay_s, half_view
):
    policy = untrained_policy(load_config(None, ["model.encoder=grid"]))
    learner = Learner(load_config(None, [key]))
    for part in (policy.model.motion, policy.model.members[0].encoder):
        part.constants.data *= 2
    learner.start_from(policy)
    for model in (learner.model, learner.averaged):
        learned, view = model.motion.learned(), model.members[0].encoder.constants[0] * PACE
        found = learned["turn_per_m"], learned["delay_s"], view.exp().item()
        assert found == pytest.approx((turn_per_m, delay_s, half_view), rel=1e-3)


@pytest.mark.parametrize(
    ("key", "turn_per_m", "view_deg"),
    [("step_s=0.1", 4, 70), ("car.profile.wheelbase_m=0.2", 5, 70), ("model.view_deg=90", 4, 90)],
)
def test_a_calibration_carries_over_as_a_guess_unless_its_own_guess_has_changed(
    key, turn_per_m, view_deg
):
    policy, learner = untrained_policy(load_config()), Learner(load_config(None, [key]))
    policy.model.calibrate(Calibration(View.of_width(70), Steering(4, 0.1), 999))
    learner.start_from(policy)
    for model in (learner.model, learner.averaged):
        view, steering, steps = model.calibration
        found = steering.turn_per_m, np.degrees(2 * view.half_view_rad), steps
        assert found == pytest.approx((turn_per_m, view_deg, 0), rel=1e-4)
