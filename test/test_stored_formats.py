"""What a release stored must open in every later one. Never regenerate a sample: add another."""

import json
import shutil
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from commands import result_of
from folders import SAMPLES
from pages import Page
from rc_car_rl import Dataset, RcCarError, collect, load_config, playback, read_episode, score
from rc_car_rl.bags.format import mcap_of, read_summary
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.model.file import load_policy
from rc_car_rl.report.evaluations import evaluations_in
from rc_car_rl.run.decisions import decisions_in
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.policies import id_of
from rc_car_rl.run.record import record_of, with_stints
from rc_car_rl.setup.progress import Progress
from rc_car_rl.training import loops
from rc_car_rl.training.pretraining import pretrain

SAMPLE = RunDir(SAMPLES / "format_1")
# Bags of format 2, from a car with a profile of its own. A person drove the first.
BUGGY = RunDir(SAMPLE.path.with_name("format_2"))
# Bags of format 3, two from a ROS 1 bag and one from a tub, and edits of each.
IMPORTED = RunDir(SAMPLE.path.with_name("format_3"))
# Policies and a checkpoint of format 2, of an ensemble with a terminal value, and its decisions.
ENSEMBLE = RunDir(SAMPLE.path.with_name("policy_format_2"))
# Edits of format 2, of the imported bags, and a checkpoint of format 3 that learned from them.
MARKED = RunDir(SAMPLE.path.with_name("edits_format_2"))
# Bags of format 4, a recurrent student, and its scores of them.
STUDENT = RunDir(SAMPLE.path.with_name("format_4"))
# Bags of format 5, with plans, risks and poses, and the evaluation of their run.
PLANNED = RunDir(SAMPLE.path.with_name("format_5"))
# An evaluation of format 2, with the bag of its crash.
EVALUATED = RunDir(SAMPLE.path.with_name("evaluation_format_2"))
# A bag of format 6, and the two ROS 1 bags that its drive was joined from.
JOINED = RunDir(SAMPLE.path.with_name("format_6"))
# Bags of format 7, which slow and reverse, and a range encoder's policy 3 and checkpoint 4.
RANGED = RunDir(SAMPLE.path.with_name("format_7"))
# Bags of format 8, with scans and no frames, a lidar's policy 4 and checkpoint 5, and a profile 2.
SCANNED = RunDir(SAMPLE.path.with_name("format_8"))
# A bag of format 9 with its stints, and the clip and the totals of a policy that then just drove.
DEPLOYED = RunDir(SAMPLE.path.with_name("format_9"))


def recorded_in(folder):
    return json.loads((folder / "recorded.json").read_text())


RECORDED = recorded_in(SAMPLE.path)


@pytest.mark.parametrize(
    "bag",
    bags_in(SAMPLE.bags, BUGGY.bags, IMPORTED.imports, STUDENT.bags, PLANNED.bags)
    + bags_in(JOINED.imports, RANGED.bags, DEPLOYED.bags),
    ids=lambda bag: bag.name,
)
def test_a_stored_bag_gives_the_episode_that_was_driven(bag):
    episode, recorded = read_episode(bag), recorded_in(bag.parents[1])["bags"][bag.name]
    assert (episode.end, episode.labelled) == (recorded["end"], recorded.get("labelled", True))
    for name in ("states", "goals", "asked", "applied", "policy_versions", "latencies_s"):
        assert getattr(episode, name).tolist() == recorded[name]
    assert episode.images.mean(axis=(1, 2, 3)) == pytest.approx(recorded["image_means"], abs=0.5)


def test_a_format_1_policy_predicts_what_it_did():
    policy = load_policy(SAMPLE.policy_file(1))
    images = (torch.arange(2 * 36 * 64) % 251).to(torch.uint8).reshape(1, 2, 36, 64, 1)
    sight = policy.model.see({"image": images, "state": torch.ones(1, 5) / 4})
    survival = policy.model.predict(sight, torch.ones(1, 1, 12, 2) / 4).cues["collision"]
    assert survival.ravel().tolist() == pytest.approx(RECORDED["log_survival"], abs=1e-4)


