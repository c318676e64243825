import math
import signal
import time

import numpy as np
import pytest
from geometry_msgs.msg import Vector3
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient
from sensor_msgs.msg import PointCloud2

from drives import untrained_policy
from peers import until
from rc_car_rl import load_config, read_episode
from rc_car_rl.core.files import write_whole
from rc_car_rl.model.file import pack_policy
from rc_car_rl.run.directory import RunDir, bags_in

# The car crawls, so that it has room for the whole test.
KEYS = [
    "action.min_speed_mps=0.01",
    "action.max_speed_mps=0.1",
    "goal.speed_mps=0.01",
    "sampler.random_steps=0",
    "sampler.epsilon=[[0,0]]",
    "sampler.gaussian=[[0,0]]",
    "planner.method=lattice",
    "planner.budget_s=0.25",
    "planner.reach_m=0",
    "car.stale_s=5",
    "gate.timeout_s=2",
    "model.encoder=grid",
]


def test_the_task_changes_by_parameters_while_driving_and_the_plan_is_published(
    start, peer, tmp_path
):
    run, policy = RunDir(tmp_path / "run"), untrained_policy(load_config(None, KEYS))
    policy.model.members[0].encoder.depths.bias.data -= 5  # so that it sees no danger
    write_whole(run.sampler_policy, pack_policy(policy))
    paths, clouds = peer.listen("plan/path", Path), peer.listen("plan/candidates", PointCloud2)
    maps = peer.listen("plan/map", OccupancyGrid)
    headings = peer.listen("orientation/rpy", Vector3)
    start("mock_car")
    start("safety_gate", set=" ".join(KEYS))
    assert peer.call("gate/arm")
    sampler = start("sampler", run_dir=str(run.path), set=" ".join(KEYS))
    client = AsyncParameterClient(peer.node, "sampler")

    def set_parameter(name, value):
        while True:  # the first call can be lost, while the server has yet to find the client
            call, give_up_s = client.set_parameters([Parameter(name, value=value)]), time.time() + 5
            until(lambda: call.done() or time.time() > give_up_s)  # noqa: B023
            if call.done():
                return call.result().results[0]

    def end():
        return paths[-1].poses[-1].pose.position

    until(lambda: paths and clouds and maps)
    assert (maps[-1].header.frame_id, set(maps[-1].data)) == ("base_link", {-1, 0})  # its trail
    assert (len(paths[-1].poses), paths[-1].header.frame_id) == (13, "base_link")
    assert end().y == pytest.approx(0, abs=1e-3)
    cloud = clouds[-1]
    points = np.frombuffer(cloud.data, "<f4").reshape(cloud.height, cloud.width, 4)
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "risk"]
    assert (np.diff(points[..., 3]) >= 0).all()
    assert 0 < points[..., 3].max() < 1

    assert "greater than or equal to 0" in set_parameter("goal.speed_mps", -1.0).reason
    assert "must be a number" in set_parameter("planner.heading_cost", "high").reason
    assert "can be unsure" in set_parameter("planner.pessimism", 1).reason
    right_rad = math.remainder(headings[-1].z - 1.5, math.tau)
    changes = {"goal.speed_mps": 0.1, "goal.heading_rad": right_rad, "planner.heading_cost": 9}
    assert all(set_parameter(name, value).successful for name, value in changes.items())
    until(lambda: end().x > 0.2 and end().y < -0.02)
    count = len(paths)
    until(lambda: len(paths) > count + 1)
    sampler.send_signal(signal.SIGINT)
    assert sampler.wait(60) == 0
    first, last = (read_episode(bags_in(run.bags)[n]) for n in (0, -1))
    assert first.goals[0] == pytest.approx((0.01, 0))
    assert last.goals[-1] == pytest.approx((0.1, right_rad))
