"""VIA's files, written as its versions 1 and 2 write them, and the masks that they give."""

import json

import numpy as np
from PIL import Image

from commands import result_of

COLUMNS = (
    "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,"
    "region_attributes"
)


def polygon(*corners):
    xs, ys = zip(*corners, strict=True)
    return {"name": "polygon", "all_points_x": xs, "all_points_y": ys}


def rect(x, y, width, height):
    return {"name": "rect", "x": x, "y": y, "width": width, "height": height}


def csv_of(images, version=2):
    """``images`` has the shapes of each name."""
    rows = ["#" * (version == 1) + COLUMNS]
    for name, shapes in images.items():
        for number, shape in enumerate(shapes or [{}]):
            quoted = json.dumps(shape, separators=(",", ":")).replace('"', '""')
            remark = '"{""price"":""£3; a, b"",""type"":undefined}"'
            rows.append(f'{name},12345,"{{}}",{len(shapes)},{number},"{quoted}",{remark}')
    return "\n".join(rows)


def json_of(images, version=2, project=False):
    entries = {}
    for name, shapes in images.items():
        regions = [{"shape_attributes": shape, "region_attributes": {}} for shape in shapes]
        regions = dict(enumerate(regions)) if version == 1 else regions
        entries[f"{name}12345"] = {"filename": name, "size": 12345, "regions": regions}
    whole = {"_via_settings": {}, "_via_img_metadata": entries, "_via_attributes": {}}
    return json.dumps(whole if project else entries)


def masks_of(folder, content, *flags, out="masks"):
    """What `label masks` says of an export, and its masks by their stems."""
    export = folder / "export"
    export.write_bytes(content.encode() if isinstance(content, str) else content)
    result = result_of("label", "masks", export, "--out", folder / out, *flags)
    return result, read_masks(folder / out)


def read_masks(folder):
    return {file.stem: np.array(Image.open(file)) for file in sorted(folder.glob("*.png"))}
