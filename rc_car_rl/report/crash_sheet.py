"""One picture of an evaluation's crashes from above, each with the plans that led to it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from rc_car_rl.core.episode import Pace
from rc_car_rl.core.files import aside
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.report.chart import BLUE, GREY, INK
from rc_car_rl.report.pace_words import LABELS
from rc_car_rl.sim.outline import outline_of
from rc_car_rl.sim.world import World

PLANS = 8
MOST_CRASHES = 30

Points = NDArray[Any]  # [n, (x, y)]

_TITLE = "Crashes, drawn by rc_car_rl"  # a PNG keeps it as plain bytes
_RISK = LinearSegmentedColormap.from_list("risk", [BLUE, "#f0b429", "#c8102e"])
_WALL, _RIM = 0.8, 0.3  # shades of grey
_COLUMNS, _LEAST_COLUMNS = 4, 2
_PANEL_IN, _GAP_IN, _HEADING_IN, _BARS_IN, _FOOT_IN = 3.9, 0.25, 0.5, 0.5, 0.45
_TOP_IN, _SECTION_IN, _DPI = 0.95, 0.4, 110
_MARGIN_M, _LEAST_REACH_M = 0.45, 1.25
_WALL_PIXELS = 420
_PATH: dict[str, Any] = {"color": INK, "linewidth": 1.2, "linestyle": (0, (3, 1.5))}
_CAR: dict[str, Any] = {"edgecolor": INK, "facecolor": "#1d273322", "linewidth": 1.5}
# From STOPPING on, the car does this in place of its plan.
_TICKS = {
    Pace.SLOWING: " slow",
    Pace.STOPPING: " stop",
    Pace.BACKING: " back",
    Pace.TURNING: " turn",
    Pace.CHECKING: " check",
    Pace.STUCK: " stuck",
}
_LEAST: dict[str, Any] = {"color": INK, "marker": "D", "markersize": 3, "linestyle": ""}


class Track(NamedTuple):
    """A plan as its policy predicted it, from the pose where it was made."""

    number: int  # of steps before the crash
    points: Points  # [horizon + 1], in the map's frame
    risks: NDArray[Any]  # [horizon]: the chance of having crashed by then
    least_risk: float  # among the plans that it was chosen from
    pace: Pace


def tracks_of(drive: ScoredDrive, axle_m: float = 0.0) -> list[Track]:
    """Return the drive's last plans, oldest first. A driver that doesn't plan has none."""
    steps = len(drive.intents)
    tracks = []
    for step in range(max(steps - PLANS, 0), steps):
        intent = drive.intents[step]
        if intent.path_m is not None and intent.risks is not None:
            # A plan over a map, which has a room, starts at the rear axle.
            behind_m = 0.0 if math.isnan(intent.room_m) else axle_m
            path_m = np.vstack(((0, 0), intent.path_m)) - (behind_m, 0)
            points = _placed(path_m, drive.poses[step])
            tracks.append(Track(steps - step, points, intent.risks, intent.least_risk, intent.pace))
    return tracks


def write_crash_sheet(
    file: Path, evaluations: Mapping[str, Evaluation], world: World | None, axle_m: float = 0.0
) -> None:
    """Write a PNG with a section for each evaluation, by its name. They share the panels.

    ``axle_m`` is how far the rear axle is behind a pose.
    """
    each = max(MOST_CRASHES // len(evaluations), 1)
    crashes = {
        name: [(n, d) for n, d in enumerate(found.drives, 1) if d.end == "collision"][:each]
        for name, found in evaluations.items()
    }
    columns = min(max(_LEAST_COLUMNS, *map(len, crashes.values())), _COLUMNS)
    rows = {name: math.ceil(len(shown) / columns) for name, shown in crashes.items()}
    row_in, column_in = _HEADING_IN + _PANEL_IN + _BARS_IN + _FOOT_IN, _PANEL_IN + _GAP_IN
    height_in = _TOP_IN + _SECTION_IN * len(rows) + row_in * sum(rows.values())
    with style.context(["default", {"text.parse_math": False, "font.size": 9, "text.color": INK}]):
        figure = Figure(figsize=(_GAP_IN + columns * column_in, height_in), dpi=_DPI)
        _draw_key(figure, has_walls=world is not None)
        top_in = _TOP_IN
        for name, found in evaluations.items():
            words = _heading(name, found, len(crashes[name]))
            left, bottom, _, _ = _box(figure, _GAP_IN, top_in + _SECTION_IN - 0.08, 0, 0)
            figure.text(left, bottom, words, size=12, weight="bold")
            top_in += _SECTION_IN
            for index, (number, drive) in enumerate(crashes[name]):
                x_in = _GAP_IN + index % columns * column_in
                y_in = top_in + index // columns * row_in + _HEADING_IN
                axes = figure.add_axes(_box(figure, x_in, y_in, _PANEL_IN, _PANEL_IN))
                axes.set_title(_caption(number, drive), loc="left", size=9)
                tracks = tracks_of(drive, axle_m)
                _draw_crash(axes, drive, tracks, world)
                below = _box(figure, x_in, y_in + _PANEL_IN + 0.18, _PANEL_IN, _BARS_IN)
                _draw_risks(figure.add_axes(below), tracks)
            top_in += rows[name] * row_in
        with aside(file) as draft:
            figure.savefig(draft, format="png", metadata={"Title": _TITLE})


def is_crash_sheet(file: Path) -> bool:
    return file.is_file() and _TITLE.encode() in file.read_bytes()


def _heading(name: str, found: Evaluation, shown: int) -> str:
    name = name if len(name) <= 36 else f"…{name[-35:]}"
    words = f"{name}: {found.crashes} of {len(found.drives)} rollouts crashed"
    return words if shown == found.crashes else f"{words}; the first {shown}"


def _caption(number: int, drive: ScoredDrive) -> str:
    x, y, yaw = drive.poses[-1]
    pace = drive.intents[-1].pace if drive.intents else Pace.CRUISING
    doing = "" if pace is Pace.CRUISING else f", {LABELS[pace]}"
    return (
        f"Rollout {number}, after {drive.metres:.1f} m and {len(drive.path) - 1} steps{doing}\n"
        f"at x {x:.1f} m, y {y:.1f} m, heading {math.degrees(math.remainder(yaw, math.tau)):.0f}°"
    )


def _draw_crash(axes: Axes, drive: ScoredDrive, tracks: list[Track], world: World | None) -> None:
    """Draw it turned so that the car comes from below, and its left is the reader's."""
    recent = drive.poses[-PLANS - 1 :]
    yaw = float(np.angle(np.exp(1j * recent[:, 2]).sum()))
    frame = np.array((*recent[-1, :2], yaw - math.pi / 2))
    plans = [_seen_from(track.points, frame) for track in tracks]
    shown = np.vstack((_seen_from(recent[:, :2], frame), *plans))
    low, high = shown.min(axis=0), shown.max(axis=0)
    (x, y), reach_m = (low + high) / 2, max(max(high - low) / 2 + _MARGIN_M, _LEAST_REACH_M)
    extent = x - reach_m, x + reach_m, y - reach_m, y + reach_m
    if world:
        shades = _shades(world, extent, frame)
        axes.imshow(shades, cmap="gray", vmin=0, vmax=1, origin="lower", extent=extent)
    axes.plot(*_seen_from(drive.path, frame).T, **_PATH, zorder=4)
    for track, points in zip(tracks, plans, strict=True):
        _draw_plan(axes, track, points)
    outline = outline_of(None) if drive.outline_m is None else drive.outline_m
    nose = np.array([(0, 0), (outline[:, 0].max(), 0)])
    axes.add_patch(Polygon(_seen_from(_placed(outline, recent[-1]), frame), **_CAR, zorder=5))
    axes.plot(*_seen_from(_placed(nose, recent[-1]), frame).T, color=INK, linewidth=1.5, zorder=5)
    left, bottom = x - 0.92 * reach_m, y - 0.92 * reach_m
    axes.plot((left, left + 1), (bottom, bottom), color=INK, linewidth=2)
    axes.text(left + 0.5, bottom + 0.03 * reach_m, "1 m", ha="center", size=8)
    axes.set(xlim=extent[:2], ylim=extent[2:], xticks=[], yticks=[])
    axes.spines[:].set_color(GREY)


