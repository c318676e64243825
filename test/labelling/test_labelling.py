"""From a run's frames to cues, by the `label` commands."""

import json
import shutil
import threading
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from commands import printed, result_of
from drives import policy_file, quick_config, record
from folders import CONFIGS
from outlines import json_of, read_masks, rect
from rc_car_rl import RcCarError, load_config, playback, read_episode
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.labelling import review as label_review
from rc_car_rl.labelling.cues import CUES, cues_of
from rc_car_rl.labelling.dataset import load_outlines
from rc_car_rl.labelling.frames import read_record
from rc_car_rl.labelling.segmenter import iou, load_segmenter
from rc_car_rl.labelling.train import train_segmenter
from rc_car_rl.labelling.variety import NEAR, VariedChoice, thumbnails
from rc_car_rl.model.file import load_policy
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.entry import side_of
from rc_car_rl.run.policies import policy_path
from rc_car_rl.sim.camera import lane_cover
from rc_car_rl.sim.hall import hall
from rc_car_rl.training.trainer import open_trainer

pytestmark = pytest.mark.slow

TASK = CONFIGS / "lane.yaml"
LANE = "sim.lane=true", "observation.colour=true", "model.frames=1"


def label(*arguments):
    return result_of("label", *arguments)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The path as far as a segmenter, in a folder that no test changes."""
    folder = tmp_path_factory.mktemp("labels")
    names = "run", "frames", "masks", "dataset.safetensors", "segmenter.safetensors"
    made = SimpleNamespace(**{name.split(".")[0]: folder / name for name in names})
    roaming = "sampler.gentle=false", "reset.backup_motor=-0.22"  # so that it sees much of the lane
    record(RunDir(made.run), quick_config(*LANE, "minutes=2", *roaming))
    label(
        "export",
        made.run,
        "--out",
        made.frames,
        "--count",
        30,
        "--border",
        7,
        "--scale",
        3,
        "--outline",
    )
    label("masks", made.frames / "simulator.json", "--out", made.masks)
    label("dataset", made.frames, made.masks, "--out", made.dataset)
    made.trained = label("train", made.dataset, "--out", made.segmenter, "--updates", 80)
    return made


@pytest.fixture
def lane_run(made, tmp_path):
    return RunDir(shutil.copytree(made.run, tmp_path / "lane"))


def test_a_sample_is_seeded_varied_and_from_both_sides(made, tmp_path):
    def sample(name, *flags):
        label("export", made.run, "--out", tmp_path / name, "--count", 30, "--scale", 1, *flags)
        return [frame.file for frame in read_record(tmp_path / name)]

    frames = read_record(made.frames)
    assert sample("same") == [frame.file for frame in frames] != sample("other", "--seed", 1)
    small = thumbnails(frame.read(made.frames, "RGB") for frame in frames)
    assert min(np.sqrt(np.mean((a - b) ** 2)) for a, b in combinations(small, 2)) > NEAR
    assert all(
        a.episode != b.episode or abs(a.step - b.step) >= 4 for a, b in combinations(frames, 2)
    )
    assert sum(frame.side == "holdout" for frame in frames) == 6


def test_a_parked_car_gives_one_frame_and_says_why(tmp_path):
    parked = "action.min_speed_mps=0", "action.max_speed_mps=0", "minutes=0.2"
    record(run := RunDir(tmp_path / "run"), quick_config(*parked))
    said = printed("label", "export", run.path, "--out", tmp_path / "frames")
    assert "has 1 frames" in said
    assert "near-duplicates" in said
    with pytest.raises(RcCarError, match=r"sim\.lane=true"):
        label("export", run.path, "--out", tmp_path / "more", "--outline")
    assert not (tmp_path / "more").exists()


@given(st.integers(0, 1000), st.integers(1, 12))
def test_one_frame_is_taken_of_each_view_whatever_its_exposure(seed, views):
    rng = np.random.default_rng(seed)
    pictures = rng.integers(40, 200, (views, 9, 16))
    shown = np.append(np.arange(views), rng.integers(views, size=40))
    copies = (
        pictures[shown] + rng.integers(-30, 30, (len(shown), 1, 1)) + rng.integers(2, size=(9, 16))
    )
    choice = VariedChoice(
        thumbnails(copies.astype(np.uint8)), thumbnails(pictures[:1].astype(np.uint8))
    )
    taken = iter(lambda: choice.draw(np.ones(len(shown), bool), rng), None)
    assert sorted(shown[list(taken)]) == list(range(1, views))


def test_a_folder_grows_and_keeps_what_it_had(made, tmp_path):
    before = read_record(frames := shutil.copytree(made.frames, tmp_path / "frames"))
    assert label("export", made.run, "--out", frames, "--count", 30)["added"] == 0
    assert label("export", made.run, "--out", frames, "--count", 33)["added"] == 3
    names = before[0].file, f"{before[0].episode}-{before[0].step + 1}"
    assert label("export", made.run, *names, "--out", frames, "--scale", 2)["added"] == 1
    after = read_record(frames)
    assert after[:30] == before
    assert [Image.open(frames / f.file).size for f in after[29::2]] == [
        (206, 122),
        (654, 374),
        (142, 86),
    ]
    with pytest.raises(RcCarError, match="has no frame"):
        label("export", made.run, f"{before[0].episode}-99999", "--out", frames)


def test_a_dataset_has_the_models_own_frames_and_the_true_lane(made):
    outlines, config = load_outlines(made.dataset), load_config(None, LANE)
    assert len(outlines.frames) == 30
    for frame, image in zip(outlines.frames, outlines.images, strict=True):
        episode = read_episode(made.run / frame.bag, config)
        np.testing.assert_array_equal(image, episode.images[frame.step])
        assert frame.side == side_of(frame.episode[:-9], 0.3)
    # The paint is blue, and its lines are white.
    pixels = outlines.images.astype(int)
    is_blue = pixels[..., 2] - pixels[..., 0] > 14
    assert outlines.truth[is_blue].mean() > 0.95
    assert is_blue[outlines.truth].mean() > 0.7
    assert not outlines.truth.any(axis=(1, 2)).all()  # by a region in the border alone


@pytest.mark.parametrize(("scale", "border"), [(1, 0), (5, 11)])
def test_the_border_comes_off_masks_of_frames_of_any_size(tmp_path, scale, border):
    run, frames, masks = RunDir(tmp_path / "run"), tmp_path / "frames", tmp_path / "masks"
    record(run, quick_config("minutes=0.2", "observation={width: 48, height: 80}"))
    label("export", run.path, "--out", frames, "--count", 3, "--scale", scale, "--border", border)
    first, blank, _ = (frame.file for frame in read_record(frames))
    lower_left = rect(0, border + 40 * scale, border + 12 * scale, 40 * scale + border)
    (frames / "via.json").write_text(json_of({first: [lower_left], blank: []}))
    label("masks", frames / "via.json", "--out", masks)
    dataset, size = tmp_path / "d.safetensors", "observation={width: 32, height: 16}"
    assert label("dataset", frames, masks, "--out", dataset, "--set", size)["unlabelled"] == 2
    outlines, expected = load_outlines(dataset), np.zeros((1, 16, 32))
    expected[0, 8:, :8] = 255
    np.testing.assert_array_equal(outlines.masks, expected)
    seen = read_episode(run.path / outlines.frames[0].bag, load_config(None, [size]))
    np.testing.assert_array_equal(outlines.images[0], seen.images[outlines.frames[0].step])


def test_a_pinned_episode_takes_its_frames_along(made, lane_run, tmp_path):
    episode = next(frame.episode for frame in read_record(made.frames) if frame.side == "train")
    result_of("episodes", lane_run.path, episode, "--side", "holdout")
    label(
        "dataset",
        made.frames,
        made.masks,
        "--out",
        tmp_path / "d.safetensors",
        "--run",
        lane_run.path,
    )
    frames = load_outlines(tmp_path / "d.safetensors").frames
    assert {frame.side for frame in frames if frame.episode == episode} == {"holdout"}


def test_what_is_no_mask_or_record_is_refused_and_no_other_file_is_replaced(made, tmp_path):
    def refused(message, frames=made.frames, masks=made.masks, out=tmp_path / "d.safetensors"):
        with pytest.raises(RcCarError, match=message):
            label("dataset", frames, masks, "--out", out)

    refused("is no mask", masks=made.frames)
    refused("has no mask", masks=tmp_path)
    refused(r"has no frames\.json", frames=tmp_path)
    refused("is no dataset", out=made.segmenter)
    Image.new("L", (64, 36)).save(tmp_path / f"{next(iter(read_masks(made.masks)))}.png")
    refused("is 64x36, and its frame was exported as 206x122", masks=tmp_path)
    (tmp_path / "frames.json").write_text('{"version": 2}')
    refused("upgrade", frames=tmp_path)
    with pytest.raises(RcCarError, match="another segmenter"):
        label("train", made.dataset, "--out", made.segmenter, "--updates", 81)
    with pytest.raises(RcCarError, match="not an rc_car_rl dataset"):
        label("train", made.segmenter, "--out", tmp_path / "s.safetensors")


def test_a_segmenter_finds_the_lane_in_holdout_frames(made):
    holdout = load_outlines(made.dataset).on("holdout")
    said = load_segmenter(made.segmenter).chances(holdout.images) > 0.5
    by_hand = np.sum(said & holdout.truth) / np.sum(said | holdout.truth)
    assert made.trained["holdout_iou"] == pytest.approx(by_hand)
    assert by_hand > 0.6
    assert label("train", made.dataset, "--out", made.segmenter, "--updates", 80) == made.trained


def test_an_iou_of_nothing_is_unknown_and_not_perfect():
    assert iou(np.zeros(9, bool), np.zeros(9, bool)) is None


def test_stopped_training_ends_as_unbroken_training_does(made, tmp_path):
    def trained(name, stop_at=None, seed=0):
        stop, config = threading.Event(), load_config(None, [f"seed={seed}"])
        out, done = tmp_path / f"{name}.safetensors", []

        def on_progress(update, total):
            done.append(update)
            if update == stop_at:
                stop.set()

        segmenter = train_segmenter(load_outlines(made.dataset), out, config, 6, stop, on_progress)
        return segmenter and segmenter.digest, done

    assert trained("broken", stop_at=4) == (None, [1, 2, 3, 4])
    with pytest.raises(RcCarError, match="another dataset, seed"):
        trained("broken", seed=1)
    assert trained("broken") == (trained("whole")[0], [5, 6])
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.parametrize("name", ["page-001.png", "page-999.png", "next.png", "next.txt"])
def test_a_review_replaces_no_file_of_the_users(made, tmp_path, name):
    (tmp_path / name).write_text("my own")
    with pytest.raises(RcCarError, match="in the way"):
        label("review", made.dataset, made.segmenter, "--out", tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["my own"]


def test_review_shows_train_above_holdout_worst_first_and_names_new_frames(
    made, tmp_path, monkeypatch
):
    written, write = [], label_review._Sheet.write
    monkeypatch.setattr(
        label_review._Sheet,
        "write",
        lambda sheet, *t, **k: (written.append(t[0]), write(sheet, *t, **k)),
    )
    result = label("review", made.dataset, made.segmenter, "--out", tmp_path, "--next", 5)
    outlines = load_outlines(made.dataset)
    said = load_segmenter(made.segmenter).chances(outlines.images) > 0.5
    wrong = dict(
        zip((f.file for f in outlines.frames), (said != outlines.truth).sum((1, 2)), strict=True)
    )
    shown = [text for text in written if text in wrong]
    train, holdout = ([f.file for f in outlines.on(s).frames] for s in ("train", "holdout"))
    train, holdout = (sorted(names, key=lambda name: -wrong[name]) for names in (train, holdout))
    assert shown[:8] == train[:4] + holdout[:4]
    assert sorted(shown) == sorted(wrong)
    assert [Image.open(page).format for page in result["pages"]] == ["PNG"] * 6
    assert result["holdout_iou"] == made.trained["holdout_iou"]
    assert (tmp_path / "next.txt").read_text().split() == result["next"]
    frames = shutil.copytree(made.frames, tmp_path / "frames")
    assert label("export", made.run, *result["next"], "--out", frames)["added"] == 5
    assert {frame.side for frame in read_record(frames)[30:]} == {"train"}
    images = np.array([f.read(frames, "RGB")[::10, ::10] for f in read_record(frames)[30:]])
    doubts = (
        np.minimum(chance, 1 - chance).mean()
        for chance in map(load_segmenter(made.segmenter).chances, (images, outlines.images))
    )
    assert next(doubts) > 1.3 * next(doubts)


def test_a_masks_cues():
    masks = np.zeros((3, 10, 10), bool)
    masks[0, 5:, :4], masks[1, 5:], masks[2, 5, :3] = True, True, True
    expected = [[0.2, 0.5, 0.03], [1, 1, 0], [0.6, 0, np.nan]]
    np.testing.assert_allclose(list(cues_of(masks).values()), expected, atol=1e-6)
    mirrored = cues_of(masks[..., ::-1])
    for name, values in cues_of(masks).items():
        sign = {"same": 1, "opposite": -1}[CUES[name].mirrored]
        np.testing.assert_allclose(mirrored[name], sign * values, atol=1e-6)


def test_cues_are_cached_by_the_segmenter_and_the_trainer_labels_new_bags(made, lane_run, tmp_path):
    episodes = len(bags_in(lane_run.bags))
    first = label("apply", lane_run.path, made.segmenter)
    assert (first["labelled"], first["frames"]) == (episodes, 480 + episodes)
    assert label("apply", lane_run.path) == first | {"labelled": 0}
    shutil.rmtree(lane_run.cache)
    assert label("apply", lane_run.path) == first

    config = lane_run.load_config(None, ["minutes=2.2"])
    with open_trainer(lane_run, config) as trainer:
        trainer.ingest(threading.Event())
        record(lane_run, config)
        trainer.ingest(threading.Event())
        with pytest.raises(RcCarError, match="another trainer"):
            label("apply", lane_run.path)
    again = label("apply", lane_run.path)
    assert (again["labelled"], again["frames"] > first["frames"]) == (0, True)

    # One that is grey and of another size, and so reads the bags for itself.
    small, other = tmp_path / "small.safetensors", tmp_path / "other.safetensors"
    size = "observation={width: 33, height: 17}"
    label("dataset", made.frames, made.masks, "--out", small, "--set", size)
    label("train", small, "--out", other, "--updates", 2)
    assert load_segmenter(other).info.observation == ObservationConfig(width=33, height=17)
    assert label("apply", lane_run.path, other)["labelled"] == len(bags_in(lane_run.bags))
    kept = lane_run.path / "segmenter.1.safetensors"
    assert kept.read_bytes() == made.segmenter.read_bytes()


def test_a_trained_run_takes_on_the_cues_and_keeps_what_it_knew(made, lane_run, tmp_path):
    def predictions(model):
        sight = model.see(
            {
                "image": torch.tensor(load_outlines(made.dataset).images[:2, None]),
                "state": torch.ones(2, 5),
            }
        )
        cues = model.predict(sight, torch.ones(2, 1, 12, 2) / 4).cues
        return cues["collision"].tolist(), cues["takeover"].tolist()

    def updates(*flags):
        return result_of("train", lane_run.path, *flags)["updates"]

    assert updates("--set", "trainer.updates_per_step=0.01") == 4
    before, own = load_policy(policy_path(lane_run.path)).model, lane_run.load_config(None, [])
    label("apply", lane_run.path, made.segmenter, "--config", TASK)
    config = lane_run.load_config(None, [])
    assert config == own.model_copy(update={"model": own.model.model_copy(update={"cues": CUES})})
    with open_trainer(lane_run, config) as trainer:
        np.testing.assert_allclose(predictions(trainer.learner.averaged), predictions(before), 1e-5)
    assert [updates(), updates()] == [8, 8]
    assert load_policy(policy_path(lane_run.path)).info.model.cues == CUES
    assert "Brier" in json.loads(lane_run.decisions.read_text().splitlines()[-1])["reason"]

    label("train", made.dataset, "--out", other := tmp_path / "other.safetensors", "--updates", 1)
    label("apply", lane_run.path, other)
    assert updates() == 12
    result_of("ingest", bags_in(lane_run.bags)[0], "--out", tmp_path / "new")
    assert RunDir(tmp_path / "new").segmenter.read_bytes() == other.read_bytes()
    lane_run.segmenter.unlink()
    with pytest.raises(RcCarError, match="label apply"):
        updates()
    assert updates("--set", "model.cues={}", "--updates", 1) == 13


def test_a_sampler_drives_a_policy_that_lacks_a_cue_and_eval_refuses_it(tmp_path, caplog):
    config, run = load_config(TASK), RunDir(tmp_path)
    intake = PolicySwitch(run, config)
    intake.offer((file := policy_file(tmp_path)).read_bytes())
    assert "policy 1 wasn't trained on drivable, lane_seen, lane_offset" in caplog.text
    assert intake.driver.decide(DriverState(), SimEnv().reset(seed=0)[0], None).action.shape == (1,)
    intake.set_task(config.planner.model_copy(update={"steer_cost": 1}))
    with pytest.raises(RcCarError, match="wasn't trained on lane_seen"):
        intake.set_task(load_config(TASK, ["planner.cues.lane_seen.cost=2"]).planner)
    with pytest.raises(RcCarError, match="wasn't trained on drivable"):
        result_of("eval", file, "--config", TASK)


def test_a_deleted_frame_is_left_out_until_it_is_named(made, lane_run, tmp_path):
    frames = shutil.copytree(made.frames, tmp_path / "frames")
    (frames / (name := read_record(frames)[0].file)).unlink()
    assert label("export", lane_run.path, "--out", frames, "--count", 31, "--outline")["added"] == 1
    assert (
        label("dataset", frames, made.masks, "--out", tmp_path / "d.safetensors")["unlabelled"] == 2
    )
    assert label("export", lane_run.path, name, "--out", frames, "--border", 1)["added"] == 1
    assert (frames / name).read_bytes() == (made.frames / name).read_bytes()


def test_export_replaces_no_file_that_it_has_no_record_of(made, tmp_path):
    frames, flags = shutil.copytree(made.frames, tmp_path / "frames"), ("--count", 30, "--scale", 3)
    (frames / "frames.json").unlink()
    with pytest.raises(RcCarError, match="is in the way"):
        label("export", made.run, "--out", frames, *flags)
    label("export", made.run, "--out", frames, *flags, "--border", 7)  # as after a kill
    assert read_record(frames) == read_record(made.frames)


def test_the_simulators_outlines_are_the_lane_that_its_camera_drew(made):
    outlines, world = load_outlines(made.dataset), hall(0)
    bags = {frame.bag for frame in outlines.frames}
    states = {bag: playback(made.run / bag)[0].rollout.states for bag in bags}
    for frame, mask in zip(outlines.frames, outlines.masks, strict=True):
        state = states[frame.bag][frame.step]
        cover = lane_cover(world, *world.from_map(*state[:3]), (108, 192))[0]
        assert abs(mask / 255 - cover.reshape(36, 3, 64, 3).mean((1, 3))).sum() < 8


def test_from_random_drives_alone_one_policy_keeps_to_the_lane_or_off_it(
    made, lane_run, monkeypatch
):
    monkeypatch.setattr("rc_car_rl.toolkit.evaluate.SCORED_S", 40)
    assert load_config(TASK).model.cues == CUES
    record(lane_run, lane_run.load_config(None, ["minutes=8", "sampler.gentle=true"]))
    label("apply", lane_run.path, made.segmenter)
    quick = "--set", "trainer={batch_size: 16, publish_every_updates: 999, holdout_share: 0.3}"
    result_of("train", lane_run.path, "--updates", 400, *quick)
    drive = "eval", lane_run.path, "--set", "sim.lane=true", "--episodes", 3, "--cars", 3
    assert result_of(*drive, "--config", TASK)["in_lane"] > 0.6
    assert result_of(*drive, "--set", "planner.cues.drivable={cost: 4, goal: 0}")["in_lane"] < 0.3
