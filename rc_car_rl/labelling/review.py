"""Pages that show where a segmenter is wrong, and where it is unsure."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.files import aside, write_whole
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.labelling.dataset import Outlines
from rc_car_rl.labelling.segmenter import Segmenter, iou

_TILE_PIXELS = 288
_GAP_PIXELS = 8
_LINE_PIXELS = 26
_ROWS_A_SIDE = 4
_DRIVABLE, _FALSE, _MISSED = (0, 190, 120), (235, 90, 20), (30, 120, 255)

Pixels = NDArray[np.uint8]


class _Sheet:
    """Lines of text and rows of four pictures, from the top down."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._tile = _TILE_PIXELS, round(_TILE_PIXELS * shape[0] / shape[1])
        self._parts: list[tuple[int, int, str | Pixels, int]] = []
        self._y = _GAP_PIXELS

    def write(self, *texts: str, size: int = 13) -> None:
        self._add(texts, size, _LINE_PIXELS + size - 13)

    def show(self, *pictures: Pixels) -> None:
        self._add(pictures, 0, self._tile[1])

    def save(self, file: Path) -> None:
        page = Image.new("RGB", (4 * (_TILE_PIXELS + _GAP_PIXELS) + _GAP_PIXELS, self._y), "white")
        pen = ImageDraw.Draw(page)
        for x, y, part, size in self._parts:
            if isinstance(part, str):
                pen.text((x, y + 3), part, "black", ImageFont.load_default(size))
            else:
                page.paste(
                    Image.fromarray(part).resize(self._tile, Image.Resampling.NEAREST), (x, y)
                )
        with aside(file) as draft:
            page.save(draft)

    def _add(self, parts: tuple[str | Pixels, ...], size: int, height: int) -> None:
        self._parts += [
            (_GAP_PIXELS + n * (_TILE_PIXELS + _GAP_PIXELS), self._y, p, size)
            for n, p in enumerate(parts)
        ]
        self._y += height


def write_pages(
    out: Path, outlines: Outlines, segmenter: Segmenter, on_progress: OnProgress
) -> tuple[list[Path], list[float | None]]:
    """Draw the frames with the most wrong pixels first. Return the pages, and each side's IoU."""
    if (made_for := segmenter.info.observation) != outlines.observation:
        raise LabelError(
            f"the segmenter is for {made_for}, and the dataset has {outlines.observation}"
        )
    sides = {"Train": outlines.on("train"), "Holdout": outlines.on("holdout")}
    predicted = {side: segmenter.chances(part.images) > 0.5 for side, part in sides.items()}
    truth = {side: part.truth for side, part in sides.items()}
    ious = {side: iou(predicted[side], truth[side]) for side in sides}
    wrong = {side: (predicted[side] != truth[side]).mean((1, 2)) for side in sides}
    count = math.ceil(max(map(len, wrong.values())) / _ROWS_A_SIDE)
    pages = [out / f"page-{number + 1:03d}.png" for number in range(count)]
    for number, page in enumerate(pages):
        sheet = _Sheet(outlines.observation.shape)
        first = number * _ROWS_A_SIDE
        for side, part in sides.items():
            rows = np.argsort(-wrong[side], kind="stable")[first : first + _ROWS_A_SIDE]
            if not len(rows):
                continue
            sheet.write(
                f"{side}, worst first: {first + 1} to {first + len(rows)} of {len(part.frames)}. "
                f"The IoU of all is {_iou_text(ious[side])}.",
                size=20,
            )
            sheet.write("input", "truth", "prediction", "error: orange is extra, blue is missed")
            for row in rows:
                image, guess, real = part.images[row], predicted[side][row], truth[side][row]
                error = _tinted(_tinted(image, guess & ~real, _FALSE, 1), real & ~guess, _MISSED, 1)
                sheet.show(_tinted(image, 0), _tinted(image, real), _tinted(image, guess), error)
                figures = (
                    f"IoU {_iou_text(iou(guess, real))}; {wrong[side][row]:.1%} of pixels wrong"
                )
                sheet.write(part.frames[row].file, "", "", figures)
        sheet.save(page)
        on_progress(number + 1, count)
    for stale in set(out.glob("page-[0-9][0-9][0-9].png")) - set(pages):
        stale.unlink()
    return pages, list(ious.values())


def write_next(out: Path, images: Mapping[str, Pixels], segmenter: Segmenter) -> None:
    """List and draw the frames to outline next. ``images`` has each under its name."""
    write_whole(out / "next.txt", "".join(f"{name}\n" for name in images).encode())
    if not images:
        (out / "next.png").unlink(missing_ok=True)
        return
    sheet = _Sheet(segmenter.info.observation.shape)
    names = list(images)
    sheet.write(
        "Most worth outlining next. The stronger the green, the surer it is drivable.", size=20
    )
    for first in range(0, len(names), 2):
        pair = np.stack([images[name] for name in names[first : first + 2]])
        views = zip(pair, segmenter.chances(pair), strict=True)
        sheet.show(*(_tinted(image, shown) for image, chance in views for shown in (0, chance)))
        sheet.write(*(text for name in names[first : first + 2] for text in (name, "")))
    sheet.save(out / "next.png")


def _iou_text(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _tinted(
    image: Pixels, where: Any, colour: tuple[int, ...] = _DRIVABLE, strength: float = 0.5
) -> Pixels:
    share = strength * np.asarray(where, float)[..., None]
    return np.asarray(np.rint((1 - share) * image + share * colour), np.uint8)
