"""An rccar that a test plays, in plain rclpy."""

import array

import cv2
import numpy as np
from geometry_msgs.msg import Vector3
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Float32, Int32

CAMERA = "camera/image_raw/compressed"
FLAGS = [f"collision/{name}" for name in ("all", "flip", "jolt", "stuck", "bumper")]


class PlayedCar:
    def __init__(self, peer, changes=(), lossy=()):
        self.messages = {
            **{topic: Int32() for topic in (*FLAGS, "battery/low")},
            **{topic: Float32() for topic in ("steer", "motor")},
            "encoder/both": Float32(data=0.5),
            "mode": Int32(data=2),
            "orientation/rpy": Vector3(z=1.0),
            **dict(changes),
        }
        self.show(50)
        qos = dict.fromkeys((CAMERA, *lossy), qos_profile_sensor_data)
        self.publishers = {
            topic: peer.publisher(topic, type(message), qos.get(topic, 10))
            for topic, message in self.messages.items()
        }
        self.motors = peer.listen("cmd/motor", Float32)
        self.silent = set()
        peer.node.create_timer(0.03, self._publish)

    def show(self, shade):
        jpeg = cv2.imencode(".jpg", np.full((48, 64), shade, np.uint8))[1]
        self.messages[CAMERA] = CompressedImage(data=array.array("B", jpeg.tobytes()))

    def _publish(self):
        for topic, message in list(self.messages.items()):
            if topic not in self.silent:
                self.publishers[topic].publish(message)
