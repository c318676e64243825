"""The mock's camera frames: for the mock, and for scoring a policy that trained on them."""

from typing import Any, NamedTuple

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.sim.body import Body
from rc_car_rl.sim.instruments import frame_message


class MockFrames(NamedTuple):
    kind: str  # the type of the message
    shape: tuple[int, int, int]  # [height, width, channels]

    @property
    def words(self) -> str:
        height, width, channels = self.shape
        colour = "colour" if channels == 3 else "grey"
        return f"{width}x{height} {colour} {'raw' if self.kind == topics.IMAGE else 'JPEG'}"

    def message(self, body: Body, noise: np.random.Generator, time_ns: int) -> Any:
        pixels: Any = body.view(self.shape)
        # A real camera never sends the same picture twice. A few hot pixels see to that here.
        pixels[0, :4] = noise.integers(256, size=(4, 1))
        return frame_message(pixels, self.kind, time_ns)
