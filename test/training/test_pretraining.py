import shutil
import threading

import numpy as np
import pytest
import torch

from commands import as_json, rc_car_rl
from drives import untrained_policy
from folders import SAMPLES
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.progress import no_progress
from rc_car_rl.core.view import View
from rc_car_rl.inference.motion import PACE
from rc_car_rl.model.devices import CPU
from rc_car_rl.model.file import load_policy, unpack_policy
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.scenes import batches
from rc_car_rl.training.finder_learner import FinderLearner
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.pretraining import pretrain
from rc_car_rl.training.trainer import open_trainer


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(batches, "BATCH", 6)
    monkeypatch.setattr(batches, "_PATTERNS", 16)
    monkeypatch.setattr("rc_car_rl.training.pretraining._can_use_mujoco", lambda: False)


@pytest.mark.slow
def test_the_finder_learns_its_pictures_and_says_the_same_once_its_norms_are_folded_in(small):
    learner, batch = (
        FinderLearner(0, CPU),
        batches.SceneBatches(0, (36, 64), with_mujoco=False).batch(0),
    )
    for _ in range(60):
        learner.update(batch, 60)
    frames = torch.from_numpy(batch.frames)
    found = learner.finished()(frames)
    assert ((found.marks > 0).numpy() == (batch.blocked > 0.5)).mean() > 0.93
    assert np.abs(found.horizons.numpy() - batch.horizons).mean() < 0.06
    assert torch.allclose(found.marks, learner._finder.eval()(frames).marks, atol=1e-3)


@pytest.mark.slow
def test_stopped_pretraining_carries_on_to_the_file_that_an_unbroken_one_writes(tmp_path, small):
    config, stop = load_config(), threading.Event()
    whole, parts = tmp_path / "whole.safetensors", tmp_path / "parts.safetensors"
    assert not pretrain(parts, config, 9, stop, lambda done, total: done == 4 and stop.set())
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert [file.name for file in before] == ["parts.checkpoint"]
    with pytest.raises(RcCarError, match="other settings: seed=0"):
        pretrain(parts, load_config(None, ["seed=1"]), 9, stop, no_progress)
    with pytest.raises(RcCarError, match="--updates 4 or more"):
        pretrain(parts, config, 1, stop, no_progress)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    for file in (whole, parts):
        assert pretrain(file, config, 9, threading.Event(), no_progress).updates == 9
    weights = [load_policy(file).model.state_dict().values() for file in (whole, parts)]
    assert all(map(torch.equal, *weights))
    assert sorted(tmp_path.iterdir()) == [parts, whole]


@pytest.mark.slow
def test_an_earlier_releases_checkpoint_becomes_a_policy_and_a_damaged_one_stays(tmp_path, small):
    earlier, out = RunDir(SAMPLES / "policy_format_2"), tmp_path / "p.safetensors"
    (checkpoint := tmp_path / "p.checkpoint").write_bytes(b"cut")
    with pytest.raises(RcCarError, match="Move it aside"):
        pretrain(out, load_config(), 1, threading.Event(), no_progress)
    assert checkpoint.read_bytes() == b"cut"
    shutil.copy(earlier.checkpoint, checkpoint)
    assert pretrain(out, load_config(earlier.config_file), 1, threading.Event(), no_progress)
    kept, last = map(load_policy, (tmp_path / "p.earlier.safetensors", earlier.policy_file(2)))
    assert all(map(torch.equal, kept.model.parameters(), last.model.parameters()))


@pytest.mark.slow
def test_a_slower_car_starts_from_a_pretrained_file_which_is_never_overwritten(tmp_path):
    file, sent = tmp_path / "new" / "start.safetensors", []
    arguments = "pretrain", "--out", file, "--updates", 2
    result = as_json(*arguments, without=["rclpy"])
    assert (result["updates"], result["holdout"]["windows"]) == (2, 48)
    assert "exists" in rc_car_rl(*arguments).stderr
    slow = "action={min_speed_mps: 0.5, max_speed_mps: 0.5}"
    config = load_config(None, [f"trainer.init_policy={file}", slow])
    with open_trainer(RunDir(tmp_path / "run"), config, sent.append):
        started, stored = unpack_policy(sent[0]), load_policy(file)
    assert started.info.action == config.action
    assert torch.equal(*(p.model.marked.finder.marks.weight for p in (started, stored)))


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
