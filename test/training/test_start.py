"""A new run that begins from the policy that ships."""

import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from views import wall_ahead

from commands import result_of
from drives import quick_config, record
from foreign import tub_record, write_tub
from networks import any_inputs
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import Lens, View
from rc_car_rl.driving.choice import with_choice
from rc_car_rl.driving.open_policy import checked_driver, opened
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.inference.marked_ranges import horizons_of
from rc_car_rl.model.file import load_policy, pack_policy, unpack_policy
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.policy.start import START_FILE, first_policy
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training import calibrating
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.trainer import open_trainer

START = START_FILE.read_bytes()
OTHER_CARS = [
    [],
    ["car.profile=donkeycar", "car.speed_mps=0.6", "step_s=0.1"],
    ["observation={width: 96, height: 72, colour: false}", "action.min_speed_mps=0.4"],
    ["model={frames: 2, hidden: 16, members: 2, horizon: 6}", "planner.pessimism=1"],
    ["camera.upside_down=true", "camera.view_deg=62"],
]


def median_bins(predictor, frame):
    frames = np.broadcast_to(frame, (1, predictor.info.model.frames, *frame.shape))
    ranges = predictor.see({"image": frames, "state": np.zeros((1, 5), "f4")}).ranges[0]
    return (ranges.cumsum(1) < 0.5).sum(1)


def test_start_is_small_and_is_what_pretrain_makes_by_default():
    from rc_car_rl.cli.simulate import PRETRAINING_UPDATES

    described = result_of("inspect", "start")
    assert len(START) < 10_000_000
    assert (described["updates"], described["fits_any_car"]) == (PRETRAINING_UPDATES, True)


@pytest.mark.parametrize("changes", OTHER_CARS)
def test_it_sees_a_wall_come_nearer_on_any_car_and_its_trainer_begins_with_the_same(changes):
    config = load_config(None, changes)
    model = open_predictor(START, config)
    bins = []
    for foot in (0.45, 0.9):
        frame = wall_ahead(foot, config.observation.shape[:2])
        frame = frame if config.observation.colour else frame.mean(2, keepdims=True).astype("u1")
        bins.append(
            np.median(median_bins(model, frame[::-1, ::-1] if config.camera.upside_down else frame))
        )
    assert bins[1] < bins[0] - 4
    assert checked_driver(opened("start"), config).is_pretrained
    assert model.steering.turn_per_m == pytest.approx(1 / config.wheelbase_m)

    learner = Learner(config)
    learner.start_from(load_policy(START_FILE))
    inputs = any_inputs(model.info, 2, np.random.default_rng(0))
    theirs = learner.averaged.see({name: torch.tensor(v) for name, v in inputs.items()}).ranges
    np.testing.assert_allclose(model.see(inputs).ranges, theirs.exp().mean(0), atol=2e-3)


def test_it_takes_the_cameras_own_lens_unless_told_not_to():
    lens = Lens(*View.of_width(140, 0.0)[:5])
    widths = [
        np.degrees(2 * open_predictor(START, load_config(None, changes), lens).view.half_view_rad)
        for changes in ([], ["camera.calibration=none", "camera.view_deg=70"])
    ]
    assert widths == pytest.approx((140, 70), abs=0.1)


def test_a_driver_settles_on_the_horizon_of_a_camera_that_nobody_has_measured():
    config = load_config()
    env, state, rng = SimEnv(config), DriverState(), np.random.default_rng(0)
    driver = checked_driver(opened("start"), config)
    for seed in range(12):
        state = driver.decide(
            DriverState(sightings=state.sightings), env.reset(seed=seed)[0], rng
        ).state
    assert horizons_of(np.array(state.sightings)) == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize(
    ("changes", "real", "simulated"),
    [
        ([], "start", None),
        (["trainer.init_policy=null"], None, None),
        (["trainer.init_policy=Start"], "start", "start"),
        (["model.encoder=pretrained"], "start", "start"),
        (["model.encoder=grid"], None, None),
        (["model.terminal_value=true", "model.discount=0.9"], None, None),
        (["observation.inputs=[scan]"], None, None),
    ],
)
def test_what_a_new_run_begins_from(changes, real, simulated):
    config = load_config(None, changes)
    assert [first_policy(config, is_real=is_real) for is_real in (True, False)] == [real, simulated]


def test_a_file_or_a_run_that_is_called_start_is_still_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "start").mkdir()
    assert opened("start").path == START_FILE
    (tmp_path / "start" / "policies").mkdir()
    shutil.copy(START_FILE, own := RunDir("start").policy_file(1))
    assert opened("start").path == own
    assert load_config(None, ["trainer.init_policy=start"]).trainer.init_policy == str(
        tmp_path / "start"
    )


@pytest.mark.parametrize("change", ["model.encoder=grid", "observation.inputs=[scan]"])
def test_a_model_that_cannot_take_it_is_refused_in_words(change, tmp_path):
    config = load_config(None, [change, "trainer.init_policy=start"])
    with pytest.raises(RcCarError, match="or to null"), open_trainer(RunDir(tmp_path), config):
        pass


