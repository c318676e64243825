"""A folder of frames to outline, and the record of where each came from."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from rc_car_rl.bags.format import Versioned
from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.files import write_whole
from rc_car_rl.labelling.pictures import check_size, opened
from rc_car_rl.run.entry import Side

RECORD = "frames.json"
MAX_FRAMES = 10_000
_RECORD_VERSION = 1
_MAX_RECORD_BYTES = 64 * 1024 * 1024
# No floor is this colour, so nobody takes the border for a part of the picture.
_BORDER_RGB = 70, 110, 190


class ExportedFrame(BaseModel):
    """Where an exported frame came from, and how it was enlarged."""

    file: str = Field(pattern=r"^[0-9A-Za-z][\w-]{0,200}\.png$")
    run: str
    bag: str  # within the run
    episode: str
    step: int = Field(ge=0)
    side: Side  # when it was exported
    width: int = Field(ge=1)  # in the bag
    height: int = Field(ge=1)
    scale: int = Field(ge=1)
    border: int = Field(ge=0)  # in the file's pixels

    @property
    def size(self) -> tuple[int, int]:
        """Return the width and height of the exported file."""
        return self.width * self.scale + 2 * self.border, self.height * self.scale + 2 * self.border

    def framed(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Enlarge a frame and add the border. Pixels are repeated, so shrinking undoes it."""
        check_size(*self.size, "with that --scale and --border, a frame")
        picture = np.full((*self.size[::-1], 3), _BORDER_RGB, np.uint8)
        self._inside(picture)[:] = rgb.repeat(self.scale, 0).repeat(self.scale, 1)
        return picture

    def read(self, folder: Path, mode: str) -> NDArray[np.uint8]:
        """Read this frame's file from a folder of frames or of masks, without the border."""
        with opened(file := folder / self.file) as image:
            if image.size != self.size:
                raise LabelError(
                    "{} is {}x{}, and its frame was exported as {}x{}".format(
                        file, *image.size, *self.size
                    )
                )
            return self._inside(np.asarray(image.convert(mode)))

    def _inside(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return picture[self.border : -self.border or None, self.border : -self.border or None]


class _FrameRecord(Versioned):
    frames: list[ExportedFrame] = Field(max_length=MAX_FRAMES)


def read_record(folder: Path) -> list[ExportedFrame]:
    if not (file := folder / RECORD).is_file():
        raise LabelError(f"{folder} has no {RECORD}; give a folder that `label export` wrote")
    if file.stat().st_size > _MAX_RECORD_BYTES:
        raise LabelError(f"{file} is over the limit of {_MAX_RECORD_BYTES >> 20} MiB")
    try:
        text = file.read_text("utf-8-sig", "replace")
        if (version := Versioned.model_validate_json(text).version) > _RECORD_VERSION:
            raise LabelError(f"{file} is in format {version}; upgrade rc_car_rl to read it")
        return _FrameRecord.model_validate_json(text).frames
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise LabelError(f"{file} is damaged: {where} {first['msg']}") from None


def write_record(folder: Path, frames: list[ExportedFrame]) -> None:
    record = _FrameRecord(version=_RECORD_VERSION, frames=frames)
    write_whole(folder / RECORD, record.model_dump_json(indent=1).encode())
