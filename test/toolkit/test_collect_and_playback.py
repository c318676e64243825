import threading

import cv2
import numpy as np
import pytest

from commands import printed, result_of
from drives import StandIn, policy_file, quick_config, record
from rc_car_rl import Dataset, RcCarError, SimCar, collect, load_config, playback, read_episode
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.core.observation import SPEED
from rc_car_rl.driving.measures import reckoned_poses
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.run.directory import RunDir, bags_in
from test_stored_formats import IMPORTED, SAMPLE


def episodes_in(run):
    return [read_episode(bag) for bag in bags_in(RunDir(run).bags)]


@pytest.mark.slow
def test_collect_gathers_exactly_so_many_steps_and_reports_as_it_goes(tmp_path, caplog):
    caplog.set_level("INFO", "rc_car_rl")
    result = result_of("collect", "random", "--steps", 150, "--out", tmp_path)
    lengths = list(map(len, episodes_in(tmp_path)))
    assert (result["lengths"], result["steps"], sum(lengths)) == (lengths, 150, 150)
    assert (result["mean_steps"], result["std_steps"]) == (np.mean(lengths), np.std(lengths))
    assert caplog.text.count("so far") > 3
    assert sum(map(len, Dataset(tmp_path).episodes())) == 150
    assert "already holds 150" in printed("collect", "random", "--steps", 100, "--out", tmp_path)


@pytest.mark.slow
def test_a_collection_that_was_stopped_carries_on_to_what_an_unbroken_one_holds(tmp_path):
    policy, stop = policy_file(tmp_path, version=4), threading.Event()
    options = {"explore": True, "noise": 0.1}
    collect(policy, tmp_path / "whole", 60, **options)
    part = collect(
        policy, tmp_path / "parts", 60, stop=stop, on_progress=lambda *_: stop.set(), **options
    )
    assert 0 < part.steps < 60
    collect(policy, tmp_path / "parts", 60, **options)
    assert (episodes := episodes_in(tmp_path / "parts")) == episodes_in(tmp_path / "whole")
    assert set(episodes[0].policy_versions) == {4}


def test_on_a_car_of_the_callers_collect_backs_up_and_never_takes_a_policys_limits(tmp_path):
    config = load_config()
    done = collect("random", tmp_path / "run", 60, config, car=SimCar(config))
    assert (sum(done.lengths), done.crashes > 1) == (60, True)
    fast = policy_file(tmp_path, load_config(None, ["action.max_speed_mps=1.8"]))
    with pytest.raises(RcCarError, match="made for action"):
        collect(fast, tmp_path / "other", 5, config, car=SimCar(config))


LONG_STEPS = "step_s=0.5", "gate.timeout_s=2", "car.stale_s=5"


def test_a_policys_own_step_and_speed_give_a_run_that_opens_and_a_warning(tmp_path, caplog):
    fast = "action.max_speed_mps=2.5", "gate.max_speed_mps=9"
    policy = policy_file(tmp_path, load_config(None, [*LONG_STEPS, *fast]))
    for steps in (2, 4):
        assert result_of("collect", policy, "--steps", steps, "--out", tmp_path)["steps"] == steps
    config = load_config(tmp_path / "config.yaml")
    assert (config.step_s, config.gate.timeout_s, config.car.stale_s) == (0.5, 0.65, 0.75)
    assert config.gate.max_speed_mps == 2.5
    assert caplog.text.count("gate.timeout_s from 0.4 to 0.65") == 1
    assert sum(map(len, Dataset(tmp_path).episodes())) == 4


def test_a_policy_raises_no_limit_that_the_user_gave_or_that_the_run_has(tmp_path):
    policy, run = policy_file(tmp_path, load_config(None, LONG_STEPS)), RunDir(tmp_path / "run")
    with pytest.raises(RcCarError, match=r"step_s 0\.5.*timeout_s must be above"):
        collect(policy, run.path, 2, load_config(None, ["gate.timeout_s=0.4"]))
    run.path.mkdir()
    run.config_file.write_text("gate: {max_motor: 0.2}")
    with pytest.raises(RcCarError, match="timeout_s must be above"):
        collect(policy, run.path, 2)
    assert [file.read_text() for file in run.path.iterdir()] == ["gate: {max_motor: 0.2}"]


