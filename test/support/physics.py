"""MuJoCo's car in worlds that a test can reason about."""

import os

import numpy as np
import pytest
from PIL import Image

from rc_car_rl import RcCarError, load_config
from rc_car_rl.sim.backends import open_simulator


def on_mujoco(*keys):
    return load_config(None, ["sim.backend=mujoco", *keys])


def car_in(*keys):
    try:
        return open_simulator(on_mujoco(*keys))
    except RcCarError as error:
        if "install" in str(error) and not os.environ.get("CI"):
            pytest.skip(str(error))
        raise


def yard(folder, post_at=None, origin="[0, 0, 0]"):
    """Return the key of a map that is 20 m square and empty, but for a post of 10 cm."""
    pixels = np.full((400, 400), 255, np.uint8)
    if post_at:
        column, row = (round(metres / 0.05) for metres in post_at)
        pixels[row - 1 : row + 1, column - 1 : column + 1] = 0
    Image.fromarray(pixels[::-1]).save(folder / "yard.png")
    (folder / "yard.yaml").write_text(
        f"image: yard.png\nresolution: 0.05\norigin: {origin}\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return f"sim.map={folder / 'yard.yaml'}"