def test_a_format_1_run_resumes_from_its_config_and_its_checkpoint(tmp_path):
    run = RunDir(shutil.copytree(SAMPLE.path, tmp_path / "run"))
    config = load_config(run.config_file)
    trainer = loops.train(run, config, 1, threading.Event(), no_progress)
    assert (trainer.learner.updates, trainer.publisher.version, config.model.hidden) == (6, 2, 8)
    assert trainer.catalog.totals["episodes"] == len(RECORDED["bags"]) == 2


def test_a_format_1_run_trains_on_under_a_users_config_that_names_no_encoder(tmp_path, caplog):
    run = RunDir(shutil.copytree(SAMPLE.path, tmp_path / "run"))
    stored = load_policy(run.policy_file(1)).model.members[0].encoder.hazard.weight
    config = run.load_config(None, ["trainer.learning_rate=1e-9"])
    for _ in ("from its checkpoint", "from its policy"):
        trainer = loops.train(run, config, 1, threading.Event(), no_progress)
        assert torch.allclose(
            trainer.learner.averaged.members[0].encoder.hazard.weight, stored, atol=0.01
        )
        run.checkpoint.unlink()
    assert caplog.text.count("trains on with the dense encoder") == 2


def test_a_format_2_policy_predicts_what_it_did_and_its_run_resumes(tmp_path):
    run = RunDir(shutil.copytree(ENSEMBLE.path, tmp_path / "run"))
    assert [d.verdict for d in decisions_in(run.decisions)] == ["promoted", "promoted", "withdrawn"]
    assert run.promoted_policy() == run.policy_file(1)
    model = load_policy(run.policy_file(2)).model
    images = (torch.arange(36 * 64) % 251).to(torch.uint8).reshape(1, 1, 36, 64, 1)
    said = model.predict(
        model.see({"image": images, "state": torch.ones(1, 5) / 4}), torch.ones(1, 1, 12, 2) / 4
    )
    for name, values in (said.cues | {"value": said.value}).items():
        assert values.ravel().tolist() == pytest.approx(recorded_in(run.path)[name], abs=1e-4)
    shutil.copytree(SAMPLE.bags, run.bags)
    trainer = loops.train(run, load_config(run.config_file), 1, threading.Event(), no_progress)
    assert (trainer.learner.updates, trainer.publisher.version) == (41, 3)


def test_a_format_1_profile_is_the_car_that_its_run_kept_and_drove():
    config = load_config(BUGGY.config_file)
    profile = load_config(None, [f"car.profile={BUGGY.path / 'buggy.yaml'}"]).car.profile
    assert profile == config.car.profile
    assert (config.car.namespace, profile.sensors.speed.sign) == ("/buggy", -1)
    assert [summary.human for summary in BUGGY.driven()] == [True, False]


def test_a_format_1_profile_keeps_its_delay_and_its_thresholds():
    config = load_config(None, [f"car.profile={IMPORTED.path / 'slow.yaml'}"])
    assert (config.car.profile.command_delay_s, config.detect.jolt_mps2) == (0.08, 14)
    assert load_config(IMPORTED.config_file).trainer.capacity_steps == 5000


def test_format_1_edits_still_apply_to_the_episodes_that_they_name(tmp_path):
    run = shutil.copytree(IMPORTED.path, tmp_path / "run")
    rows = result_of("episodes", run)["episodes"]
    assert [(r["source"]["frames"], r["status"], r["side"], r["end"]) for r in rows] == [
        ([6, 31], "pooled", "holdout", "collision"),
        ([63, 73], "excluded", "train", "collision"),
        ([0, 25], "pooled", "train", "collision"),
    ]
    assert [(len(tub), tub.labelled) for tub in Dataset(run).episodes("train")] == [(5, True)]


