import itertools
import os
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from views import wall_ahead

from commands import printed, result_of
from drives import pool_of
from foreign import tub_record, write_tub
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import TeacherError
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import MARKS_SIZE, View
from rc_car_rl.model.devices import CPU
from rc_car_rl.model.file import load_policy
from rc_car_rl.policy.start import START_FILE
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.teacher import lessons, marking
from rc_car_rl.teacher.backbone import SIZE, Backbone
from rc_car_rl.teacher.head import head_for
from rc_car_rl.teacher.overruling import Overruler
from rc_car_rl.training.learner import Learner

pytestmark = pytest.mark.slow
GO_ON = threading.Event()
VIEW = View.of_width(100, tilt_rad=0.2)
MEASURED = Calibration(VIEW, Steering(3.0, 0.0, 0.0, 0.01), 99)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    import huggingface_hub.constants  # which finds the hub's cache by the variable below, once

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder with an untrained backbone that is quick."""
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("backbone")
    shape = Dinov2Config(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=4, image_size=32
    )
    Dinov2Model(shape).save_pretrained(folder)
    return folder


@pytest.fixture
def tub_run(tmp_path):
    """A run of one tub, which has no collision signal."""
    write_tub(tmp_path / "tub", [tub_record(n) for n in range(100)])
    result_of(
        "ingest", tmp_path / "tub", "--out", tmp_path / "run", "--set", "trainer.holdout_share=0"
    )
    return RunDir(tmp_path / "run")


def taught_by(backbone):
    return "--set", f"teacher={{enabled: true, backbone: {backbone}, pictures: 16}}"


def test_dinov2_with_a_head_from_random_rooms_finds_the_floor_in_another_renderers_picture():
    try:
        backbone = Backbone("facebook/dinov2-small", CPU)
    except TeacherError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    head = head_for(backbone, 120, GO_ON)
    frames = np.array([wall_ahead(foot, SIZE) for foot in (0.4, 0.75)])
    far, near = head(backbone.features(frames)).sigmoid().numpy()
    assert min(far[:20].mean(), near[:36].mean()) > 0.75
    assert max(far[45:].mean(), near[64:].mean()) < 0.4


def test_a_tub_with_no_collision_signal_teaches_and_the_marks_outlive_the_backbone(
    tub_run, tiny, monkeypatch, caplog
):
    with pytest.raises(RcCarError, match="let a teacher"):
        printed("train", tub_run.path)
    result = result_of("train", tub_run.path, *taught_by(tiny))
    assert result["new_updates"] == 9
    taught, start = (load_policy(f).model for f in (tub_run.promoted_policy(), START_FILE))
    assert not torch.equal(taught.marked.finder.marks.weight, start.marked.finder.marks.weight)
    assert not taught.members[0].encoder.by_column.weight.any()

    loads = []
    monkeypatch.setattr(marking, "Backbone", lambda *a: loads.append(a) or Backbone(*a))
    assert "teacher's marks" in printed("train", tub_run.path, "--updates", 1)
    assert not loads
    (file,) = (tub_run.cache / "teacher").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:200])
    caplog.clear()
    with caplog.at_level("INFO"):
        assert result_of("train", tub_run.path, "--updates", 1)["updates"] == 11
    assert len(loads) == 1
    assert len(file.read_bytes()) == len(whole)
    assert "fitting" not in caplog.text


@pytest.mark.parametrize("backbone", ["facebook/not-downloaded", "/no/such/folder"])
def test_without_its_backbone_training_goes_on_and_says_so_once(backbone, run, unmeasured, caplog):
    flags = *taught_by(backbone), "--set", "trainer.init_policy=start"
    assert result_of("train", run.path, "--updates", 2, *flags)["new_updates"] == 2
    assert caplog.text.count("goes on without the teacher") == 1


def test_a_run_from_random_weights_is_told_how_to_get_a_teacher(run, tiny, unmeasured, caplog):
    assert result_of("train", run.path, "--updates", 1, *taught_by(tiny))["new_updates"] == 1
    assert "trainer.init_policy=start" in caplog.text


def test_only_safetensors_of_a_known_family_are_loaded(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "copy")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(TeacherError, match="has no model"):
        Backbone(str(folder), CPU)
    (folder / "pytorch_model.bin").rename(folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "resnet"}')
    with pytest.raises(TeacherError, match="is a resnet"):
        Backbone(str(folder), CPU)


@pytest.mark.parametrize(("frame_s", "marked"), [(0.01, 19), (0.1, 10), (0.7, 2)])
def test_a_slow_computer_marks_fewer_frames(frame_s, marked, tub_run, tiny):
    config = tub_run.load_config(None, [taught_by(tiny)[1]])
    pools, clock = Pools(tub_run, config, "guest"), itertools.count(0, 4 * frame_s)
    pools.refresh()
    teacher = marking.Teacher(config, tub_run.cache, lambda: next(clock))
    teacher.mark(pools.pool(), GO_ON, is_upside_down=False)
    rng = np.random.default_rng(0)
    steps = {teacher.any_marks(pools.pool().entries[0], rng)[0] for _ in range(300)}
    assert (len(steps), max(steps)) == (marked, 18)


@contextmanager
def straight_drive(steps, end, **options):
    """At 1 m/s, so that each step is 0.25 m."""
    images = np.random.default_rng(0).integers(256, size=(steps + 1, 9, 16, 1), dtype=np.uint8)
    states = np.tile(np.float32((0, 0, 1, 0, 0.25)), (steps + 1, 1))
    actions, nothing = np.zeros((steps, 2), "f4"), np.zeros(steps)
    inputs = {"image": images, "state": states, "goal": np.zeros((steps + 1, 2), "f4")}
    episode = Episode(inputs, actions, actions, nothing.astype(np.int64), nothing, end)
    with pool_of([episode], **options) as pool:
        yield pool


def at(blocked, ahead_m, left_m=0.0):
    across, down = VIEW.places(np.array((ahead_m, left_m, -VIEW.height_m))) + 0.5
    return blocked[int(down * MARKS_SIZE[0]), int(across * MARKS_SIZE[1])]


def test_ground_that_the_car_crossed_overrules_the_teacher():
    everywhere = np.ones(MARKS_SIZE, np.float32)
    with straight_drive(6, "timeout") as pool:
        blocked = Overruler(MEASURED, load_config()).corrected(everywhere, pool, 1)
        guessed = MEASURED._replace(steering=Steering(3.0, 0.0))
        assert Overruler(guessed, load_config()).corrected(everywhere, pool, 1).all()
    assert [at(blocked, 0.4), at(blocked, 1.0), at(blocked, 0.6, 0.3), at(blocked, 1.9)] == [
        0,
        0,
        1,
        1,
    ]
    with straight_drive(6, "timeout", labelled=False) as pool:
        assert Overruler(MEASURED, load_config()).corrected(everywhere, pool, 1).all()


def test_a_crash_overrules_the_teacher_unless_that_has_a_thing_there():
    nowhere, overruler = np.zeros(MARKS_SIZE, np.float32), Overruler(MEASURED, load_config())
    with straight_drive(4, "collision") as pool:  # The bumper ends up 0.97 m from the camera.
        blocked = overruler.corrected(nowhere, pool, 1)
        assert [at(blocked, 0.8), at(blocked, 1.15), at(blocked, 1.15, 0.5)] == [0, 1, 0]
        leg = np.where(np.arange(MARKS_SIZE[1]) == 29, blocked, nowhere)
        assert np.array_equal(overruler.corrected(leg, pool, 1), leg)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.floats(-0.45, 0.1))
def test_a_lessons_frame_and_marks_are_enlarged_alike_about_the_horizon(seed, horizon):
    def picture(rows, columns):
        down, across = ((np.arange(n) + 0.5) / n - 0.5 for n in (rows, columns))
        return np.dstack(np.meshgrid(across, down)).astype(np.float32)

    frame, marks = lessons._varied(
        picture(36, 48), picture(72, 96), horizon, np.random.default_rng(seed)
    )
    shrunk = marks.reshape(36, 2, 48, 2, 2).mean((1, 3))
    np.testing.assert_allclose(frame, shrunk, atol=0.02)
    assert np.interp(horizon, picture(72, 96)[:, 0, 1], marks[:, 0, 1]) == pytest.approx(
        horizon, abs=0.01
    )


def test_lessons_teach_the_finder_what_it_took_for_floor():
    learner, frames = Learner(load_config()), wall_ahead(0.35, (36, 64))[None]
    learner.start_from(load_policy(START_FILE))
    blocked = np.zeros((1, *MARKS_SIZE), np.float32)
    blocked[:, :50] = 1

    def believed():
        return learner.averaged.marked.finder(torch.tensor(frames)).marks[0, 35:45].sigmoid().mean()

    assert believed() < 0.2
    for _ in range(100):
        learner.update(None, lessons.Lesson(frames, blocked, -0.2))
    assert believed() > 0.6
