"""Outlined frames at a model's size, in one file."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.errors import LabelError, PolicyError
from rc_car_rl.core.files import write_whole
from rc_car_rl.labelling.frames import ExportedFrame
from rc_car_rl.model.tensor_file import pack_tensors, unpack_tensors
from rc_car_rl.policy.array_file import Header, read_bytes
from rc_car_rl.run.entry import Side
from rc_car_rl.run.policies import MAX_BYTES

_DATASET_KIND = "rc_car_rl.dataset"


class _DatasetInfo(Header):
    format: int = 1
    observation: ObservationConfig
    frames: list[ExportedFrame]


@dataclass(frozen=True)
class Outlines:
    observation: ObservationConfig
    frames: list[ExportedFrame]
    images: NDArray[np.uint8]  # [n, height, width, channels]
    masks: NDArray[np.uint8]  # [n, height, width]: how much of the pixel is drivable, of 255

    def on(self, side: Side) -> "Outlines":
        rows = [row for row, frame in enumerate(self.frames) if frame.side == side]
        frames = [self.frames[row] for row in rows]
        return Outlines(self.observation, frames, self.images[rows], self.masks[rows])

    @property
    def truth(self) -> NDArray[np.bool_]:
        return self.masks > 127

    def pack(self) -> bytes:
        tensors = {"images": torch.from_numpy(self.images), "masks": torch.from_numpy(self.masks)}
        return pack_tensors(
            _DATASET_KIND, _DatasetInfo(observation=self.observation, frames=self.frames), tensors
        )

    def save(self, file: Path) -> None:
        """Write the dataset, replacing no file but another dataset."""
        if file.exists():
            try:
                load_outlines(file)
            except LabelError:
                raise LabelError(f"{file} is in the way, and is no dataset") from None
        write_whole(file, self.pack())


def outlines_of(
    frames: list[ExportedFrame], folder: Path, masks: Path, observation: ObservationConfig
) -> Outlines:
    """Build a dataset from the frames that have a mask and have not been deleted."""
    frames = [f for f in frames if (masks / f.file).is_file() and (folder / f.file).is_file()]
    if not frames:
        raise LabelError(f"{masks} has no mask for any frame in {folder}; `label masks` makes them")
    observation.require_camera("labelling")
    observation = observation.for_the_network
    height, width, channels = observation.shape
    if len(frames) * height * width * (channels + 1) > 0.9 * MAX_BYTES:
        raise LabelError(
            f"{len(frames)} frames of {width}x{height} are over the limit of {MAX_BYTES >> 20} MiB"
        )
    images, shares = [], []
    for frame in frames:
        pixels, mask = frame.read(folder, "RGB"), frame.read(masks, "L")
        if np.isin(mask, (0, 255), invert=True).any():
            raise LabelError(f"{masks / frame.file} is no mask: it has shades besides 0 and 255")
        pixels = np.ascontiguousarray(pixels[:: frame.scale, :: frame.scale])
        shown = pixels if observation.colour else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        images.append(cv2.resize(shown, (width, height), interpolation=cv2.INTER_AREA))
        shares.append(cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA))
    scaled = np.array(images, np.uint8).reshape(-1, *observation.shape)
    return Outlines(observation, frames, scaled, np.array(shares, np.uint8))


def load_outlines(file: Path) -> Outlines:
    try:
        info, tensors = unpack_tensors(_DATASET_KIND, _DatasetInfo, read_bytes(file))
    except PolicyError as error:
        raise LabelError(f"can't use the dataset {file}: {error}") from None
    arrays = (tensors[name].numpy() for name in ("images", "masks"))
    return Outlines(info.observation, info.frames, *arrays)