def test_format_1_edits_that_were_taken_along_before_are_not_taken_again(tmp_path):
    old, new = (RunDir(shutil.copytree(IMPORTED.path, tmp_path / name)) for name in "ab")
    name = "import-a764b8b2e290189a-2d7dccf3"
    new.edits.write_text(json.dumps({"version": 1, "episode": name, "excluded": False}))
    result_of("ingest", old.path, "--out", new.path)
    assert result_of("episodes", new.path, name)["episodes"][0]["status"] == "pooled"


def test_format_2_edits_keep_their_marks_and_a_format_3_checkpoint_knows_its_episodes(tmp_path):
    run = RunDir(shutil.copytree(MARKED.path, tmp_path / "run"))
    shutil.copytree(IMPORTED.imports, run.imports)
    rows = result_of("episodes", run.path)["episodes"]
    assert [(r["source"]["frames"], r["steps"], r["marked"]) for r in rows] == [
        ([6, 11], 2, True),
        ([16, 31], 6, False),
        ([63, 73], 4, False),
        ([0, 25], 5, False),
    ]
    result = result_of("train", run.path)
    assert (result["new_updates"], result["updates"]) == (0, 6)


def test_a_format_4_bag_plays_back_along_its_recorded_path():
    for bag in bags_in(STUDENT.bags):
        (replay,) = playback(bag)
        assert replay.rollout.episode.states == pytest.approx(replay.recorded.states, abs=1e-5)


def test_a_format_2_student_gives_the_scores_that_were_stored_of_it():
    stored = json.loads((STUDENT.scores / "student.json").read_text())["episodes"]
    found = score(STUDENT.path / "student.safetensors", bags_in(STUDENT.bags))
    assert {s.name: pytest.approx(s.steps.tolist(), abs=1e-3) for s in found} == stored


def test_a_format_5_run_gives_the_plans_the_poses_and_the_evaluation_that_it_recorded():
    recorded = recorded_in(PLANNED.path)
    for bag in bags_in(PLANNED.bags):
        trace = read_trace(bag)
        for name, values in recorded["traces"][bag.name].items():
            np.testing.assert_array_equal(getattr(trace, name), np.array(values, float))
    (saved,), _ = evaluations_in(PLANNED)
    assert saved.model_dump(exclude_unset=True) == recorded["evaluation"]


def test_a_format_2_evaluation_gives_its_scores_its_course_and_its_crash(tmp_path, undrawn):
    (found,) = Page(shutil.copytree(EVALUATED.path, tmp_path / "run")).runs
    (score,), (crash,) = found["evaluations"], found["evaluation_crashes"]
    recorded = recorded_in(EVALUATED.path)
    assert score["metres_per_crash"] == pytest.approx(recorded["metres_per_crash"])
    assert (score["course"]["seed"], score["settings"]) == (2, ["planner.candidates=8"])
    assert crash["position_m"] == pytest.approx(recorded["crash_site"])


def test_a_format_6_bag_knows_its_setup_and_the_frames_that_it_has_of_each_part(tmp_path):
    run = RunDir(shutil.copytree(JOINED.path, tmp_path / "run"))
    source = read_summary(*bags_in(run.imports)).source
    assert [Path(part).name for part in source.parts] == ["car_0.bag", "car_1.bag"]
    assert (source.frames, source.setup.wires["commands.steer"].factor) == ((1, 31), 1)
    for path in (run.path / "drives", *(run.path / "drives").iterdir()):
        result = result_of("ingest", path, "--out", run.path)
        assert result["steps"] == 6
        assert [row["reason"] for row in result["skipped"]] == ["the run has it already"]


