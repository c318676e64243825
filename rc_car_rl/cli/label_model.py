"""`label train`, `review` and `apply`: from outlined frames to cues. Torch is imported late."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import CHECKPOINTED, exit_stopped, progress_bar, show
from rc_car_rl.cli.label_frames import MovedRun
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.run.directory import RunDir

DatasetFile = Annotated[Path, Argument(metavar="DATASET", help="From `label dataset`.")]

UPDATES = 3000


def train(
    dataset: DatasetFile,
    out: Annotated[Path, Option(metavar="FILE", help="The segmenter, as .safetensors.")],
    updates: Annotated[int, Option(metavar="N", min=1, help="In all.")] = UPDATES,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the training.")] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a segmenter on a dataset. If it is stopped, the same command carries on."""
    options.check_safetensors(out)
    config = load_config(config_file, options.with_flags(overrides, seed=seed))
    with stop_on_signal() as stop, progress_bar("training") as on_progress:
        from rc_car_rl.labelling.dataset import load_outlines
        from rc_car_rl.labelling.train import train_segmenter

        segmenter = train_segmenter(load_outlines(dataset), out, config, updates, stop, on_progress)
    if not segmenter:
        exit_stopped(CHECKPOINTED)
    info = segmenter.info
    line = f"{out}: after {updates} updates, {_in_words(info.train_iou, info.holdout_iou)}."
    result = info.model_dump(include={"updates", "train_iou", "holdout_iou"})
    show({"segmenter": str(out), **result}, [line], as_json)


def review(
    dataset: DatasetFile,
    file: Annotated[Path, Argument(metavar="SEGMENTER", help="From `label train`.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the pages, as PNG.")],
    run_dir: MovedRun = None,
    count: Annotated[
        int, Option("--next", metavar="N", min=0, max=100, help="Frames to name for outlining.")
    ] = 12,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Draw where a segmenter is wrong, worst first, and name the frames to outline next."""
    from rc_car_rl.labelling.dataset import load_outlines
    from rc_car_rl.labelling.frame_choice import most_doubtful
    from rc_car_rl.labelling.review import write_next, write_pages
    from rc_car_rl.labelling.segmenter import load_segmenter
    from rc_car_rl.replay.pools import Pools

    outlines = load_outlines(dataset)
    segmenter = load_segmenter(file)
    run = RunDir(run_dir).checked() if run_dir else RunDir(outlines.frames[-1].run)
    config = run.config_for_reading(config_file, overrides or [])
    picks = []
    _claim_for_a_review(out)
    with progress_bar("reviewing") as on_progress:
        pages, ious = write_pages(out, outlines, segmenter, on_progress)
        if count and run.has_bags:
            pools = Pools(run, config, "guest")
            pools.refresh(on_progress=on_progress)
            picks = most_doubtful(pools, count, outlines.images, config.step_s, segmenter)
    names = [pick.name for pick, _ in picks]
    write_next(out, {pick.name: image for pick, image in picks}, segmenter)
    lines = [f"{len(pages)} pages in {out}, with the worst on {pages[0].name}: {_in_words(*ious)}."]
    if names:
        listed = shlex.quote(str(out / "next.txt"))
        lines += [
            f"The {len(names)} frames most worth outlining next are on next.png. To add them:",
            f"  rc-car-rl label export {shlex.quote(str(run.path))} $(cat {listed}) --out FRAMES",
        ]
    elif count and not run.has_bags:
        lines.append(f"{run.path} is gone; give --run to be told which frames to outline next.")
    result = dict(zip(("train_iou", "holdout_iou"), ious, strict=True))
    show({"pages": list(map(str, pages)), **result, "next": names}, lines, as_json)


def apply(
    run_dir: Annotated[Path, Argument(metavar="RUN")],
    file: Annotated[
        Path | None,
        Argument(metavar="SEGMENTER", help="Default: the run's own, and its installed labellers."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Add cues to a run's episodes, for its model to learn. Its trainer labels later ones."""
    run = RunDir(run_dir).checked()
    config = run.load_config(config_file, overrides or [])
    with stop_on_signal() as stop, progress_bar("labelling") as on_progress:
        from rc_car_rl.labelling.apply import apply_labellers

        applied = apply_labellers(run, config, file, stop, on_progress)
    if not applied:
        exit_stopped("Stopped. The same command carries on.")
    labellers, labels = applied
    frames = len(next(iter(labels.values())))
    cues = {}
    lines = [
        f"{frames} frames have their cues. Episodes newly labelled: {len(labellers.labelled)}."
    ]
    for name, values in labels.items():
        known = values[~np.isnan(values)]
        spread = np.quantile(known, (0.05, 0.5, 0.95)).tolist() if known.size else None
        cues[name] = {"known": known.size, "spread": spread, "version": labellers.versions[name]}
        words = "; 5%, median and 95%: {:.2f}, {:.2f}, {:.2f}".format(*spread) if spread else ""
        lines.append(f"  {name}: known in {known.size / frames:.0%}{words}")
    if "lane_seen" in labels and not np.nanmean(labels["lane_seen"]) > 0.01:
        lines.append(
            "The lane is hardly ever seen, so there is little to learn; try `label review`."
        )
    lines.append(f"To learn them: rc-car-rl train {shlex.quote(str(run_dir))}")
    show({"frames": frames, "labelled": len(labellers.labelled), "cues": cues}, lines, as_json)


def _claim_for_a_review(out: Path) -> None:
    """Refuse to replace files that aren't an earlier review's, which its list of frames tells."""
    listed = out / "next.txt"
    if listed.is_file() and all(re.search(rb"-\d+$", name) for name in listed.read_bytes().split()):
        return
    patterns = "next.txt", "next.png", "page-[0-9][0-9][0-9].png"
    if taken := [file for pattern in patterns for file in out.glob(pattern)]:
        raise LabelError(f"{taken[0]} is in the way, and is from no review; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    listed.touch()  # A review that is killed can then be done again.


def _in_words(train_iou: float | None, holdout_iou: float | None) -> str:
    sides = {"train": train_iou, "holdout": holdout_iou}
    return "IoU is " + " and ".join(
        f"unknown on {side}, which has no frame or no drivable pixel"
        if iou is None
        else f"{iou:.3f} on {side}"
        for side, iou in sides.items()
    )
