"""The `predict` command."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import cv2
from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, printable, progress_bar, show
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.view import Values
from rc_car_rl.driving.open_policy import PolicyFile, opened
from rc_car_rl.importing.pictures import Picture, Skipped, pictures_in
from rc_car_rl.toolkit.hazard_overlay import in_video_size, overlay
from rc_car_rl.toolkit.mp4 import mp4_writer
from rc_car_rl.toolkit.picture_risk import AHEAD_M, PictureRisk

_VIDEO_FPS = 10
_MOST_LISTED = 40
_PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg"

# This keeps a picture's overlay, and returns the file that it is in.
Keep = Callable[[Picture, Values], Path]


def predict(
    policy: Annotated[str, Argument(metavar="POLICY", help="start, a policy file or a run.")],
    paths: Annotated[list[Path], Argument(metavar="PATH", help="Pictures, folders, tubs or bags.")],
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="Draw the hazards: into a new folder, NAME.mp4 or NAME.png."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Say how likely a policy finds a crash straight ahead in each picture."""
    if not isinstance(source := opened(policy), PolicyFile):
        raise ConfigError(f"{policy} sees nothing; give start, a policy file or a run")
    config = load_config(config_file, overrides or [])
    rater = PictureRisk(source, config)
    found = pictures_in(paths, rater.observation, leaving_out=out)
    rows: list[dict[str, Any]] = []
    skipped = []
    with _keeping(out) as keep, progress_bar("predicting") as on_progress:
        for picture in found:
            if isinstance(picture, Skipped):
                console.print(printable("skipped {}: {}".format(*picture)), style="yellow")
                skipped.append({"path": str(picture.path), "reason": picture.reason})
                continue
            hazards = rater.of(picture)
            rows.append({"path": str(picture.path), "risk": hazards.risk})
            if picture.topic:
                rows[-1] |= {"topic": picture.topic, "frame": picture.number}
            if keep:
                drawn = overlay(picture.shown, hazards, config.car.width_m)
                rows[-1]["overlay"] = str(keep(picture, drawn))
            on_progress(len(rows), len(rows) + 1)
        if not rows:
            raise RcCarError(f"no picture can be read in {', '.join(map(str, paths))}")
    lines = _in_words(rows) + ([f"The hazards are drawn in {out}."] if out else [])
    show({"pictures": rows, "skipped": skipped}, lines, as_json)


@contextmanager
def _keeping(out: Path | None) -> Iterator[Keep | None]:
    if not out:
        yield None
        return
    if not out.is_dir() or any(out.iterdir()):
        options.refuse_to_replace(out, "--out")
    suffix = "" if out.is_dir() else out.suffix.lower()
    if suffix == ".mp4":
        with mp4_writer(out, _VIDEO_FPS) as add:
            yield lambda _, drawn: add(in_video_size(drawn)) or out
    elif suffix in _PICTURE_SUFFIXES:
        with _one_picture(out) as keep:
            yield keep
    elif suffix[1:].isalpha():
        raise ConfigError(f"--out must be a folder, or end in .mp4, .png or .jpg, not {out.suffix}")
    else:
        yield _into_folder(out)


@contextmanager
def _one_picture(file: Path) -> Iterator[Keep]:
    kept: list[Values] = []

    def keep(_: Picture, drawn: Values) -> Path:
        if kept:
            raise ConfigError(f"{file} can hold one picture; for more, give a folder or an .mp4")
        kept.append(drawn)
        return file

    yield keep
    write_whole(file, cv2.imencode(file.suffix, kept[0])[1].tobytes())


def _into_folder(folder: Path) -> Keep:
    count = 0

    def keep(picture: Picture, drawn: Values) -> Path:
        nonlocal count
        count += 1
        file = folder / f"{count:06d}-{picture.path.stem[:40]}.png"
        write_whole(file, cv2.imencode(".png", drawn)[1].tobytes())
        return file

    return keep


def _in_words(rows: list[dict[str, Any]]) -> list[str]:
    risks = [row["risk"] for row in rows]
    lines = [f"The chance of a crash within {AHEAD_M:g} m, straight ahead:"]
    if len(rows) > _MOST_LISTED:
        lines = [
            f"{len(rows)} pictures. The chance of a crash within {AHEAD_M:g} m straight ahead is "
            f"{statistics.median(risks):.0%} at the median, and over a half in "
            f"{sum(risk > 0.5 for risk in risks)}. --json lists all, and these are the highest:"
        ]
        rows = sorted(rows, key=lambda row: -row["risk"])[: _MOST_LISTED // 4]
    for row in rows:
        place = " {topic} frame {frame}".format(**row) if "topic" in row else ""
        lines.append(f"{row['risk']:5.0%}  {row['path']}{place}")
    return lines