def test_a_format_7_bag_says_why_it_slowed_and_plays_back_along_its_recorded_path():
    for bag in bags_in(RANGED.bags):
        recorded = recorded_in(RANGED.path)["bags"][bag.name]
        intents = [step.intent for step in open_own_bag(bag).steps()][1:]
        assert [intent.pace.name for intent in intents] == recorded["paces"]
        assert [str(intent.room_m) for intent in intents] == recorded["rooms_m"]
        (replay,) = playback(bag)
        assert replay.rollout.episode.states == pytest.approx(replay.recorded.states, abs=1e-5)


def test_a_format_3_policy_sees_what_it_did_and_its_format_4_checkpoint_resumes(tmp_path):
    run, recorded = RunDir(shutil.copytree(RANGED.path, tmp_path / "run")), recorded_in(RANGED.path)
    model = load_policy(run.policy_file(1)).model
    assert model.calibration.view._asdict() == pytest.approx(recorded["view"])
    assert model.calibration.steering._asdict() == pytest.approx(recorded["steering"])
    images = (torch.arange(16 * 24 * 3) % 251).to(torch.uint8).reshape(1, 1, 16, 24, 3)
    said = model.predict(
        model.see({"image": images, "state": torch.ones(1, 5) / 4}), torch.ones(1, 1, 12, 2) / 4
    )
    survival, ranges = said.cues["collision"].ravel(), said.ranges[0, 0, 5]
    assert survival.tolist() == pytest.approx(recorded["log_survival"], abs=1e-4)
    assert ranges.tolist() == pytest.approx(recorded["log_ranges_of_column_5"], abs=1e-3)
    trainer = loops.train(run, load_config(run.config_file), 1, threading.Event(), no_progress)
    assert (trainer.learner.updates, trainer.publisher.version) == (6, 2)


def test_a_format_8_bag_has_its_scans_and_its_policy_drives_and_resumes(tmp_path):
    run = RunDir(shutil.copytree(SCANNED.path, tmp_path / "run"))
    config = load_config(run.config_file)
    for bag in bags_in(run.bags):
        episode, recorded = read_episode(bag, config), recorded_in(run.path)["bags"][bag.name]
        assert episode.states.tolist() == recorded["states"]
        assert episode.inputs["scan"].sum(axis=1) == pytest.approx(np.array(recorded["scan_sums"]))
    trainer = loops.train(run, config, 1, threading.Event(), no_progress)
    assert (trainer.learner.updates, trainer.publisher.version) == (6, 2)
    assert collect(SCANNED.policy_file(1), tmp_path / "new", 3, config).steps == 3


