"""`label export`, `masks` and `dataset`: from a run to outlined frames. Torch is imported late."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.labelling.frames import MAX_FRAMES, read_record
from rc_car_rl.run.directory import RunDir, first_config

MovedRun = Annotated[
    Path | None,
    Option("--run", metavar="RUN", help="Default: the run that the frames were exported from."),
]

_DEFAULT_FRAMES = 60
_MOST_REMARKS = 20


def export(
    run_dir: Annotated[Path, Argument(metavar="RUN")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an earlier one to add to.")],
    names: Annotated[
        list[str] | None,
        Argument(metavar="FRAME", help="As `label review` names them.", show_default=False),
    ] = None,
    count: Annotated[
        int | None,
        Option(metavar="N", min=1, max=MAX_FRAMES, help="That DIR is to hold. Default: 60."),
    ] = None,
    scale: Annotated[
        int | None, Option(metavar="N", min=1, max=64, help="Default: to 600 pixels wide or more.")
    ] = None,
    border: Annotated[
        int | None,
        Option(
            metavar="PIXELS",
            min=0,
            max=1000,
            help="For outlines to pass the edge. Default: as in DIR, or 0.",
        ),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the choice of frames.")] = None,
    outline: Annotated[
        bool, Option("--outline", help="Have the simulator outline its lane, as a VIA export.")
    ] = False,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a varied sample of a run's frames, to outline in the VGG Image Annotator."""
    from rc_car_rl.labelling.frame_export import TRUE_OUTLINES, export_frames

    if names and count:
        raise ConfigError("name frames or give --count, not both")
    run = RunDir(run_dir).checked()
    count = count or _DEFAULT_FRAMES
    config = run.config_for_reading(config_file, options.with_flags(overrides, seed=seed))
    with progress_bar("exporting") as on_progress:
        frames, added = export_frames(
            run,
            config,
            out,
            names or count,
            scale=scale,
            border=border,
            outline=outline,
            on_progress=on_progress,
        )
    holdout = sum(frame.side == "holdout" for frame in frames)
    lines = [f"{out} has {len(frames)} frames, {added} of them new and {holdout} of holdout."]
    if not names and len(frames) < count:
        lines.append("The run has no more that aren't near-duplicates of these.")
    outlines = str(out / TRUE_OUTLINES) if outline else None
    lines.append(
        f"The simulator's outlines are in {outlines}"
        if outline
        else f"Outline what is drivable in VIA, and save its export in {out} for `label masks`."
    )
    result = {"frames": len(frames), "added": added, "holdout": holdout, "outlines": outlines}
    show(result, lines, as_json)


def masks(
    file: Annotated[
        Path, Argument(metavar="EXPORT", help="From VIA 1 or 2: CSV, JSON or a project.")
    ],
    out: Annotated[Path, Option(metavar="DIR")],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="Where they are. Default: beside EXPORT.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="Of images that are absent, such as 640x480.")
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Turn outlines into a PNG mask for each image: 255 inside a region, and 0 outside."""
    from rc_car_rl.labelling.masks import write_masks

    load_config(config_file, overrides or [])  # no key matters here, but a mistake is still one
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", size or "")
    if size is not None and not sides:
        raise ConfigError(f"--size is a width and a height, such as 640x480, not {size}")
    with progress_bar("drawing") as on_progress:
        stand_in = (int(sides[1]), int(sides[2])) if sides else None
        done = write_masks(file, out, images, stand_in, on_progress)
    remarks = [
        f"left out of {name}, having no inside: "
        + " and ".join(f"{n} {kind}{'s' if n > 1 else ''}" for kind, n in kinds.items())
        for name, kinds in done.left_out.items()
    ] + done.notes
    lines = remarks[:_MOST_REMARKS]
    if len(remarks) > _MOST_REMARKS:
        lines.append(f"and {len(remarks) - _MOST_REMARKS} more, which --json lists")
    lines.append(f"Drew {done.regions} regions into {done.images} masks in {out}.")
    if done.unlabelled:
        lines.append(f"Unlabelled, and so given no mask: {_first_few(done.unlabelled)}.")
    show(vars(done), lines, as_json)


def dataset(
    folder: Annotated[Path, Argument(metavar="FRAMES", help="From `label export`.")],
    mask_folder: Annotated[Path, Argument(metavar="MASKS", help="From `label masks`.")],
    out: Annotated[Path, Option(metavar="FILE", help="The dataset, as .safetensors.")],
    run_dir: MovedRun = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Scale frames and masks to the size of the run's `observation`, split by their episodes."""
    options.check_safetensors(out)
    frames = read_record(folder)
    moved_to = RunDir(run_dir).checked() if run_dir else None
    own = first_config(run_dir, *dict.fromkeys(frame.run for frame in frames))
    config = load_config(config_file or own, overrides or [])
    from rc_car_rl.labelling.dataset import outlines_of
    from rc_car_rl.labelling.frame_export import with_todays_sides

    outlines = outlines_of(
        with_todays_sides(frames, moved_to, config), folder, mask_folder, config.observation
    )
    outlines.save(out)
    train, holdout = (len(outlines.on(side).frames) for side in ("train", "holdout"))
    unlabelled = len(frames) - train - holdout
    height, width, _ = config.observation.shape
    lines = [
        f"{out} has {train} train and {holdout} holdout frames, at {width}x{height} in "
        f"{'colour' if config.observation.colour else 'grey'}. Unlabelled: {unlabelled}."
    ]
    strays = sorted({mask.name for mask in mask_folder.glob("*.png")} - {f.file for f in frames})
    if strays:
        lines.append(
            f"Left out, since {folder} has no record of their frames: {_first_few(strays)}."
        )
    if not holdout:
        lines.append(
            "With no holdout, nothing will tell how good the segmenter is. Pin an episode "
            "that has frames here: rc-car-rl episodes RUN EPISODE --side holdout"
        )
    counts = {"train": train, "holdout": holdout, "unlabelled": unlabelled, "strays": strays}
    show({"dataset": str(out), **counts}, lines, as_json)


def _first_few(names: list[str]) -> str:
    listed = ", ".join(names[:3])
    return f"{listed} and {len(names) - 3} more" if len(names) > 3 else listed
