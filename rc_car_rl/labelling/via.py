"""Exports and project files of the VGG Image Annotator, versions 1 and 2."""

import csv
import io
import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from rc_car_rl.core.errors import LabelError
from rc_car_rl.labelling.shapes import Area, Polygon, Shape, Stroke

MAX_EXPORT_BYTES = 256 * 1024 * 1024  # VIA 1 can put the images into its JSON
_NAME, _SHAPE = "filename", "region_shape_attributes"
_VIA_3 = (
    "it is from VIA 3, whose files aren't read. Outline the same images in VIA 2, which is still "
    "at https://www.robots.ox.ac.uk/~vgg/software/via/, and export CSV or JSON from that"
)
_SHAPES: TypeAdapter[Area | Stroke] = TypeAdapter(Shape)


@dataclass
class OutlinedImage:
    """An image's name and the regions that were drawn on it."""

    name: str
    areas: list[Area] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # "point" and "line"
    promised: int = 0  # regions, by a CSV's region_count

    def add(self, attributes: Any) -> None:
        """Add one region's shape. VIA writes {} for an image with no region."""
        if attributes == {}:
            return
        if not isinstance(attributes, dict):
            raise LabelError(f"{reprlib.repr(attributes)} is not a shape")
        try:
            shape = _SHAPES.validate_python(attributes)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"].startswith("union_tag"):
                kind = reprlib.repr(attributes.get("name"))
                raise LabelError(f"its shape is {kind}, which VIA 1 and 2 don't have") from None
            where, why = ".".join(map(str, first["loc"])), first["msg"]
            raise LabelError(f"{where}: {why.removeprefix('Value error, ')}") from None
        if isinstance(shape, Stroke) or (isinstance(shape, Polygon) and shape.is_line):
            self.left_out["point" if shape.name == "point" else "line"] += 1
        else:
            self.areas.append(shape)


def read_export(path: Path) -> list[OutlinedImage]:
    """Read only an export's names and shapes, so that a faulty attribute does no harm."""
    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, MAX_EXPORT_BYTES) + 1)
    try:
        if len(data) > MAX_EXPORT_BYTES:
            raise LabelError(f"it is over the limit of {MAX_EXPORT_BYTES >> 20} MiB")
        text = data.decode(json.detect_encoding(data), "replace")
        images = _from_json(text) if re.match(r'\s*[{\[]\s*(["{}\]]|$)', text) else _from_csv(text)
        if not images:
            raise LabelError("it lists no image")
    except (LabelError, csv.Error) as error:  # Python 3.10's reader refuses a NUL
        raise LabelError(f"{path}: {error}") from None
    return images


def export_of(images: Mapping[Path, Iterable[Polygon]]) -> bytes:
    """Return the outlines as the JSON that VIA 2 exports and imports."""
    entries = {}
    for image, polygons in images.items():
        size = image.stat().st_size
        regions = [{"shape_attributes": p.model_dump(), "region_attributes": {}} for p in polygons]
        entry = {"filename": image.name, "size": size, "regions": regions, "file_attributes": {}}
        entries[f"{image.name}{size}"] = entry
    return json.dumps(entries).encode()


def _from_json(text: str) -> list[OutlinedImage]:
    try:
        entries = from_json(text)
    except ValueError as error:
        raise LabelError(f"it is not valid JSON: {error}") from None
    if isinstance(entries, dict):
        if {"images", "annotations"} <= entries.keys():
            raise LabelError("it is in COCO format; export CSV or JSON from VIA 1 or 2")
        if len(entries.keys() & {"project", "attribute", "file", "view", "metadata"}) > 1:
            raise LabelError(_VIA_3)
        entries = entries.get("_via_img_metadata", entries)
    images = []
    for key, entry in _items(entries, "_via_img_metadata"):
        if not (isinstance(entry, dict) and isinstance(entry.get(_NAME), str)):
            raise LabelError(f"the entry {reprlib.repr(key)} has no filename, as VIA's have")
        images.append(image := OutlinedImage(entry[_NAME]))
        for number, region in _items(entry.get("regions"), f"regions of {image.name}"):
            try:
                image.add(region.get("shape_attributes") if isinstance(region, dict) else region)
            except LabelError as error:
                raise LabelError(f"region {number} of {image.name}: {error}") from None
    return images


