"""From VIA's exports to masks."""

import csv
import io
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from PIL import Image

from commands import printed
from folders import TROUBLES
from outlines import COLUMNS, csv_of, json_of, masks_of, polygon, rect
from rc_car_rl import RcCarError
from rc_car_rl.labelling import via
from rc_car_rl.labelling.shapes import Ellipse, Polygon

SIZE = "--size", "40x30"
IMAGES = {
    "a.jpg": [rect(2, 3, 10, 4), polygon((5, 5), (25, 5), (25, 25)), {"name": "point"}],
    "blank.jpg": [],
    "b.JPG": [
        {"name": "circle", "cx": 10, "cy": 10, "r": 6},
        {"name": "ellipse", "cx": 28, "cy": 20, "rx": 9, "ry": 3, "theta": 0.5},
    ],
    "lines.png": [{"name": "polyline"}, polygon((1, 1), (9, 9), (1, 1))],
}
CSV = csv_of(IMAGES)


def saved_again(change=lambda rows: rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(
        change(list(csv.reader(io.StringIO(CSV))))
    )
    return text.getvalue()


def drawn(shape, rows=30, columns=40):
    shape.draw(mask := np.zeros((rows, columns), bool))
    return mask


def test_regions_are_joined_and_an_image_without_one_is_unlabelled(tmp_path):
    result, masks = masks_of(tmp_path, CSV, *SIZE)
    assert (result["images"], result["regions"]) == (2, 4)
    assert result["unlabelled"] == ["blank.jpg", "lines.png"]
    assert result["left_out"] == {"a.jpg": {"point": 1}, "lines.png": {"line": 2}}
    y, x = np.mgrid[:30, :40]
    box, triangle = (x >= 2) & (x < 12) & (y >= 3) & (y < 7), (y >= 5) & (x < 25) & (x >= y)
    assert list(masks) == ["a", "b"]
    np.testing.assert_array_equal(masks["a"], 255 * (box | triangle))
    assert masks["b"].mean() / 255 * 1200 == pytest.approx(math.pi * (36 + 27), rel=0.03)
    said = printed("label", "masks", tmp_path / "export", "--out", tmp_path / "masks", *SIZE)
    assert "left out of lines.png, having no inside: 2 lines" in said


FORMS = {
    "VIA 1 CSV": csv_of(IMAGES, 1),
    "VIA 1 JSON": json_of(IMAGES, 1),
    "VIA 2 JSON": json_of(IMAGES),
    "project": "\ufeff" + json_of(IMAGES, project=True),
    "Windows": ("\ufeff" + saved_again()).encode(),
    "Windows code page": saved_again().encode("cp1252"),
    "old Mac": saved_again(lineterminator="\r"),
    "semicolons": "sep=;\n" + saved_again(delimiter=";"),
    "Unicode text": saved_again(delimiter="\t").encode("utf-16"),
    "all quoted": saved_again(quoting=csv.QUOTE_ALL),
    "one column": saved_again(lambda _: [[line] for line in CSV.split("\n")], delimiter=";"),
    "title and gaps": saved_again(lambda rows: [["[Lanes]"], [], *rows[:3], [""] * 7, *rows[3:]]),
    "sorted": saved_again(lambda rows: [rows[0], *sorted(rows[1:], key=lambda row: row[4])]),
    "sorted with its header": saved_again(sorted),
    "columns moved": saved_again(lambda rows: [["", *row[::-1], "", ""] for row in rows]),
    "header in words": CSV.replace(COLUMNS, COLUMNS.replace("_", " ").title()),
    "two exports joined": saved_again(lambda rows: [*rows[:4], rows[0], *rows[4:]]),
    "digits grouped": CSV.replace(",12345,", ',"12,345.00",', 1).replace(",12345,", ",,", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_export_gives_the_same_masks(tmp_path, form):
    (result, masks), (expected, clean) = (
        masks_of(tmp_path, content, *SIZE, out=out)
        for out, content in zip("xy", (FORMS[form], CSV), strict=True)
    )
    assert result == expected
    np.testing.assert_equal(masks, clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace('""r"":6}', '""r"":6'), "line 6: region_shape_attributes is not valid JSON"),
        (CSV.replace('""r"":6', '""r"":-6'), "line 6: .*greater than or equal to 0"),
        (CSV.replace('""r"":6', '""r"":NaN'), "line 6: .*finite"),
        (CSV.replace(',""r"":6', ""), "line 6: .*a circle needs r"),
        (CSV.replace("circle", "star"), "line 6: its shape is 'star'"),
        (CSV.replace("[5,5,25]", "[5,5]"), "line 3: .*3 x and 2 y"),
        (CSV.replace("b.JPG", "b,c.JPG"), "line 6: .*comma"),
        (CSV.replace("b.JPG", ""), "line 6: it has no filename"),
        (CSV.replace('undefined}"', "undefined}", 1), "line 2: a quotation mark"),
        (f"{CSV}\nTotal,5", "line 10: it has no region_shape_attributes"),
        (CSV.replace("b.JPG", "é.JPG").encode("cp1252"), "not in UTF-8"),
        (CSV.replace("b.JPG", "x/a.png"), "a.jpg and x/a.png, whose masks would both be a.png"),
        (CSV.replace("b.JPG,12345", "a.jpg,777"), "two images"),
        (CSV.replace("b.JPG", "x/.."), "no name for an image"),
        (CSV.replace("b.JPG", "n" * 300), "no name for an image"),
        (COLUMNS, "lists no image"),
        ("name,shape\n1,2", "neither JSON nor a CSV"),
        (json_of(IMAGES)[:-9], "not valid JSON"),
        (json_of(IMAGES).replace('"r": 6', '"r": "six"'), "region 0 of b.JPG"),
        ('{"images": [], "annotations": []}', "COCO"),
        ('{"a": {"filename": "a.jpg"}}', "regions of a.jpg should be a list"),
        ('{"a":' * 100_000, "recursion limit"),
    ],
    ids=range(22),
)
def test_a_fault_is_named_and_nothing_is_written(tmp_path, content, message):
    with pytest.raises(RcCarError, match=message):
        masks_of(tmp_path, content, *SIZE)
    assert not (tmp_path / "masks").exists()


@pytest.mark.parametrize(
    "content",
    [
        "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates",
        '# Notes:;;\r\n"# CSV_HEADER = metadata_id";file_list;flags\r\n'.encode("utf-16"),
        json.dumps({key: {} for key in ("project", "config", "file", "metadata", "view")}),
        json.dumps({"attribute": {}, "file": {}, "metadata": {"1_a": {"vid": "1", "xy": [2]}}}),
    ],
    ids=range(4),
)
def test_a_file_of_via_3_is_named_with_a_way_out(tmp_path, content):
    with pytest.raises(RcCarError, match=r"from VIA 3.* in VIA 2"):
        masks_of(tmp_path, content, *SIZE)


@pytest.mark.skipif(not TROUBLES.is_dir(), reason="needs the troubles")
def test_the_troubles_csv_is_named_as_via_3():
    with pytest.raises(RcCarError, match="from VIA 3"):
        via.read_export(TROUBLES / "via-3-csv" / "in" / "labels.csv")


@given(st.sampled_from([CSV, json_of(IMAGES)]), st.data())
def test_a_cut_or_corrupt_export_is_read_or_refused(tmp_path, text, data):
    first, last = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    junk = data.draw(st.text('",{}[]:\n\r\x00;1e', max_size=3))
    (file := tmp_path / "export").write_text(text[:first] + junk + text[last:])
    try:
        assert sum(len(image.areas) for image in via.read_export(file)) <= 5
    except RcCarError as error:
        assert str(file) in str(error)


def test_missing_rows_and_regions_past_the_size_are_reported(tmp_path):
    lines = CSV.split("\n")
    notes = masks_of(tmp_path, "\n".join(lines[:2] + lines[3:]), "--size", "20X30")[0]["notes"]
    assert "a.jpg has rows for 2 of its 3 regions" in notes[0]
    assert "b.JPG is taken to be 20x30" in notes[1]


@pytest.mark.parametrize(
    "name", ["../../a.jpg", "/tmp/a.jpg", r"C:\frames\..\a.jpg", "http://cars.invalid/a.jpg?x=../y"]
)
def test_a_name_never_leads_out_of_the_folder(tmp_path, name):
    masks_of(tmp_path, json_of({name: [rect(0, 0, 1, 1)]}), *SIZE, out="deep/er/masks")
    files = [file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file()]
    assert sorted(map(str, files)) == ["deep/er/masks/a.png", "export"]


def test_a_mask_has_the_shape_that_a_browser_shows_and_size_only_stands_in(tmp_path):
    Image.new("RGB", (7, 90)).save(tmp_path / "tall.png")
    (turned := Image.Exif())[274] = 6
    Image.new("RGB", (50, 20)).save(tmp_path / "turned.jpg", exif=turned)
    export = json_of({name: [rect(0, 0, 5, 5)] for name in ("tall.png", "turned.jpg", "gone.png")})
    with pytest.raises(RcCarError, match=r"gone\.png is not in .*--size"):
        masks_of(tmp_path, export)
    shapes = {stem: mask.shape for stem, mask in masks_of(tmp_path, export, *SIZE)[1].items()}
    assert shapes == {"tall": (90, 7), "turned": (50, 20), "gone": (30, 40)}


def test_a_frame_is_never_overwritten_by_its_mask(tmp_path):
    Image.new("L", (9, 9), 90).save(frame := tmp_path / "a.png")
    with pytest.raises(RcCarError, match="is no mask"):
        masks_of(tmp_path, json_of({"a.png": [rect(0, 0, 5, 5)]}), out=".")
    assert Image.open(frame).getextrema() == (90, 90)


def test_an_erased_outline_no_longer_has_a_mask_and_loses_nothing(tmp_path):
    masks_of(tmp_path, CSV, *SIZE)
    result, masks = masks_of(tmp_path, json_of({"a.jpg": []}), *SIZE)
    assert (list(masks), (tmp_path / "masks" / "a.png.old").exists()) == (["b"], True)
    assert "doesn't name, such as b.png" in result["notes"][1]


def test_limits_are_refused(tmp_path, monkeypatch):
    for size in ("0x5", "9000x9000", "wide"):
        with pytest.raises(RcCarError, match="--size"):
            masks_of(tmp_path, CSV, "--size", size)
    monkeypatch.setattr(via, "MAX_EXPORT_BYTES", 100)
    with pytest.raises(RcCarError, match="over the limit"):
        masks_of(tmp_path, json.dumps(IMAGES), *SIZE)


@given(st.integers(0, 10**6), st.sampled_from([3, 4, 9, 600]))
def test_a_polygon_covers_what_matplotlib_says_it_does(seed, count):
    rng = np.random.default_rng(seed)
    angles = (np.arange(count) + rng.uniform(0, 0.5, count)) * math.tau / count
    radii = rng.uniform(1, 35, count)
    corners = rng.uniform(-5, 45, 2) + (radii * [np.cos(angles), np.sin(angles)]).T
    centres = np.stack(np.meshgrid(np.arange(40), np.arange(30)), -1).reshape(-1, 2) + 0.5
    expected = Outline(corners).contains_points(centres).reshape(30, 40)
    for way_round in (corners, corners[::-1]):
        np.testing.assert_array_equal(drawn(Polygon(**polygon(*way_round.tolist()))), expected)


def test_an_outline_that_laps_itself_leaves_no_hole():
    square = (5, 5), (15, 5), (15, 15), (5, 15)
    assert drawn(Polygon(**polygon(*square, *square))).sum() == 100


@given(st.floats(-4, 4), st.floats(1, 30), st.floats(1, 9))
def test_an_ellipse_turns_clockwise_on_the_screen(theta, rx, ry):
    around = np.linspace(0, math.tau, 2000)
    rim = (rx * np.cos(around) + 1j * ry * np.sin(around)) * np.exp(1j * theta) + 20.13 + 15.07j
    outline = drawn(Polygon(**polygon(*zip(rim.real, rim.imag, strict=True))))
    ellipse = drawn(Ellipse(name="ellipse", cx=20.13, cy=15.07, rx=rx, ry=ry, theta=theta))
    assert ellipse.any()
    assert (ellipse != outline).sum() <= 1
