"""What a bag keeps of a heavy frame: the image that the driver saw, exactly, and a small JPEG."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.car.messages import message_class
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.observation import ObservationConfig

MAX_WHOLE_BYTES = 64_000  # a frame up to this size is kept as it came
MAX_JPEG_BYTES = 32_000
_LONGEST_SIDE = 640  # no observation is wider
_QUALITIES = (85, 65, 45)  # below these, half as many pixels each way look better

_Image = message_class(topics.IMAGE)
_CompressedImage = message_class(topics.COMPRESSED_IMAGE)


def with_light_frames(
    messages: Iterable[Message], image: NDArray[np.uint8] | None, codec: MessageCodec
) -> list[Message]:
    """Return a step's messages as a bag keeps them, which decode to the same step.

    ``image`` is what the step's frame was decoded to, or None where the driver sees no frames.
    This takes milliseconds, so it is not for the control thread.
    """
    camera = codec.sensors.camera
    kept = []
    for message in messages:
        if camera and message.topic == camera.topic:
            kept += _in_place_of(message, image, codec)
        else:
            kept.append(message)
    return kept


def most_frame_bytes(image_bytes: int) -> int:
    """Return the most that a step's frame takes in a bag, where its image has so many bytes."""
    return max(MAX_WHOLE_BYTES, MAX_JPEG_BYTES + image_bytes)


def raw_frame(header: Any, pixels: NDArray[np.uint8]) -> Any:
    """Return an Image of pixels [height, width, 1 or 3], which decodes to just those."""
    height, width, channels = pixels.shape
    encoding = "rgb8" if channels == 3 else "mono8"
    return _Image(header, height, width, encoding, 0, width * channels, pixels.ravel())


def _in_place_of(
    message: Message, image: NDArray[np.uint8] | None, codec: MessageCodec
) -> list[Message]:
    try:
        frame = codec.unpack(message.topic, message.body)
        if len(frame.data) <= most_frame_bytes(0 if image is None else image.size):
            return [message]
        jpeg = _CompressedImage(frame.header, "jpeg", _small_jpeg(frame))
    except ValueError:  # Where a lidar drives, nothing has checked that the frame is a picture.
        return [message]
    light = [Message(codec.jpeg_topic, message.time_ns, jpeg)]
    if image is not None:
        light.append(Message(topics.ROLLOUT_IMAGE, message.time_ns, raw_frame(frame.header, image)))
    return light


def _small_jpeg(frame: Any) -> NDArray[Any]:
    """Return the best JPEG that fits. Equal frames give equal JPEGs, so a frozen camera shows."""
    width, height = size_of(frame)
    scale = min(1, _LONGEST_SIDE / max(width, height, 1))
    width, height = (max(round(side * scale), 1) for side in (width, height))
    is_grey = getattr(frame, "encoding", "").startswith("mono")
    view = ObservationConfig.model_construct(width=width, height=height, colour=not is_grey)
    pixels: NDArray[Any] = decode_frame(frame, view)
    if not is_grey:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    while True:
        for quality in _QUALITIES:
            jpeg = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
            if len(jpeg) <= MAX_JPEG_BYTES:
                return jpeg
        width, height = (width + 1) // 2, (height + 1) // 2
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
