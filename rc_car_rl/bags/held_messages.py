"""A step's messages while they wait in memory, in case a clip needs them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.heavy_frames import with_light_frames
from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.core.car import Message


class HeldMessages:
    """Only the recorder's thread may pack or read them, and it packs them first."""

    def __init__(self, messages: list[Message]) -> None:
        self.first_ns = messages[0].time_ns
        self._loose = messages

    def pack(self, image: NDArray[np.uint8] | None, codec: MessageCodec) -> None:
        """Shrink the frame as a bag would, and put the hundreds of small messages in one block."""
        light, self._loose = with_light_frames(self._loose, image, codec), []
        bodies = [codec.pack(message.topic, message.body) for message in light]
        self._topics = tuple(message.topic for message in light)
        self._times_ns = np.array([message.time_ns for message in light])
        self._edges = np.cumsum([0, *map(len, bodies)])
        self._block = b"".join(bodies)

    def __iter__(self) -> Iterator[Message]:
        bodies = (self._block[start:end] for start, end in pairwise(self._edges.tolist()))
        return map(Message, self._topics, self._times_ns.tolist(), bodies)