def _draw_plan(axes: Axes, track: Track, points: Points) -> None:
    pieces = list(np.stack((points[:-1], points[1:]), axis=1))
    width = 3.0 if track.number == 1 else 1.6
    axes.plot(*points.T, color="white", linewidth=width + 1.2, zorder=2)
    colours = _RISK(np.clip(track.risks, 0, 1))
    axes.add_collection(
        LineCollection(pieces, colors=colours, linewidths=width, capstyle="round", zorder=2)
    )
    axes.plot(*points[0], "o", color=INK, markersize=3, zorder=4)
    badge = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": colours[-1]}
    x, y = points[-1]
    axes.text(x, y, str(track.number), size=7.5, ha="center", va="center", bbox=badge, zorder=6)


def _draw_risks(axes: Axes, tracks: list[Track]) -> None:
    if not tracks:
        axes.text(0, 1, "This driver makes no plans.", va="top", color=GREY)
        axes.set_axis_off()
        return
    numbers = [track.number for track in tracks]
    risks = np.clip([track.risks[-1] for track in tracks], 0, 1)
    bars = axes.bar(numbers, risks, width=0.7, color=_RISK(risks))
    axes.bar_label(bars, [f"{risk:.0%}" for risk in risks], size=8, padding=2)
    axes.plot(numbers, [track.least_risk for track in tracks], **_LEAST, clip_on=False)
    axes.set(xlim=(PLANS + 0.5, 0.5), ylim=(0, 1.08), xticks=numbers, yticks=[])
    axes.set_xticklabels([f"{track.number}{_TICKS.get(track.pace, '')}" for track in tracks])
    axes.tick_params(length=0, labelsize=7.5)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.spines["bottom"].set_color(GREY)


