"""The crashes on a map, each with the number of its card."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from rc_car_rl.bags.trace import Values
from rc_car_rl.report.chart import INK, RED

# More numbers than this would hide the map.
MOST_NUMBERED = 100

_SIZE_PT, _DIGIT_PT, _CROSS_PT = 7.0, 4.6, 5.0
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False) + np.pi / 4
_RADII_PT = np.arange(9.0, 100, 5)
# These lead from a cross to where its number may go, nearest first.
_OFFSETS_PT = np.reshape(
    _RADII_PT[:, None, None] * np.stack((np.cos(_ANGLES), np.sin(_ANGLES)), axis=1), (-1, 2)
)


def draw_marks(axes: Axes, sites: Mapping[str, Values]) -> None:
    """Draw ``sites``, which are (x, y) by label and oldest first, on axes that won't move again.

    Each number goes to the nearest place that is clear of crosses and of other numbers. One
    that has no such place is left out, since half a number reads as another.
    """
    if not sites:
        return
    crosses = np.array(list(sites.values()))
    axes.plot(*crosses.T, "x", color=RED, mew=1.4, ms=_CROSS_PT, scalex=False, scaley=False)
    axes.apply_aspect()
    pixels = axes.figure.dpi / 72
    low, high = axes.bbox.get_points() / pixels
    centres = axes.transData.transform(crosses) / pixels
    halves = np.full_like(centres, _CROSS_PT / 2)
    to_data = axes.transData.inverted()
    leaders = []
    for index, label in list(enumerate(sites))[: -MOST_NUMBERED - 1 : -1]:
        half = np.array((len(label) * _DIGIT_PT + 2, _SIZE_PT + 1)) / 2
        places = centres[index] + _OFFSETS_PT
        is_taken = (np.abs(places[:, None] - centres) < half + halves).all(axis=2).any(axis=1)
        is_outside = ((places - half < low) | (places + half > high)).any(axis=1)
        if not len(free := places[~(is_taken | is_outside)]):
            continue
        place = free[0]
        centres, halves = np.vstack((centres, place)), np.vstack((halves, half))
        x, y = to_data.transform(place * pixels)
        box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
        axes.text(x, y, label, size=_SIZE_PT, color=INK, ha="center", va="center", bbox=box)
        leaders.append((crosses[index], (x, y)))
    axes.add_collection(LineCollection(leaders, colors=RED, linewidths=0.5), autolim=False)