def test_a_car_keeps_its_own_limits_where_no_config_is_given(run, tmp_path):
    slow = load_config(None, ["action.min_speed_mps=0.3", "action.max_speed_mps=0.3"])
    collect("random", tmp_path / "car", 3, car=StandIn(slow))
    (replay,) = playback(bags_in(run.bags)[0], car=StandIn(slow))
    for episode in (*episodes_in(tmp_path / "car"), replay.rollout.episode):
        assert episode.applied[:, 1] == pytest.approx(0.3)


def test_the_simulators_limits_are_not_left_for_a_car(run, tmp_path):
    playback(bags_in(IMPORTED.imports)[0], config := load_config(), out=tmp_path / "preview")
    assert load_config(tmp_path / "preview" / "config.yaml").action == config.action
    with pytest.raises(RcCarError, match="holds the simulator's drives"):
        collect("random", run.path, 200, car=StandIn(config))


def test_a_loop_that_is_stopped_between_two_keeps_the_first(tmp_path):
    collect(lambda _: np.zeros(1), tmp_path, 2)
    car, calls = StandIn(load_config()), []

    def call_operator(request):
        calls.append(request)
        car.trouble = "shutdown" if len(calls) == 2 else None

    car.call_operator = call_operator
    assert len(playback(*bags_in(RunDir(tmp_path).bags), car=car, loops=3)) == 1
    assert calls == ["ready"] * 2


@pytest.mark.slow
def test_every_rollout_of_the_simulator_plays_back_exactly_without_its_config(tmp_path):
    limits = "action.min_speed_mps=0.7", "action.max_speed_mps=1.4", "car.max_steer_rad=0.35"
    others = "seed=5", "step_s=0.2", "observation.width=32", "goal.heading_rad=1", "minutes=0.4"
    record(run := RunDir(tmp_path), quick_config(*limits, *others))
    bags = bags_in(run.bags)
    assert len(bags) > 3
    for bag in bags:
        for replay in playback(bag, loops=2):
            assert (replay.exact, replay.drift_m.max()) == (True, 0)
            assert replay.rollout.end == replay.recorded.end
            assert (replay.rollout.episode.goals == replay.recorded.goals).all()


def test_a_playback_is_saved_as_a_bag_that_is_not_trained_on_and_rendered(run, tmp_path):
    bag, video = bags_in(run.bags)[0], tmp_path / "again.mp4"
    result = result_of("playback", bag, "--loop", 2, "--out", run.path, "--video", video)
    saved = bags_in(run.drives["eval"])
    assert [replay["bag"] for replay in result["replays"]] == list(map(str, saved))
    assert [read_episode(copy) for copy in saved] == [read_episode(bag)] * 2
    frames = cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT)
    assert frames == 2 * (result["recorded"]["steps"] + 1)


def test_another_start_is_not_exact_and_a_slower_car_drifts_by_what_it_lags(tmp_path):
    collect(lambda _: np.zeros(1), tmp_path, 4)
    (bag,) = bags_in(RunDir(tmp_path).bags)
    (moved,) = playback(bag, state=(1.5, 1.5, 0))
    assert not moved.exact
    slow = load_config(None, ["action.min_speed_mps=0.6", "action.max_speed_mps=0.6"])
    (replay,) = playback(bag, slow, car=SimCar(slow))
    assert replay.drift_m[-1] == pytest.approx(read_episode(bag).metres(0.25) / 2)


