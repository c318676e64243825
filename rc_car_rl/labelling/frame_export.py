"""Exporting a run's frames to a folder, for a person to outline."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rc_car_rl.bags.reader import naming
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.labelling.frame_choice import Images, Pick, named, varied
from rc_car_rl.labelling.frames import MAX_FRAMES, RECORD, ExportedFrame, read_record, write_record
from rc_car_rl.labelling.pictures import png_of
from rc_car_rl.labelling.true_outlines import seed_of_lane, true_outlines
from rc_car_rl.labelling.via import export_of
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Side

log = logging.getLogger(__name__)

TRUE_OUTLINES = "simulator.json"
_WIDE_ENOUGH_PIXELS = 600  # to outline with a mouse


def export_frames(
    run: RunDir,
    config: Config,
    out: Path,
    which: int | Sequence[str],
    *,
    scale: int | None = None,
    border: int | None = None,
    outline: bool = False,
    on_progress: OnProgress = no_progress,
) -> tuple[list[ExportedFrame], int]:
    """Add frames to ``out``. Return all that it holds, and how many of them are new.

    ``which`` names frames, or is how many ``out`` is to hold. A frame that is there is never
    written again, since it may have been outlined. A deleted one comes back only when it is named.
    """
    had = read_record(out) if (out / RECORD).exists() else []
    config.observation.require_camera("labelling")
    pools = Pools(run, config, "guest")
    pools.refresh(on_progress=on_progress)
    picks = _new_picks(pools, config, out, had, which)
    if outline:
        for pick in picks:
            seed_of_lane(pick.entry.bag)  # This refuses a bag before anything is written.
    if border is None:
        border = had[-1].border if had else 0
    frames = {frame.file: frame for frame in had}
    for done, (fresh, pixels) in enumerate(_pictures(run, picks, scale, border), 1):
        png = png_of(frames.setdefault(fresh.file, fresh).framed(pixels))
        if (file := out / fresh.file).exists() and file.read_bytes() != png:
            raise LabelError(f"{file} is in the way, and {RECORD} lacks it; choose another --out")
        write_whole(file, png)
        on_progress(done, len(picks))
    write_record(out, list(frames.values()))
    if outline:
        _write_true_outlines(pools, out, frames.values())
    return list(frames.values()), len(picks)


def _new_picks(
    pools: Pools, config: Config, out: Path, had: list[ExportedFrame], which: int | Sequence[str]
) -> list[Pick]:
    """Return the wanted frames that ``out`` lacks."""
    present = {frame.file: frame for frame in had if (out / frame.file).exists()}
    if not isinstance(which, int):
        wanted = named(pools, which)
    elif which > len(had):
        taken = (frame.read(out, "L") for frame in present.values())
        rng = np.random.default_rng((config.seed, len(had)))
        wanted = varied(pools, which - len(had), taken, config.step_s, rng)
    else:
        wanted = []
    picks = {pick.name: pick for pick in wanted if f"{pick.name}.png" not in present}
    if len(had) + len(picks) > MAX_FRAMES:
        raise LabelError(f"{out} would be over the limit of {MAX_FRAMES} frames")
    return list(picks.values())


def _write_true_outlines(pools: Pools, out: Path, frames: Iterable[ExportedFrame]) -> None:
    bags = {entry.name: entry.bag for entry in pools.catalog.entries}
    outlines = true_outlines(
        (frame, bags.get(frame.episode, Path(frame.run, frame.bag)))
        for frame in frames
        if (out / frame.file).exists()
    )
    write_whole(out / TRUE_OUTLINES, export_of({out / file: p for file, p in outlines.items()}))


def with_todays_sides(
    frames: list[ExportedFrame], moved_to: RunDir | None, config: Config
) -> list[ExportedFrame]:
    """Give each frame its episode's present side, which a user may have pinned since the export.

    ``moved_to`` stands in for each frame's own run.
    """
    sides: dict[str, Side] = {}
    for run in [moved_to] if moved_to else map(RunDir, dict.fromkeys(f.run for f in frames)):
        if not run.has_bags:
            log.warning("%s is gone, so its frames keep the sides that they were given", run.path)
            continue
        catalog = Catalog(run, run.own_config(config), "reader")
        catalog.refresh()
        sides = {entry.name: entry.side for entry in catalog.entries} | sides
    place = {"run": str(moved_to.path.absolute())} if moved_to else {}
    return [
        frame.model_copy(update={"side": sides.setdefault(frame.episode, frame.side), **place})
        for frame in frames
    ]


def _pictures(
    run: RunDir, picks: list[Pick], scale: int | None, border: int
) -> Iterator[tuple[ExportedFrame, Images]]:
    """Yield each pick's record and its picture at full size, reading each bag once."""
    by_bag: dict[Path, dict[int, Pick]] = defaultdict(dict)
    for pick in picks:
        by_bag[pick.entry.bag][pick.step_in_bag] = pick
    for bag, wanted in sorted(by_bag.items()):
        with naming(bag):
            steps = zip(range(max(wanted) + 1), open_own_bag(bag).steps(), strict=False)
            for pick, message in ((wanted[n], step.frame()) for n, step in steps if n in wanted):
                width, height = size_of(message)
                frame = ExportedFrame(
                    file=f"{pick.name}.png",
                    run=str(run.path.absolute()),
                    bag=str(bag.relative_to(run.path)),
                    episode=pick.entry.name,
                    step=pick.step_in_bag,
                    side=pick.entry.side,
                    width=width,
                    height=height,
                    scale=scale or math.ceil(_WIDE_ENOUGH_PIXELS / width),
                    border=border,
                )
                whole = ObservationConfig.model_construct(width=width, height=height, colour=True)
                yield frame, decode_frame(message, whole)
