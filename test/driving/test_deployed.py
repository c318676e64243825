import threading
from contextlib import closing
from functools import partial

import cv2
import numpy as np
import pytest
from records import add_drive, new_run, promote

from commands import result_of
from drives import quick_config, record
from pages import Page
from rc_car_rl import SimCar, collect, read_episode
from rc_car_rl.bags.format import METADATA_FILE
from rc_car_rl.bags.recover import recover
from rc_car_rl.car import topics
from rc_car_rl.car.messages import message_class, named
from rc_car_rl.core.car import Message
from rc_car_rl.core.errors import Interruption, PersonIsDriving, RcCarError
from rc_car_rl.driving.deployed import DeployedSampler
from rc_car_rl.driving.sampler import FixedPolicy, resume_sampler, sampler_in
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import DriverDecision, PerCarDriver, random_driver
from rc_car_rl.report import findings
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.policies import id_of, keep_policy
from rc_car_rl.run.record import record_of
from rc_car_rl.run.totals import Totals, totals_of

LIMITS = "max_rollout_steps=50", "sampler.eval_every_steps=1"
CONFIG = quick_config("sampler.policy=best", *LIMITS)
LEARNING = quick_config("sampler.random_steps=0", "sampler.eval_every_steps=0")
CLIP_STEPS = 120


class Scripted(SimCar):
    """It is put back at each of its first ``safe`` steps, and then has ``trouble``."""

    safe, trouble = 0, None

    def sense(self, at_ns):
        if self.safe:
            self.safe -= 1
            self.put(self.start)
        elif trouble := self.trouble:
            self.trouble = None
            raise trouble
        return super().sense(at_ns)


def just_drive(run, safe, trouble=None, config=CONFIG, **keywords):
    """Return a sampler whose policy swerves, and the list of all that the policy sees."""
    seen = []

    def swerve(state, observation, rng):
        if not seen:
            car.start, car.safe, car.trouble = car.state.copy(), safe, trouble
        seen.append(observation)
        assert not state.may_check
        return DriverDecision(state.after(observation), np.array([0.15], "f4"), version=1)

    env = CarEnv(car := Scripted(config), config)
    policies = FixedPolicy(PerCarDriver(swerve), ids={1: "abcdef012345"})
    make = partial(DeployedSampler, run)
    sampler = resume_sampler(run, env, 0, simulated=True, policies=policies, make=make, **keywords)
    return sampler, seen


def drive_once(run, safe, trouble=None):
    sampler, seen = just_drive(run, safe, trouble)
    with closing(sampler.recorder):
        rollout = sampler.drive()
    assert not sampler.finished
    return rollout, seen


def test_a_crash_leaves_its_last_half_minute_as_a_bag_to_train_on_and_counts_once(tmp_path):
    rollout, seen = drive_once(run := new_run(tmp_path), 150)
    (bag,) = bags_in(*run.drives.values())
    clip = read_episode(bag, CONFIG)
    assert clip == rollout.episode
    assert (len(clip), clip.end) == (CLIP_STEPS, "collision")
    assert np.array_equal(clip.images[:-1], [each["image"] for each in seen[-CLIP_STEPS:]])
    assert (clip.asked == np.array((0.15, 1.2), "f4")).all()
    (catalog := Catalog(run, CONFIG, "reader")).refresh()
    assert (catalog.totals["steps"], catalog.totals["collisions"]) == (CLIP_STEPS, 1)
    (record,) = record_of(run)
    assert (record.policy_id, record.steps, record.crashes) == ("abcdef012345", len(seen), 1)


@pytest.mark.parametrize(("end", "bags"), [("takeover", 1), ("fault", 0), ("shutdown", 0)])
def test_of_the_other_endings_only_a_takeover_leaves_a_bag_and_totals_add_up(tmp_path, end, bags):
    run = new_run(tmp_path)
    for _ in range(2):
        drive_once(run, 12, Interruption(end, end))
    assert [(s.end, s.steps, s.is_clip) for s in run.driven()] == [(end, 12, True)] * 2 * bags
    assert [(s.steps, s.takeovers) for s in totals_of(run).simulated] == [(24, 2 * bags)]


@pytest.mark.parametrize(("learned", "steps"), [(0, 24), (0.05, 12), (0.1, 60), (0.2, 60)])
def test_it_drives_what_is_left_of_its_minutes_or_else_with_no_limit(tmp_path, learned, steps):
    run = new_run(tmp_path)
    if learned:
        record(run, quick_config(f"minutes={learned}"))
    config = quick_config("sampler.policy=best", "minutes=0.1")
    sampler, seen = just_drive(run, 59, Interruption("takeover", ""), config)
    with closing(sampler.recorder):
        sampler.drive()
    assert (len(seen), sampler.finished) == (steps, steps < 60)


def test_a_kill_loses_only_the_last_seconds_of_the_totals(tmp_path):
    sampler, _ = just_drive(run := new_run(tmp_path), 70, MemoryError())
    with closing(sampler.recorder), pytest.raises(MemoryError):
        sampler.drive()
    assert 50 <= totals_of(run).simulated[0].steps <= 70


