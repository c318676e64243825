"""Pictures whose truth a test knows, from a renderer that `start` has not seen."""

import cv2
import numpy as np


def wall_ahead(foot, size=(120, 160), seed=0):
    """A wooden floor, and a wall with a skirting board and a door, ``foot`` of the way down."""
    rng = np.random.default_rng(seed)
    planks = rng.normal(1, 0.08, (1, 40, 1)).repeat(12, 1) * rng.normal(1, 0.06, (60, 480, 1))
    floor = (planks * (150, 115, 80)).clip(0, 255).astype(np.uint8)
    across, down = np.meshgrid(np.arange(640, dtype="f4") - 320, np.arange(480, dtype="f4"))
    depth = 60 / np.maximum(down - 120, 1)
    picture = cv2.remap(
        floor, across * depth + 240, 20 * depth, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
    )
    row, board = round(480 * foot), round(480 * 0.35 * (foot - 0.25))
    picture[:row] = 205, 205, 195
    picture[max(row - board, 0) : row] = 240, 240, 240
    picture[:row, 500:540] = 90, 60, 40
    picture[row : row + 3] //= 2
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


def save(file, rgb):
    file.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(file), rgb[..., ::-1])
    return file
