"""The lens that another tool's bag holds beside its camera's frames."""

from collections import deque
from contextlib import suppress

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.car import topics
from rc_car_rl.car.camera_info import lens_in
from rc_car_rl.core.view import Lens
from rc_car_rl.importing.bag import Bag, FrameTrack, SmallTrack
from rc_car_rl.sim.calibration import camera_info_topic


def is_camera_info(topic: Topic) -> bool:
    return topic.type == topics.CAMERA_INFO


def recorded_lens(bag: Bag, camera: FrameTrack) -> Lens | None:
    """Return the lens by the camera's last CameraInfo, or None where that gives none."""
    name = camera_info_topic(camera.topic.name)
    for track in bag.tracks:
        is_beside = track.topic.name == name and is_camera_info(track.topic)
        if is_beside and isinstance(track, SmallTrack) and track.count:
            (last,) = deque(track.data(), maxlen=1)
            with suppress(ValueError):
                return lens_in(track.unpacker()(last), camera.topic.name)
    return None
