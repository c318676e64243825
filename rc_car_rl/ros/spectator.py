"""Following the mock's pose, for the demo's live map."""

from rc_car_rl.car import topics
from rc_car_rl.car.codec import yaw_of
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.config.sections import Config
from rc_car_rl.ros.link import SENSOR, Link


class Spectator:
    def __init__(self, config: Config) -> None:
        self._link = Link("demo")
        self._link.use_car(config.car)
        self._poses = self._link.inbox(topics.MOCK_POSE, SENSOR)

    def new_poses(self) -> list[tuple[float, float, float]]:
        poses = [unpack(topics.MOCK_POSE, data).pose for data, _ in self._poses.take()]
        return [(pose.position.x, pose.position.y, yaw_of(pose.orientation)) for pose in poses]

    def close(self) -> None:
        self._link.close()
