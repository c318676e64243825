"""The report's one style of figure: a single panel, which a phone can show whole."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter
from PIL import Image

Drawing = Callable[[Axes], None]

# People with most kinds of colour blindness can tell these apart.
BLUE, ORANGE, GREEN, RED, PURPLE = "#1f6fb4", "#e07b1a", "#14866d", "#c8322b", "#8456a8"
INK, GREY = "#1d2733", "#78828e"
SERIES = BLUE, ORANGE, GREEN, PURPLE, RED, "#56b4e9", "#8c6d31", "#cc79a7"

_WIDTH_IN, _DPI = 4.8, 175
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names and reasons are the user's
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "legend.fontsize": 9,
    "legend.edgecolor": "#dde2e8",
    "legend.framealpha": 0.8,
    "legend.handlelength": 1.5,
    "legend.labelspacing": 0.3,
}


def png_of(title: str, draw: Drawing, height_in: float) -> bytes:
    """Return a drawing as a PNG. Margins are fixed, since a layout engine would draw it twice."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH_IN, height_in), dpi=_DPI)
        canvas = FigureCanvasAgg(figure)
        figure.text(0.02, 1 - 0.1 / height_in, title, size=11, weight="bold", va="top")
        axes = figure.add_axes((0.15, 0.54 / height_in, 0.81, 1 - 0.98 / height_in))
        axes.locator_params(nbins=6, steps=(1, 2, 5, 10))
        draw(axes)
        canvas.draw()  # type: ignore[no-untyped-call]
    pixels = Image.frombytes("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))  # type: ignore[no-untyped-call]
    pixels.convert("RGB").save(file := io.BytesIO(), "png", compress_level=3)
    return file.getvalue()


def dashes(colour: str = GREY) -> dict[str, Any]:
    """Return the style of a line that shows what chance would do."""
    return {
        "color": colour,
        "linestyle": "--",
        "linewidth": 1,
        "alpha": 1.0 if colour == GREY else 0.5,
    }


def shares(axes: Axes, xlabel: str, ylabel: str) -> None:
    """Run both axes from 0 to 100%."""
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def logarithmic(axes: Axes, low: float, high: float) -> None:
    """Make the y axis logarithmic, with plain numbers."""
    axes.set(yscale="log", ylim=(low, high))
    steps = (1, 2, 5) if high / low < 60 else (1, 3) if high / low < 3000 else (1,)
    axes.yaxis.set_major_locator(LogLocator(subs=steps, numticks=20))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: _short(y)))


def shortened(text: str, most: int) -> str:
    text = "".join(c if c.isprintable() else "?" for c in text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _short(number: float) -> str:
    return f"{number / 1000:g}k" if number >= 10_000 else f"{number:g}"
