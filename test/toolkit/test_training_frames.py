"""A policy is scored on the kind of frame that its run trained on."""

from contextlib import closing

import numpy as np
import pytest

from commands import printed, result_of
from drives import policy_file, quick_config, record
from rc_car_rl import CarEnv, SimCar, evaluate, read_episode
from rc_car_rl.car import topics
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.report.evaluations import evaluations_in
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.toolkit.training_frames import mock_frames_of

# An untrained grid's risk follows every pixel, and so shows which frames it was given.
CONFIG = quick_config(
    *("minutes=0.01", "model.hidden=8", "planner.candidates=8"),
    *("model.encoder=grid", "planner.brake=false"),
)
JPEG = MockFrames(topics.COMPRESSED_IMAGE, (72, 128, 1))


def run_on(frames, folder, *, simulated=True):
    """Make a run with a policy, and a bag whose frames came on the camera's own topic."""

    class OverRos(SimCar):
        usual = shipped("rccar")
        camera = usual.sensors.camera.model_copy(update={"type": frames.kind})
        sensors = usual.sensors.model_copy(update={"camera": camera})

        def __init__(self, config):
            super().__init__(config)
            self.profile = self.usual.model_copy(update={"sensors": self.sensors})

        def sense(self, at_ns):
            reading = super().sense(at_ns)
            frame = frames.message(self.body, np.random.default_rng(0), at_ns)
            reading.messages[-1] = Message(self.camera.topic, at_ns, frame)
            return reading

    (run := RunDir(folder)).adopt(CONFIG, drives=True)
    sampler = resume_sampler(run, CarEnv(OverRos(CONFIG), CONFIG), 0, simulated=simulated)
    with closing(sampler.recorder):
        sampler.drive()
    run.policies.mkdir()
    policy_file(folder, CONFIG).rename(run.policy_file(1))
    return run


@pytest.mark.parametrize(
    "frames",
    [
        JPEG,
        MockFrames(topics.COMPRESSED_IMAGE, (480, 640, 3)),
        MockFrames(topics.IMAGE, (72, 128, 1)),
        MockFrames(topics.IMAGE, (240, 320, 3)),
    ],
    ids=lambda frames: frames.words,
)
def test_the_frames_are_read_from_the_runs_bags(tmp_path, frames):
    assert mock_frames_of(opened(run_on(frames, tmp_path).path)) == frames


def test_a_real_cars_run_and_one_that_went_on_in_the_simulator_get_plain_renders(tmp_path):
    assert mock_frames_of(opened(run_on(JPEG, tmp_path / "a", simulated=False).path)) is None
    record(run := run_on(JPEG, tmp_path / "b"), CONFIG.model_copy(update={"minutes": 0.02}))
    assert mock_frames_of(opened(run.path)) is None
    next(bags_in(run.bags)[-1].glob("*.mcap")).write_bytes(b"damaged")
    assert mock_frames_of(opened(run.path)) == JPEG


@pytest.mark.slow
def test_eval_and_its_kept_crashes_see_just_what_the_mock_shows_from_the_same_pose(tmp_path):
    run = run_on(JPEG, tmp_path)
    flags = "--episodes", 2, "--config", run.config_file
    assert result_of("eval", run.path, *flags)["frames"] == "128x72 grey JPEG"
    assert "the mock's 128x72 grey JPEG frames" in printed("eval", run.path, *flags)
    (saved,), _ = evaluations_in(run)
    seen = read_episode(bags_in(saved.crashes_in(run))[0]).images[0]
    alone, together = (evaluate(run.path, CONFIG, episodes=2, cars=n).drives[0] for n in (1, 2))
    mock = Mock(CONFIG)
    mock.body.simulator.restore(tuple(alone.poses[0]), 0, 0)
    trained_on = decode_frame(mock.frame(0, JPEG.shape), CONFIG.observation)
    # The first block of the JPEG has the hot pixels, which are drawn at random.
    assert np.array_equal(seen[4:], trained_on[4:])
    assert not np.array_equal(seen[4:], mock.body.view(seen.shape)[4:])
    plain = evaluate(policy_file(tmp_path.parent, CONFIG), CONFIG, episodes=1).drives[0]
    assert together.intents[0].risk == pytest.approx(alone.intents[0].risk, abs=1e-6)
    assert plain.intents[0].risk != pytest.approx(alone.intents[0].risk, abs=1e-6)
