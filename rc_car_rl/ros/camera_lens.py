"""The lens of a camera on ROS 2."""

import logging
import struct

from rosbags.serde import SerdeError

from rc_car_rl.car import topics
from rc_car_rl.car.camera_info import lens_in
from rc_car_rl.car.lens_file import file_lens
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import Lens
from rc_car_rl.ros.link import NEWEST_SENSOR, Inbox, Link
from rc_car_rl.sim.calibration import camera_info_topic

log = logging.getLogger(__name__)


class CameraLens:
    """It takes the config's file, or else listens for a CameraInfo until one gives a lens."""

    def __init__(self, link: Link, config: Config) -> None:
        camera = config.car.profile.sensors.camera
        self._link, self._camera = link, camera.topic if camera else ""
        self._topic = camera_info_topic(self._camera)
        self._lens = file_lens(config, must_exist=True)
        self._has_warned = False
        self._inbox: Inbox | None = None
        if camera and config.camera.calibration is None:
            self._inbox = link.inbox(self._topic, NEWEST_SENSOR, topics.CAMERA_INFO)

    def poll(self) -> Lens | None:
        """Return the lens, if it is known by now. This never waits, and decodes one message."""
        if self._inbox and (waiting := self._inbox.take()):
            self._lens = self._lens_in(waiting[-1][0])
            if self._lens:
                self._link.drop(self._inbox)
                self._inbox = None
        return self._lens

    def _lens_in(self, data: bytes) -> Lens | None:
        try:
            return lens_in(unpack(topics.CALIBRATION, data), self._camera)
        except (ValueError, SerdeError, struct.error) as error:
            if not self._has_warned:
                log.warning("ignoring %s: %s", self._link.name_of(self._topic), error)
            self._has_warned = True
            return None
