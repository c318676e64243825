"""The shapes of the VGG Image Annotator, and the pixels that each covers.

Coordinates start at the image's top left corner, so the first pixel's centre is (0.5, 0.5). A pixel
is inside a shape where its centre is.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_CORNERS = 20_000
_EDGES_AT_ONCE = 256

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Radius = Annotated[float, Field(ge=0, le=1e6)]
Mask = NDArray[np.bool_]


class Area(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Return the left, top, right and bottom edges."""
        raise NotImplementedError

    def draw(self, mask: Mask) -> None:
        """Add this shape's pixels to ``mask``."""
        left, top, right, bottom = (max(0, math.ceil(edge - 0.5)) for edge in self.bounds)
        if (part := mask[top:bottom, left:right]).size:
            part |= self._inside(left + 0.5, top + 0.5, *part.shape)

    def _inside(self, x: float, y: float, rows: int, columns: int) -> Mask:
        """Say which pixels of a block are inside. The first has its centre at (x, y)."""
        raise NotImplementedError


class Rectangle(Area):
    name: Literal["rect"]
    x: Coordinate
    y: Coordinate
    width: Coordinate
    height: Coordinate

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        left, right = sorted((self.x, self.x + self.width))
        top, bottom = sorted((self.y, self.y + self.height))
        return left, top, right, bottom

    def _inside(self, x: float, y: float, rows: int, columns: int) -> Mask:
        return np.ones((rows, columns), bool)


class Ellipse(Area):
    name: Literal["ellipse", "circle"]
    cx: Coordinate
    cy: Coordinate
    rx: Radius
    ry: Radius
    theta: Coordinate | None = None  # radians, clockwise on the screen

    @model_validator(mode="before")
    @classmethod
    def _a_circle_has_one_radius(cls, values: Any) -> Any:
        if values["name"] != "circle":
            return values
        if "r" not in values:
            raise ValueError("a circle needs r")
        return {**values, "rx": values["r"], "ry": values["r"]}

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        cos, sin = math.cos(self.theta or 0), math.sin(self.theta or 0)
        wide, high = (
            math.hypot(self.rx * cos, self.ry * sin),
            math.hypot(self.rx * sin, self.ry * cos),
        )
        return self.cx - wide, self.cy - high, self.cx + wide, self.cy + high

    def _inside(self, x: float, y: float, rows: int, columns: int) -> Mask:
        cos, sin = math.cos(self.theta or 0), math.sin(self.theta or 0)
        right, down = np.arange(columns) + x - self.cx, np.arange(rows)[:, None] + y - self.cy
        along, across = (cos * right + sin * down) * self.ry, (cos * down - sin * right) * self.rx
        return np.asarray(np.hypot(along, across) < self.rx * self.ry)


class Polygon(Area):
    name: Literal["polygon"] = "polygon"
    all_points_x: list[Coordinate] = Field(max_length=MAX_CORNERS)
    all_points_y: list[Coordinate] = Field(max_length=MAX_CORNERS)

    @model_validator(mode="after")
    def _points_are_pairs(self) -> "Polygon":
        if (xs := len(self.all_points_x)) != (ys := len(self.all_points_y)):
            raise ValueError(f"it has {xs} x and {ys} y coordinates")
        return self

    @property
    def is_line(self) -> bool:
        return len(set(zip(self.all_points_x, self.all_points_y, strict=True))) < 3

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        xs, ys = self.all_points_x, self.all_points_y
        return min(xs), min(ys), max(xs), max(ys)

    def _inside(self, x: float, y: float, rows: int, columns: int) -> Mask:
        """Fill what the outline winds round, as VIA does. OpenCV would add the outline too."""
        xs, ys = np.subtract(self.all_points_x, x), np.subtract(self.all_points_y, y)
        edges = np.stack((xs, ys, np.roll(xs, 1), np.roll(ys, 1)))
        windings = np.zeros((rows, columns + 1), np.int16)
        for x0, y0, x1, y1 in np.split(edges, range(_EDGES_AT_ONCE, len(xs), _EDGES_AT_ONCE), 1):
            lines = np.arange(rows)[:, None]
            row, edge = np.nonzero((y0 <= lines) != (y1 <= lines))
            rise = (y1 - y0)[edge]
            crossings = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / rise
            column = np.ceil(crossings).clip(0, columns).astype(int)
            np.add.at(windings, (row, column), np.sign(rise).astype(np.int16))
        return np.asarray(windings.cumsum(1, dtype=np.int16)[:, :-1] != 0)


class Stroke(BaseModel):
    """A shape that has no inside."""

    name: Literal["point", "polyline"]


Shape = Annotated[Rectangle | Ellipse | Polygon | Stroke, Field(discriminator="name")]