def _draw_key(figure: Figure, *, has_walls: bool) -> None:
    scale = figure.add_axes(_box(figure, _GAP_IN + 0.1, 0.35, 2.9, 0.13))
    colours = ScalarMappable(Normalize(0, 1), _RISK)
    figure.colorbar(colours, scale, orientation="horizontal", format=PercentFormatter(1))
    scale.set_title("A plan's chance of a crash by each point", size=9, loc="left")
    keys: list[Any] = [
        Line2D([], [], color=BLUE, marker="o", mfc="white", label="plan, N steps before the crash"),
        Patch(facecolor=BLUE, label="that plan's risk by its end"),
        Line2D([], [], **_LEAST, label="least risk among its rivals"),
        Line2D([], [], **_PATH, label="path that it drove"),
        Patch(**_CAR, label="car at the crash"),
    ]
    if has_walls:
        keys.append(Patch(facecolor=str(_WALL), label="wall or obstacle"))
    corner = _box(figure, _PANEL_IN - 0.2, 0.05, 0, 0)[:2]
    figure.legend(handles=keys, loc="upper left", bbox_to_anchor=corner, ncols=2, frameon=False)


def _box(
    figure: Figure, left_in: float, top_in: float, width_in: float, height_in: float
) -> tuple[float, float, float, float]:
    """Return a box in shares of the figure. A layout engine would take longer than the drawing."""
    across_in, down_in = figure.get_size_inches()
    bottom = 1 - (top_in + height_in) / down_in
    return left_in / across_in, bottom, width_in / across_in, height_in / down_in


def _shades(world: World, extent: tuple[float, ...], frame: NDArray[Any]) -> NDArray[Any]:
    """Return a picture of the walls and the lane in ``extent``. A large map costs no more."""
    across, along = np.linspace(extent[::2], extent[1::2], _WALL_PIXELS).T
    points = _placed(np.stack(np.meshgrid(across, along), axis=-1), frame)
    last = np.array(world.heights_cm.shape[::-1]) - 1
    column, row = np.moveaxis(np.clip(world.to_cells(points), 0, last).astype(int), -1, 0)
    is_wall = (world.heights_cm[row, column] > 0).astype(np.uint8)
    # A dark rim keeps a table's leg from being overlooked.
    wall = np.where(cv2.erode(is_wall, np.ones((3, 3))), _WALL, _RIM)
    return np.where(is_wall, wall, 1 - 0.08 * world.painted[row, column])


def _placed(points: Points, pose: NDArray[Any]) -> Points:
    """Convert points in the frame of ``pose`` to the map's."""
    return np.asarray(points @ _turn(pose[2]).T + pose[:2])


def _seen_from(points: Points, pose: NDArray[Any]) -> Points:
    return np.asarray((points - pose[:2]) @ _turn(pose[2]))


def _turn(yaw: float) -> NDArray[Any]:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin], [sin, cos]])