def _items(values: Any, what: str) -> Iterable[tuple[Any, Any]]:
    """Return (key, value) pairs from an object, as VIA 1 writes, or a list, as VIA 2 does."""
    if not isinstance(values, dict | list):
        raise LabelError(f"{what} should be a list, not {reprlib.repr(values)}")
    return values.items() if isinstance(values, dict) else enumerate(values)


def _from_csv(text: str) -> list[OutlinedImage]:
    images: dict[tuple[str, int], OutlinedImage] = {}
    first_sizes: dict[str, int] = {}
    for line, row in _rows(text):
        name, shape = row.get(_NAME, ""), row.get(_SHAPE, "")
        # VIA tells two images of one name apart by their sizes. A spreadsheet may group the digits.
        size = int(re.sub(r"[.,]0{1,2}$|\D", "", row.get("file_size", ""))[:20] or 0)
        is_another = size and size != first_sizes.setdefault(name, size)
        image = images.setdefault((name, size if is_another else 0), OutlinedImage(name))
        if count := re.match(r"\d{1,9}", row.get("region_count", "")):
            image.promised = max(image.promised, int(count[0]))
        try:
            if not name:
                raise LabelError("it has no filename")
            if not shape and not (count and int(count[0]) == 0):
                raise LabelError(f"it has no {_SHAPE}")
            if shape and not shape.startswith("{"):
                raise LabelError(
                    f"{_SHAPE} is {reprlib.repr(shape)}, which is no shape. If the image's name "
                    "has a comma, export JSON"
                )
            image.add(from_json(shape or "{}"))
        except ValueError as error:
            raise LabelError(f"line {line}: {_SHAPE} is not valid JSON: {error}") from None
        except LabelError as error:
            raise LabelError(f"line {line}: {error}") from None
    return list(images.values())


def _rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with its first line's number. Sorting a sheet puts some above the header."""
    csv.field_size_limit(MAX_EXPORT_BYTES)
    header_line, delimiter, header = _header(io.StringIO(text, newline=None))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    first = 1
    for row in reader:
        if any("{" in cell.partition("\n")[2] for cell in row):
            raise LabelError(f"line {first}: a quotation mark isn't closed")
        cells = _cells(row, delimiter)
        is_title = first < header_line and not any("{" in cell for cell in cells)
        if any(cells) and not is_title and list(map(_column, cells[: len(header)])) != header:
            yield first, dict(zip(header, cells, strict=False))
        first = reader.line_num + 1


def _header(lines: Iterable[str]) -> tuple[int, str, list[str]]:
    """Find the header, and return its line's number, its separator and its columns."""
    for number, line in enumerate(lines, 1):
        if all(column in _column(line) for column in ("metadata_id", "file_list")):
            raise LabelError(_VIA_3)
        for delimiter in ",;\t|" if _SHAPE in _column(line) else "":
            cells = _cells(next(csv.reader([line], delimiter=delimiter)), delimiter)
            if {_NAME, _SHAPE} <= set(header := list(map(_column, cells))):
                if header.count(_NAME) + header.count(_SHAPE) > 2:
                    raise LabelError(f"line {number}: {_NAME} or {_SHAPE} is there twice")
                return number, delimiter, header
    raise LabelError(f"it is neither JSON nor a CSV whose header has {_NAME} and {_SHAPE}")


def _cells(row: list[str], delimiter: str) -> list[str]:
    """Strip a row's cells. A spreadsheet that expected another separator saved them as one."""
    if len(row) == 1:
        row = next(csv.reader(io.StringIO(row[0], newline=None), delimiter=delimiter), [])
    return [cell.strip() for cell in row]


def _column(title: str) -> str:
    return re.sub(r"[ -]", "_", title.strip(' #"\n').lower()).replace("file_name", _NAME)
