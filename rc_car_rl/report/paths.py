"""Policies' paths on the map, side by side."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.files import aside
from rc_car_rl.driving.measures import Evaluation
from rc_car_rl.report.chart import BLUE, ORANGE
from rc_car_rl.report.words import score_in_words
from rc_car_rl.sim.backends import floor_map_of
from rc_car_rl.sim.world import World

_COLUMNS = 3
_MARGIN_M = 0.5
_TITLE = "Paths, drawn by rc_car_rl"  # PNG, SVG and PDF all keep it as plain bytes
_STYLES: dict[str, dict[str, Any]] = {
    "path": {"color": BLUE, "linewidth": 0.7, "alpha": 0.6},
    "start": {"color": "#2a9d4a", "marker": "o", "markersize": 3.5, "linestyle": ""},
    "crash": {"color": "#d62728", "marker": "x", "markersize": 7, "mew": 1.8, "linestyle": ""},
    "imagined crash": {"color": ORANGE, "marker": "o", "ms": 9, "mfc": "none", "linestyle": ""},
}


def plot_paths(
    file: str | Path, evaluations: Mapping[str, Evaluation], config: Config | None = None
) -> None:
    """Draw a panel for each evaluation, by its name. ``config`` is the one that they all had."""
    world = floor_map_of(config or Config())
    everywhere = np.concatenate([d.path for found in evaluations.values() for d in found.drives])
    columns = min(len(evaluations), _COLUMNS)
    rows = math.ceil(len(evaluations) / columns)
    figure = Figure(figsize=(5.4 * columns, 5.6 * rows + 0.4), dpi=110, layout="constrained")
    for number, (name, found) in enumerate(evaluations.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        if world:
            draw_map(axes, world, np.concatenate([drive.path for drive in found.drives]))
        else:
            draw_frame(axes, everywhere)
        for drive in found.drives:
            axes.plot(*drive.path.T, **_STYLES["path"])
            axes.plot(*drive.path[0], **_STYLES["start"])
            for label, driven in (("crash", drive), ("imagined crash", drive.imagined)):
                if driven and driven.end == "collision":
                    axes.plot(*driven.path[-1], **_STYLES[label], zorder=3)
        shown = name if len(name) <= 50 else f"…{name[-49:]}"
        in_lane = "" if found.in_lane is None else f"; {found.in_lane:.0%} in the lane"
        axes.set_title(f"{shown}\n{score_in_words(found)}{in_lane}", fontsize=10, parse_math=False)
    keys = [Line2D([], [], label=label, **style) for label, style in _STYLES.items()]
    if not any(found.imagined for found in evaluations.values()):
        keys.pop()
    figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False)
    with aside(Path(file)) as draft:
        figure.savefig(draft, metadata={"Title": _TITLE})


def is_plot(file: Path) -> bool:
    """Return whether ``plot_paths`` wrote this file."""
    return file.is_file() and _TITLE.encode() in file.read_bytes()


def draw_frame(axes: Axes, visited: NDArray[Any]) -> None:
    """Show a square about [n, (x, y)], in a world whose walls are unknown."""
    low, high = visited.min(axis=0), visited.max(axis=0)
    (x, y), reach_m = (low + high) / 2, max(high - low) / 2 + _MARGIN_M
    axes.set(xlim=(x - reach_m, x + reach_m), ylim=(y - reach_m, y + reach_m))
    axes.set(xlabel="x, m", ylabel="y, m", aspect="equal")


def draw_map(axes: Axes, world: World, visited: NDArray[Any]) -> None:
    """Draw the walls in the map's own frame, about the track and wherever a car has left it."""
    cells = world.to_cells(visited)
    low, high = world.track_bounds
    left, bottom = np.maximum(np.minimum(low, cells.min(axis=0) - 5), 0).astype(int)
    right, top = np.minimum(
        np.maximum(high, cells.max(axis=0) + 5), world.heights_cm.shape[::-1]
    ).astype(int)
    shown = np.s_[bottom:top, left:right]
    x, y, yaw = world.origin
    to_map = Affine2D().translate(-1, -1).scale(world.resolution_m).rotate(yaw).translate(x, y)
    axes.imshow(
        np.where(world.heights_cm[shown], np.float32(1), np.float32(0.3) * world.painted[shown]),
        cmap="Greys",
        vmin=0,
        vmax=1.7,
        origin="lower",
        extent=(left, right, bottom, top),
        transform=to_map + axes.transData,
    )
    corners = to_map.transform([(c, r) for c in (left, right) for r in (bottom, top)])
    (x_low, y_low), (x_high, y_high) = corners.min(axis=0), corners.max(axis=0)
    axes.set(xlim=(x_low, x_high), ylim=(y_low, y_high), xlabel="x, m", ylabel="y, m")
