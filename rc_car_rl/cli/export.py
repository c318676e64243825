"""The `export` command."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.bags.format import is_finished, read_summary
from rc_car_rl.bags.reader import read_episode
from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, printable, progress_bar, show
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry, Side
from rc_car_rl.toolkit.choose import choose
from rc_car_rl.toolkit.episode_video import write_episode_video
from rc_car_rl.toolkit.training_frames import run_of

# This matches what looks like a file's extension. The end of hall.v2, hall_0.25s or my.dataset
# does not.
_EXTENSION = re.compile(
    r"\.((?!v\d+$)[a-z][a-z\d]{0,4}|safetensors|checkpoint|tflite|engine|parquet|pickle|tfrecord)",
    re.IGNORECASE,
)


def export(
    source: Annotated[
        Path,
        Argument(metavar="RUN", help="For a video, also one of our bags. For ONNX, also a policy."),
    ],
    out: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="NAME.onnx for a policy, NAME.mp4 for a video, or a folder for a Minari dataset.",
        ),
    ],
    names: options.Episodes = None,
    side: Annotated[Side | None, Option(case_sensitive=False, help="Only this side.")] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a policy as ONNX, a run's episodes as a Minari dataset, or one of them as an MP4."""
    if out.suffix.lower() == ".onnx":
        if names or side:
            raise RcCarError("episodes and --side are for a dataset or a video, not for a policy")
        return _export_policy(source, out, config_file, overrides or [], as_json)
    is_video = out.suffix.lower() == ".mp4"
    if _EXTENSION.fullmatch(out.suffix) and not (is_video or out.is_dir()):
        raise RcCarError(
            f"export can't write a {out.suffix} file. It writes a policy to NAME.onnx, an episode "
            "to NAME.mp4, or a Minari dataset to a folder whose name has no extension"
        )
    if is_video or not out.is_dir() or any(out.iterdir()):
        options.refuse_to_replace(out, "--out")
    if is_video and is_finished(source) and not names:
        episode = read_episode(source, load_config(config_file, overrides or []))
        frames = write_episode_video(out, source, read_summary(source), episode)
        return _show_video(out, frames, as_json)
    run = RunDir(source).checked()
    config = run.config_for_reading(config_file, overrides or [])
    pools = Pools(run, config, "guest")
    entries = _entries(pools, names, side, decode=not (is_video or names))
    if is_video:
        if len(entries) > 1:
            raise RcCarError(
                f"a video is of one episode, not {len(entries)}; name one, as in "
                f"`rc-car-rl export {source} {entries[0].name} --out {out}`"
            )
        (entry,) = entries
        episode = pools.cache.episode(entry)
        frames = write_episode_video(out, entry.bag, entry.summary, episode, entry.piece.first)
        return _show_video(out, frames, as_json)
    from rc_car_rl.toolkit.minari_export import write_minari

    with progress_bar("exporting") as on_progress:
        dataset_id = write_minari(out, pools, entries, config, on_progress)
    steps = sum(entry.steps for entry in entries)
    lines = [
        f"Wrote {len(entries)} episodes, {steps} steps, to {out}.",
        f"In Python: minari.MinariDataset({str(out / 'data')!r})",
    ]
    if unlabelled := sum(not entry.labelled for entry in entries):
        lines.append(f"{unlabelled} may hold unmarked crashes: their infos['labelled'] is False.")
    result = {"path": str(out), "dataset_id": dataset_id, "episodes": len(entries), "steps": steps}
    return show(result, lines, as_json)


def _export_policy(
    source: Path, out: Path, config_file: Path | None, overrides: list[str], as_json: bool
) -> None:
    options.refuse_to_replace(out, "--out")
    policy = opened(source)
    run = run_of(policy)
    config = (run.config_for_reading if run else load_config)(config_file, overrides)
    from rc_car_rl.toolkit.onnx_export import export_onnx

    with console.status("exporting"):
        ports = export_onnx(policy, config, out)
    lines = [f"Wrote {policy.path} to {out}."] + [
        f"{side.capitalize()}: {', '.join(f'{name} {shape}' for name, shape in shapes.items())}"
        for side, shapes in ports._asdict().items()
    ]
    lines.append("It never brakes or backs up by itself; docs/onnx.md says how to use it.")
    show({"path": str(out), "policy": str(policy.path), **ports._asdict()}, lines, as_json)


def _entries(pools: Pools, names: list[str] | None, side: Side | None, decode: bool) -> list[Entry]:
    """Return the episodes that are named, even if excluded or odd, or else those in the pools."""
    catalog = pools.catalog
    with progress_bar("reading") as on_progress:
        if decode:
            pools.refresh(on_progress=on_progress)
        else:
            catalog.refresh()
    for bag, reason in catalog.skipped:
        console.print(printable(f"skipped {bag}: {reason}"), style="yellow")
    pooled = [entry for entry in catalog.entries if entry.status == "pooled"]
    chosen = choose(catalog.entries, names) if names else pooled
    what = "exporting, since they were named," if names else "left out"
    for why in dict.fromkeys(e.why for e in (chosen if names else catalog.entries) if e.why):
        console.print(printable(f"{what} the episodes that were {why}"), style="yellow")
    if not (chosen := [entry for entry in chosen if side in (None, entry.side)]):
        what = f"{side} episode" if side else "episode"
        raise RcCarError(f"there is no {what} to export")
    return chosen


def _show_video(out: Path, frames: int, as_json: bool) -> None:
    show({"path": str(out), "frames": frames}, [f"Wrote {frames} frames to {out}."], as_json)