def test_a_car_whose_speed_is_fixed_does_not_speed_a_slow_recording_up(tmp_path):
    slow = load_config(None, ["action.min_speed_mps=0.3", "action.max_speed_mps=0.3"])
    collect("random", tmp_path, 4, slow)
    (replay,) = playback(*bags_in(RunDir(tmp_path).bags), car=SimCar(load_config()))
    assert replay.rollout.episode.applied[:, 1] == pytest.approx(0.3)


@pytest.mark.parametrize(
    "bag", [bags_in(SAMPLE.bags)[0], *bags_in(IMPORTED.imports)], ids=lambda bag: bag.name
)
def test_a_bag_with_no_recorded_state_reports_its_drift(bag):
    (replay,) = playback(bag)
    steps = len(replay.rollout)
    assert (replay.exact, len(replay.drift_m), replay.drift_m[0]) == (False, steps + 1, 0)
    assert replay.rollout.episode.applied == pytest.approx(replay.recorded.applied[:steps])


MANOEUVRE_MPS = [None, 0.3, 0.0, -0.5, -1.5, -1.5, 0.0, 0.7, None, None]


def manoeuvre(run, *overrides, **options):
    """Collect one rollout that slows, stops and backs up, and return its bag."""
    config = load_config(None, ["gate.max_reverse_mps=1.5", *overrides])
    actions = np.tile([0.1, 1.2][: config.action.size], (len(MANOEUVRE_MPS), 1))
    intents = [
        Intent(pace=Pace.CRUISING if mps is None else Pace.BACKING, speed_mps=mps)
        for mps in MANOEUVRE_MPS
    ]
    collect(replay_driver(actions, intents=intents), run, len(actions), config, **options)
    (bag,) = bags_in(RunDir(run).bags)
    return bag


@pytest.mark.parametrize(
    "limits",
    [[], ["action.min_speed_mps=0.4"], ["action={min_speed_mps: 0.7, max_speed_mps: 0.7}"]],
    ids=["fixed", "a range", "as slow as a step"],
)
def test_slowed_and_reversing_steps_play_back_exactly_under_any_config(tmp_path, limits):
    bag = manoeuvre(tmp_path, *limits)
    (replay,) = playback(bag, load_config(None, ["reset.backup_s=0", "gate.max_reverse_mps=0.2"]))
    assert replay.recorded.applied[1:8, 1] == pytest.approx(MANOEUVRE_MPS[1:8])
    assert (replay.exact, replay.drift_m.max()) == (True, 0)
    assert replay.rollout.states[-1][:3] == pytest.approx(read_trace(bag).poses[-1], abs=1e-9)


@pytest.mark.parametrize(
    ("limit", "back_mps"),
    [
        ("gate.max_reverse_mps=0.4", [-0.4, -0.4]),
        ("action={min_speed_mps: 0.6, max_speed_mps: 0.6}", [-0.5, -0.6]),
        ("reset.backup_s=0", [0, 0]),
    ],
)
def test_a_car_plays_a_backup_within_its_own_limits(tmp_path, limit, back_mps):
    (replay,) = playback(manoeuvre(tmp_path), car=StandIn(load_config(None, [limit])))
    assert replay.rollout.episode.applied[1:5, 1] == pytest.approx([0.3, 0, *back_mps])


def test_noise_leaves_a_manoeuvre_alone(tmp_path):
    steers_rad = read_episode(manoeuvre(tmp_path, noise=0.2)).applied[:, 0]
    assert (steers_rad == np.float32(0.1)).tolist() == [mps is not None for mps in MANOEUVRE_MPS]


def test_a_backup_is_reckoned_backwards_by_an_encoder_that_counts_up_either_way(tmp_path):
    episode = read_episode(manoeuvre(tmp_path))
    states = episode.states.copy()
    states[:, SPEED] = abs(states[:, SPEED])
    ahead_m = reckoned_poses(episode.with_inputs(state=states), 0.25)[:, 0]
    assert np.diff(ahead_m)[3:6] == pytest.approx(episode.states[4:7, SPEED] * 0.25, rel=0.1)
    assert ahead_m[6] < 0