def test_a_hung_disk_holds_up_no_step(tmp_path, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(Totals, "save", lambda *_: disk.wait(60))
    sampler, _ = just_drive(run := new_run(tmp_path), 45, Interruption("takeover", ""))
    with closing(sampler.recorder):
        rollout = sampler.drive()
        assert not bags_in(run.bags)
        disk.set()
    assert read_episode(sampler.last_bag, CONFIG) == rollout.episode


def test_heavy_frames_wait_for_a_clip_in_their_light_form(tmp_path, monkeypatch):
    sense, camera, held = Scripted.sense, CONFIG.car.profile.sensors.camera.topic, []
    jpeg = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 256, (480, 640, 3), "u1"))[1]
    frame = message_class(topics.COMPRESSED_IMAGE)(named(0, {}).header, "jpeg", jpeg)

    def with_a_heavy_frame(car, at_ns):
        (reading := sense(car, at_ns)).messages.append(Message(camera, at_ns, frame))
        return reading

    monkeypatch.setattr(Scripted, "sense", with_a_heavy_frame)
    sampler, _ = just_drive(new_run(tmp_path), 2, Interruption("takeover", ""))
    monkeypatch.setattr(sampler, "_write", lambda rollout, clip: held.extend(clip))
    with closing(sampler.recorder):
        sampler.drive()
    held = list(map(list, held))
    assert [messages[-1].topic for messages in held] == [topics.ROLLOUT_IMAGE] * 3
    assert max(len(message.body) for messages in held for message in messages) < len(jpeg) / 5


def test_a_persons_drive_is_kept_whole_and_is_in_no_record(tmp_path, monkeypatch):
    person = CarEnv(SimCar(CONFIG), CONFIG)
    step = person.step
    monkeypatch.setattr(person, "step", lambda _: step(np.array([0.4], "f4")))
    sampler, _ = just_drive(run := new_run(tmp_path), 0, person=person)

    def taken_over():
        raise PersonIsDriving

    monkeypatch.setattr(sampler, "_just_drive", taken_over)
    with closing(sampler.recorder):
        rollout = sampler.drive()
    assert [(s.human, s.is_clip, s.steps) for s in run.driven()] == [(True, False, len(rollout))]
    assert record_of(run) == []


def test_a_report_keeps_clips_out_of_its_rates_and_gives_the_totals(tmp_path, undrawn):
    drive_once(run := new_run(tmp_path), 10)
    (found,) = Page(run.path).runs
    assert (found["driving"]["overall"], found["totals"]["crashes"]) == (None, 0)
    assert [crash["kind"] for crash in found["crashes"]] == ["clip"]
    assert "of just driving" in found["notes"][0]


def test_collected_and_recovered_bags_name_the_file_that_drove(tmp_path):
    policy = promote(source := new_run(tmp_path / "source"), 3)
    collect(source.path, (run := RunDir(tmp_path / "run")).path, 6, quick_config())
    (summary,) = run.driven()
    assert [(s.policy_id, s.steps) for s in summary.stints] == [(id_of(policy), 6)]
    (run.bags / summary.id / METADATA_FILE).unlink()
    assert recover(run.bags / summary.id).model_dump()["stints"] == summary.model_dump()["stints"]
    assert result_of("policies", run.path)["policies"][0]["file"]


def test_demo_refuses_a_run_that_would_never_end(tmp_path):
    with pytest.raises(RcCarError, match=r"sampler\.policy=null"):
        result_of("demo", "--out", tmp_path, "--set", "sampler.policy=best")


def test_a_report_judges_the_best_of_a_car_whose_trainer_is_elsewhere(tmp_path):
    add_drive(run := new_run(tmp_path), policy := promote(run, 1), 1, 100)
    keep_policy(run, policy)
    run.policy_file(1).unlink()
    forecaster, why_not = findings._predictor(run, CONFIG, None)
    assert forecaster and not why_not


def test_a_sampler_that_keeps_no_frames_shows_its_driver_all_and_records_them(tmp_path):
    def drive(folder, keeps_frames):
        sampler = resume_sampler(
            new_run(folder),
            CarEnv(SimCar(LEARNING), LEARNING),
            0,
            simulated=True,
            policies=policies,
        )
        sampler.keeps_frames = keeps_frames
        with closing(sampler.recorder):
            return sampler.drive(), sampler

    def look_back(state, observation, rng):
        assert all("image" in seen for seen in (*state.recent, observation))
        return DriverDecision(state.after(observation), np.zeros(1, "f4"), version=1)

    policies = FixedPolicy(PerCarDriver(look_back))
    (whole, _), (light, sampler) = drive(tmp_path / "a", True), drive(tmp_path / "b", False)
    assert read_episode(sampler.last_bag, LEARNING) == whole.episode
    assert len(light) == len(whole) > 2 and light.episode.policy_versions.any()
    assert not any("image" in seen for seen in light.observations[:-1])


def test_a_mock_that_comes_up_after_its_driver_still_gives_simulated_bags(tmp_path, monkeypatch):
    run, env = new_run(tmp_path), CarEnv(Scripted(LEARNING), LEARNING)
    monkeypatch.setattr(Scripted, "is_simulated", False)
    with sampler_in(run, env, LEARNING, trains=False) as sampler:
        monkeypatch.setattr(Scripted, "is_simulated", True)
        sampler.record("eval", random_driver(LEARNING.action), 3)
    assert [summary.simulated for summary in run.driven()] == [True]
