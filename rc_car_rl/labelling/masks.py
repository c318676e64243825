"""Turning a VIA export into a mask for each image."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import ExifTags

from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.labelling.pictures import check_size, opened, png_of
from rc_car_rl.labelling.via import OutlinedImage, read_export

_LONGEST_NAME_BYTES = 240  # a file's limit is 255, and its draft's name is longer
_TURNED = (5, 6, 7, 8)  # by a quarter, in EXIF's numbering


@dataclass
class MasksWritten:
    """What `label masks` did. Its fields are the command's JSON."""

    images: int = 0
    regions: int = 0
    unlabelled: list[str] = field(default_factory=list)
    left_out: dict[str, Counter[str]] = field(default_factory=dict)  # by image
    notes: list[str] = field(default_factory=list)


def write_masks(
    export: Path,
    out: Path,
    images: Path | None = None,
    size: tuple[int, int] | None = None,
    on_progress: OnProgress = no_progress,
) -> MasksWritten:
    """Write a mask for each outlined image, once all of the export has been checked.

    ``size``, a width and a height, stands in for an image that is absent.
    """
    done = MasksWritten()
    planned: dict[Path, tuple[OutlinedImage, tuple[int, int]]] = {}
    blank: dict[Path, str] = {}
    for image in read_export(export):
        if image.left_out:
            done.left_out[image.name] = image.left_out
        if (found := len(image.areas) + image.left_out.total()) < image.promised:
            done.notes.append(f"{image.name} has rows for {found} of its {image.promised} regions")
        file = out / f"{_path_of(image.name).stem}.png"
        if not image.areas:
            blank[file] = image.name
            continue
        if file in planned:
            raise LabelError(
                f"{export} has two images, {planned[file][0].name} and {image.name}, whose masks "
                f"would both be {file.name}; rename or remove one"
            )
        if file.exists() and not _is_mask(file):
            raise LabelError(f"{file} is in the way, and is no mask; choose another --out")
        planned[file] = image, _size_of(image.name, images or export.parent, size)
    done.unlabelled = list(blank.values())
    others = set(out.glob("*.png")) - planned.keys()
    for file in sorted(others & blank.keys()):
        if _is_mask(file):
            kept = file.replace(f"{file}.old")
            done.notes.append(f"{blank[file]} has no region now; its earlier mask is {kept}")
    if others := others - blank.keys():
        done.notes.append(
            f"{out} also has {len(others)} PNG files that this export doesn't name, such as "
            f"{min(others).name}; they stay"
        )
    for file, (image, (width, height)) in planned.items():
        mask = np.zeros((height, width), bool)
        for area in image.areas:
            area.draw(mask)
        right, bottom = np.max([area.bounds[2:] for area in image.areas], axis=0)
        if right > 1.05 * width or bottom > 1.05 * height:
            done.notes.append(
                f"{image.name} is taken to be {width}x{height}, and its regions reach "
                f"{right:.0f}x{bottom:.0f}; the rest is cut off"
            )
        write_whole(file, png_of(mask * np.uint8(255)))
        done.images += 1
        done.regions += len(image.areas)
        on_progress(done.images, len(planned))
    return done


def _path_of(name: str) -> PurePosixPath:
    """Turn VIA's name, path or URL for an image into a relative path that can't lead upwards."""
    parts = re.split(r"[/\\]", re.sub(r"^(https?://[^?#]*).*", r"\1", name))
    if "\ufffd" in name:
        raise LabelError(f"the name {name} is not in UTF-8; save the export as CSV UTF-8")
    if not parts[-1].strip(".") or "\0" in name or len(parts[-1].encode()) > _LONGEST_NAME_BYTES:
        raise LabelError(f"{name[:100]!r} is no name for an image")
    return PurePosixPath(*(part for part in parts if part.strip(".")))


def _size_of(name: str, folder: Path, stand_in: tuple[int, int] | None) -> tuple[int, int]:
    """Return an image's width and height as a browser shows it, which is upright."""
    path = _path_of(name)
    for file in (folder / path, folder / path.name):
        if file.is_file():
            with opened(file) as image:
                is_turned = image.getexif().get(ExifTags.Base.Orientation) in _TURNED
                return (image.height, image.width) if is_turned else image.size
    if not stand_in:
        raise LabelError(
            f"the image {name} is not in {folder}; give its folder as --images, or its size as "
            "--size WxH, or remove it in VIA"
        )
    check_size(*stand_in, "--size")
    return stand_in


def _is_mask(file: Path) -> bool:
    """Tell a mask by its pixels, since a frame has the same name as its mask."""
    with opened(file) as image:
        return image.mode == "L" and not any(image.histogram()[1:-1])