def unpacked_format_5(folder):
    """A floor finder's policy 5 and checkpoint 6, and a pretraining's checkpoint 1.

    Their weights repeat, so that the archive is small.
    """
    with tarfile.open(SAMPLES / "policy_format_5" / "run.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            write_whole(folder / member.name, archive.extractfile(member).read())
    return RunDir(folder)


def test_a_format_5_policy_sees_what_it_did_and_its_format_6_checkpoint_resumes(tmp_path):
    run = unpacked_format_5(tmp_path)
    images = (np.arange(18 * 32 * 3) % 251).astype("u1").reshape(1, 1, 18, 32, 3)
    seen = opened(run.path).predictor().see({"image": images, "state": np.zeros((1, 5), "f4")})
    recorded = recorded_in(SAMPLES / "policy_format_5")["mean_bins"]
    assert seen.ranges[0] @ np.arange(29) == pytest.approx(recorded, abs=0.01)
    shutil.copytree(SAMPLE.bags, run.bags)
    trainer = loops.train(run, load_config(run.config_file), 1, threading.Event(), no_progress)
    assert (trainer.learner.updates, trainer.publisher.version) == (8, 2)


@pytest.mark.slow
def test_a_format_1_pretraining_carries_on(tmp_path):
    unpacked_format_5(tmp_path)
    config, done = load_config(None, ["seed=3"]), []
    out, stop = tmp_path / "stopped.safetensors", threading.Event()
    assert pretrain(out, config, 6, stop, lambda count, _: done.append(count)).updates == 6
    assert done == [6]


def test_a_format_5_config_keeps_its_teacher_and_an_earlier_one_its_random_weights():
    config, earlier = (load_config(SAMPLES / f"config_format_{n}" / "config.yaml") for n in (5, 4))
    assert (config.teacher.enabled, config.teacher.time_share) == (True, 0.5)
    assert (config.trainer.init_policy, earlier.trainer.init_policy) == ("start", None)


def test_format_9_bags_and_totals_give_the_record_that_they_did():
    assert [summary.is_clip for summary in DEPLOYED.driven()] == [False, True]
    (record,) = record_of(DEPLOYED)
    assert record.model_dump() == pytest.approx(recorded_in(DEPLOYED.path)["record"], abs=0.01)


@pytest.mark.parametrize("sample", [RANGED, SCANNED], ids=["format 7", "format 8"])
def test_earlier_bags_are_read_once_for_their_policys_record(sample, tmp_path):
    run = RunDir(shutil.copytree(sample.path, tmp_path / "run"))
    (summary,) = (each for each in run.driven() if each.policy_versions == [1])
    (record,) = record_of(run)
    assert (record.policy_id, record.steps) == (
        id_of(run.policy_file(1).read_bytes()),
        summary.steps,
    )
    assert record.fair_m < record.metres == pytest.approx(summary.metres, abs=0.3)
    mcap_of(run.drives[summary.kind] / summary.id).unlink()
    assert [each.model_dump() for each in with_stints(run, summary).stints] == [record.model_dump()]


def test_a_profile_of_version_2_and_a_setups_progress_open():
    profile = load_profile(str(SCANNED.path / "profile.yaml"))
    assert (profile.trim_rad, profile.dead_motor, profile.pwm.address) == (0.05, 0.1, 0x41)
    progress = Progress.read(SCANNED.path / "my_car.yaml.setup")
    assert (progress.levels, progress.profile.commands.steer.sign) == ((0.1, 0.14), -1)


@pytest.mark.parametrize("is_own", [True, False], ids=["its own", "another"])
def test_a_grey_run_stays_grey_under_a_config_that_names_no_colour(tmp_path, is_own):
    run = RunDir(shutil.copytree(SAMPLE.path, tmp_path / "run"))
    values = yaml.safe_load(run.config_file.read_text())
    del values["observation"]
    (file := run.config_file if is_own else tmp_path / "mine.yaml").write_text(json.dumps(values))
    loops.train(run, load_config(file), 1, threading.Event(), no_progress)
    assert result_of("train", run.path, "--config", file, "--updates", 1)["updates"] == 7
    assert load_policy(run.policy_file(3)).info.observation.colour is False
    with pytest.raises(RcCarError, match="observation must stay"):
        result_of("train", run.path, "--config", file, "--set", "observation.colour=true")


@pytest.mark.parametrize(
    "policy",
    [SAMPLE.policy_file(1), ENSEMBLE.policy_file(2), STUDENT.path / "student.safetensors"],
    ids=["format 1", "format 2", "a student"],
)
def test_a_grey_policy_drives_a_car_that_sees_in_colour(tmp_path, policy):
    made = opened(policy).info()
    observation = made.observation.model_copy(update={"colour": True})
    config = made.completed(load_config()).model_copy(update={"observation": observation})
    assert collect(policy, tmp_path, 3, config).steps == 3
    (episode,) = (read_episode(bag, config) for bag in bags_in(RunDir(tmp_path).bags))
    assert set(episode.policy_versions) == {made.version}
    assert np.ptp(episode.images, axis=-1).any()


def test_a_bag_from_a_later_release_says_to_upgrade(tmp_path):
    metadata = shutil.copytree(bags_in(SAMPLE.bags)[0], tmp_path / "bag") / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace('"version":1', '"version":99'))
    with pytest.raises(RcCarError, match="format 99; upgrade"):
        read_episode(metadata.parent)