def test_a_real_cars_sampler_drives_it_from_the_first_step_with_no_trainer(tmp_path):
    run, config = RunDir(tmp_path / "run"), load_config(None, ["minutes=0.3"])
    assert PolicySwitch(run, config).driver is None
    switch = PolicySwitch(run, config, is_real=lambda: True)
    episodes = record(run, config, switch.driver)
    assert all((episode.policy_versions == 1).all() for episode in episodes)
    assert max(map(len, episodes)) <= 50
    assert max(episode.applied[:, 1].max() for episode in episodes) <= config.planner.crawl_mps


def test_a_run_that_has_lost_its_policies_stands_and_does_not_go_back_to_start(tmp_path):
    run, config = RunDir(tmp_path), load_config()
    with open_trainer(run, config):
        pass
    run.policy_file(1).unlink()
    switch = PolicySwitch(run, config, is_real=lambda: True)
    assert switch.driver is None
    assert switch.why_stand


def test_a_car_can_just_drive_it(tmp_path):
    run = RunDir(tmp_path)
    config = with_choice(run, load_config(None, ["car.speed_mps=0.7"]), "start")
    assert PolicySwitch(run, config).driver.is_pretrained


def test_a_real_run_is_sent_it_at_once_and_a_simulated_one_is_not(run, tmp_path):
    sent = []
    for folder, options in ((run, {}), (RunDir(tmp_path / "mock"), {"simulated": True})):
        with open_trainer(folder, folder.load_config(None, []), sent.append, **options):
            assert not sent
    with open_trainer(
        RunDir(tmp_path / "car"), load_config(None, ["car.speed_mps=0.6"]), sent.append
    ):
        (policy,) = map(unpack_policy, sent)
    assert policy.info.fits_any_car
    assert policy.info.action.max_speed_mps == 0.6


@pytest.mark.slow
def test_training_adds_to_the_finder_never_changes_it_and_resumes(run, unmeasured):
    config = run.load_config(None, ["trainer.init_policy=start"])
    for _ in range(2):
        with open_trainer(run, config) as trainer:
            trainer.ingest(threading.Event())
            trainer.update()
    policy, start = load_policy(run.policy_file(3)), load_policy(START_FILE)
    assert (policy.info.updates, policy.info.fits_any_car) == (2, False)
    assert policy.model.members[0].encoder.by_column.weight.any()
    pairs = zip(policy.model.marked.parameters(), start.model.marked.parameters(), strict=True)
    assert all(torch.equal(*pair) for pair in pairs)


@pytest.mark.slow
def test_paths_that_are_guesses_do_not_teach_that_walls_are_free(run):
    config = quick_config("trainer.parallax_weight=0")
    pools = Pools(run, config, "guest")
    pools.refresh()
    frame, nearest = wall_ahead(0.8, (36, 64)), []
    for scatter_rad in (np.pi, 0.01):
        learner = Learner(config)
        learner.start_from(start := load_policy(START_FILE))
        learner.calibrate(Calibration(View.of_width(100), Steering(3, 0.07, 0, scatter_rad), 99))
        batch = Batches(config, Labellers({})).batch(pools.pool(), 0)
        batch.inputs["image"][:], batch.labels["collision"][:] = frame, 0
        for _ in range(40):
            learner.update(batch)
        info = start.info.model_copy(update={"model": learner.model.config, "fits_any_car": False})
        trained = open_predictor(pack_policy(replace(start, info=info, model=learner.model)))
        nearest.append(np.median(median_bins(trained, frame)[24:40]))
    assert nearest[0] < 18 < nearest[1], nearest


@pytest.mark.parametrize("astray", [View.of_width(3), View.of_width(100, tilt_rad=0.45)])
def test_a_measurement_that_no_camera_or_no_horizon_bears_out_is_not_believed(
    astray, tmp_path, monkeypatch, caplog
):
    record(run := RunDir(tmp_path), config := load_config(None, ["minutes=0.6", "seed=1"]))
    monkeypatch.setattr(calibrating.Calibrator, "_by_motion", lambda *_: astray)
    pools, learner = Pools(run, config, "guest"), Learner(config)
    pools.refresh()
    learner.start_from(load_policy(START_FILE))
    calibrating.Calibrator(config).keep_up(learner, pools.pool())
    view, steering, steps = learner.model.calibration
    assert (np.degrees(2 * view.half_view_rad), view.horizon) == pytest.approx((100, 0), abs=0.04)
    assert (steps, steering.is_measured) == (pools.pool().steps, False)
    assert "not believing" in caplog.text


@pytest.mark.slow
def test_tubs_are_a_real_cars_and_so_train_from_start(tmp_path):
    write_tub(tmp_path / "tub", [tub_record(n) for n in range(60)])
    result_of(
        "ingest",
        tmp_path / "tub",
        "--out",
        tmp_path / "run",
        "--vouch",
        "--set",
        "trainer.holdout_share=0",
    )
    policy = result_of("train", tmp_path / "run", "--updates", 1)["policy"]
    assert result_of("inspect", policy)["model"]["encoder"] == "pretrained"
