"""A simulator with only the required members stands under SimCar and under the mock."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from rc_car_rl import CarEnv, RcCarError, SimCar, collect, load_config, read_episode, rollout
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import Float32, applied_message
from rc_car_rl.car.scan import Scan
from rc_car_rl.core.car import Command, Message, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.body import Body
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.raycast import raycast

WALL_X_M, NOSE_M = 3.0, 0.25


class Yard:
    """A car on a red plain that ends in one wall."""

    wheelbase_m, max_steer_rad = 0.3, 0.3

    def place(self, seed):
        self.pose, self.speed_mps = (random.Random(seed).random(), 0.0, 0.0), 0.0

    def advance(self, steer_rad, speed_mps, duration_s):
        x, y, yaw = self.pose
        distance_m = speed_mps * duration_s
        x, y = x + distance_m * math.cos(yaw), y + distance_m * math.sin(yaw)
        touched = x > WALL_X_M - NOSE_M
        self.speed_mps = 0.0 if touched else speed_mps
        if not touched:
            self.pose = x, y, yaw + distance_m * math.tan(steer_rad) / self.wheelbase_m
        return touched

    def picture(self):
        return np.full((50, 70, 3), (200, 0, 0), np.uint8)


class YardWithLidar(Yard):
    def scan(self):
        cos = np.cos(self.pose[2] + np.linspace(0, math.tau, 720, endpoint=False))
        return np.where(cos > 0.01, (WALL_X_M - self.pose[0]) / cos, np.inf)


def yard_env(*overrides):
    config = load_config(None, overrides)
    return CarEnv(SimCar(config, Yard()), config)


def step_of(mock, config):
    codec = codec_of(config.car.profile)
    said = mock.sensors(0) | {"gate/applied": applied_message(0, Command(0.0))}
    said[codec.sensors.camera.topic] = mock.frame(0, (240, 320, 3))
    messages = [Message(topic, 0, codec.pack(topic, body)) for topic, body in said.items()]
    return decode_step(messages, codec, config.observation, config.car.max_steer_rad)


@pytest.mark.parametrize(("colour", "shade"), [(True, [200, 0, 0]), (False, [60])])
def test_the_environment_drives_it_into_the_wall_and_backs_it_up(colour, shade):
    env = yard_env(f"observation.colour={colour}")
    seen, _ = env.reset(seed=0)
    assert seen["image"].shape == env.config.observation.shape
    assert (seen["image"] == shade).all()
    steps = [env.step(np.zeros(1, np.float32))]
    while not steps[-1][2] and len(steps) < 20:
        steps.append(env.step(np.zeros(1, np.float32)))
    assert steps[0][0]["speed"] == pytest.approx(1.2)
    assert steps[-1][0]["collision"] == 1
    crashed_at_m = env.state[0]
    assert crashed_at_m == pytest.approx(WALL_X_M - NOSE_M, abs=0.3)
    assert env.reset()[0]["collision"] == 0
    assert env.state[0] < crashed_at_m - 0.3


def test_the_seed_decides_its_drive():
    one, again, other = (
        rollout(yard_env(), "random", seeds=[seed], max_steps=8)[0] for seed in (1, 1, 2)
    )
    assert np.array_equal(one.states, again.states)
    assert one.states[0][0] != other.states[0][0]


def test_its_drives_are_recorded_and_read_back(tmp_path):
    collect("random", tmp_path, 10, Config(), car=SimCar(Config(), Yard()))
    bag = next(tmp_path.glob("*bags/*/*.mcap")).parent
    assert (read_episode(bag).images == (200, 0, 0)).all()
    assert (read_episode(bag, Config(observation={"colour": False})).images == 60).all()


def test_it_is_never_steered_past_its_own_lock():
    car = SimCar(Config(), Yard())
    car.drive(Command(-0.4, 1.0))
    car.sleep_until(to_ns(0.1))
    assert car.state[2:] == pytest.approx((-0.1 * math.tan(0.3) / 0.3, 1.0, -0.3))


def test_the_mocks_firmware_drives_it_and_reports_a_jolt_and_then_a_stall():
    config = Config()
    mock, codec = Mock(config, Yard()), codec_of(config.car.profile)
    mock.command("cmd/motor", Float32(0.25))
    mock.advance(0.5)
    step = step_of(mock, config)
    assert (mock.body.speed_mps, step.collision) == (1.0, False)
    assert step.state.tolist() == pytest.approx([0, 0, 1.0, 0, 0.25])
    raised = []
    for _ in range(80):
        mock.advance(0.05)
        said = mock.sensors(0)
        raised.append({name for topic in said for name in codec.raised_flags(topic, said[topic])})
    assert sum("jolt" in names for names in raised) == 1
    assert (raised[0], raised[-1]) == (set(), {"collision", "stuck", "bumper"})


def test_the_mocks_scan_keeps_the_gap_between_the_cars_nose_and_the_wall():
    config = load_config(None, ["car.profile=f1tenth"])
    mock, lidar = Mock(config, YardWithLidar()), config.car.profile.sensors.scan
    mock.body.simulator.pose = (WALL_X_M - NOSE_M - 0.4, 0.0, 0.0)
    scan = Scan(mock.sensors(0)[lidar.topic], lidar)
    assert (scan.touches(0.39), scan.touches(0.41)) == (False, True)
    assert scan.room_behind_m() == math.inf


def test_what_it_lacks_is_named_along_with_what_needs_it():
    with pytest.raises(RcCarError, match=r"expert needs .* true futures.* Yard lacks"):
        rollout(yard_env(), "expert")
    with pytest.raises(RcCarError, match="needs a simulator with saved states"):
        yard_env().reset(options={"state": (0, 0, 0)})
    with pytest.raises(RcCarError, match=r"sensors\.scan needs a simulator with a lidar"):
        Mock(load_config(None, ["car.profile=f1tenth"]), Yard())
    with pytest.raises(RcCarError, match=r"faults\.wedge: .* staged accidents"):
        Mock(load_config(None, ["faults.wedge=1"]), Yard())
    faults = Mock(Config(), Yard()).faults
    assert "staged accidents" in faults.ask_for("flip")
    assert "lidar" in faults.ask_for("takeover")
    assert not faults.ask_for("stall")


def test_the_ray_casters_required_members_agree_with_its_optional_ones():

    simulator = raycast(Config())
    simulator.place(3)
    assert simulator.pose == simulator.world.to_map(
        *simulator.world.start_pose(np.random.default_rng(3))
    )
    members = {name: getattr(simulator, name) for name in ("max_steer_rad", "picture", "scan")}
    whole, bare = Body(Config(), simulator), Body(Config(), SimpleNamespace(**members))
    assert np.abs(whole.view((36, 64, 1)).astype(int) - bare.view((36, 64, 1))).mean() < 5
    angles_rad = np.radians([-170, -45, 0, 90])
    assert whole.distances_m(angles_rad) == pytest.approx(bare.distances_m(angles_rad))
