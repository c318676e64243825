import json
import math

import numpy as np
import pytest
from PIL import Image

from folders import REAL_DATA
from rc_car_rl import RcCarError
from rc_car_rl.sim.maps import load_map


def write_map(folder, pixels, name="map.png", **keys):
    if pixels is not None:
        Image.fromarray(np.asarray(pixels)).save(folder / name)
    keys = {
        "image": name,
        "resolution": 0.05,
        "origin": [0, 0, 0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
        **keys,
    }
    (folder / "map.yaml").write_text(
        "".join(f"{k}: {v}\n" for k, v in keys.items() if v is not None)
    )
    return folder / "map.yaml"


def free(path):
    return (load_map(path).heights_cm[1:-1, 1:-1] == 0).tolist()


def starts(world, count=200):
    rng = np.random.default_rng(0)
    return np.array([world.to_map(*world.start_pose(rng))[:2] for _ in range(count)])


@pytest.mark.parametrize(
    ("pixels", "keys", "expected"),
    [
        (np.uint8([[255, 206, 205, 0]]), {}, [[True, True, False, False]]),
        (np.uint8([[255, 50, 49, 0]]), {"negate": 1}, [[False, False, True, True]]),
        (np.uint8([[255, 0]]), {"negate": "true"}, [[False, True]]),
        (np.uint8([[255], [0]]), {}, [[False], [True]]),
        (np.uint8([[[255, 110, 255], [255, 255, 90]]]), {}, [[True, False]]),
        (np.uint8([[[254, 254, 254, 255], [255, 255, 255, 254]]]), {}, [[True, False]]),
        (
            np.uint8([[[255, 255, 255, 255], [255, 255, 255, 254]]]),
            {"mode": "Scale"},
            [[True, False]],
        ),
        (np.uint8([[0, 1, 255]]), {"mode": "raw", "negate": 1}, [[True, False, False]]),
        (np.uint16([[65535, 255]]), {}, [[True, False]]),
    ],
    ids=["thresholds", "negate", "true", "rows", "mean", "alpha", "scale", "raw", "16-bit"],
)
def test_cells_are_free_by_map_servers_rules(tmp_path, pixels, keys, expected):
    assert free(write_map(tmp_path, pixels, **keys)) == expected


def test_transparency_is_unknown_in_every_kind_of_image(tmp_path):
    palette = Image.fromarray(np.uint8([[0, 1]]), "P")
    palette.putpalette([255] * 6)
    images = {
        "palette.png": (palette, 1),
        "grey.png": (Image.fromarray(np.uint8([[254, 255]])), 255),
        "deep.png": (Image.fromarray(np.uint16([[65534, 65535]])), 65535),
    }
    for name, (image, transparent) in images.items():
        image.save(tmp_path / name, transparency=transparent)
        assert free(write_map(tmp_path, None, name)) == [[True, False]], name
    assert free(write_map(tmp_path, np.uint8([[[0, 255], [0, 0]]]), mode="raw")) == [[True, False]]


GREYS = np.uint8([[254, 216, 205, 195, 0]])
OPAQUE = np.full_like(GREYS, 255)


@pytest.mark.parametrize("mode", ["trinary", "scale"])
@pytest.mark.parametrize("free_thresh", [0.196, 0.2, 0.25])
@pytest.mark.parametrize(
    ("pixels", "negate"),
    [
        (GREYS, 0),
        (255 - GREYS, 1),
        (GREYS * np.uint16(257), 0),
        (np.dstack([GREYS, OPAQUE]), 0),
        (np.dstack([GREYS] * 3 + [OPAQUE]), 0),
        (np.dstack([255 - GREYS] * 3 + [OPAQUE]), 1),
    ],
    ids=["grey", "negated", "16-bit", "grey and alpha", "RGBA", "negated RGBA"],
)
def test_unknown_grey_is_a_wall_and_other_greys_follow_the_threshold(
    tmp_path, pixels, negate, free_thresh, mode
):
    path = write_map(tmp_path, pixels, negate=negate, free_thresh=free_thresh, mode=mode)
    assert free(path) == [[True, True, False, free_thresh == 0.25, False]]


def test_a_scale_maps_low_chances_are_free(tmp_path):
    path = write_map(tmp_path, np.uint8([[207, 204, 128]]), mode="scale", free_thresh=0.25)
    assert free(path) == [[True, True, False]]


@pytest.mark.parametrize(("quality", "free_thresh"), [(95, 0.25), (50, 0.25), (50, 0.196)])
def test_unknown_grey_is_still_a_wall_after_jpeg(tmp_path, quality, free_thresh):
    pixels = np.full((120, 120), 205, np.uint8)
    pixels[35:85, 35:85] = 0
    pixels[37:83, 37:83] = 254
    Image.fromarray(pixels).save(tmp_path / "m.jpg", quality=quality)
    cells = np.array(free(write_map(tmp_path, None, "m.jpg", free_thresh=free_thresh)))
    assert cells[37:83, 37:83].mean() > 0.99
    cells[32:88, 32:88] = False  # the blocks that hold a wall have specks
    assert not cells.any()


@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs the troubles")
def test_a_map_that_nav2_saved_with_a_threshold_of_a_quarter_has_only_its_free_cells():
    world = load_map(REAL_DATA / "troubles/map-free-thresh-025/in/map.yaml")
    assert (world.heights_cm == 0).sum() == 8455


def test_a_pgm_is_scaled_by_its_own_maximum(tmp_path):
    (tmp_path / "m.pgm").write_bytes(b"P5\n# saved\n2 1\n100\n\x64\x10")
    assert free(write_map(tmp_path, None, "m.pgm")) == [[True, False]]


def test_poses_are_in_the_maps_frame_when_its_origin_is_turned(tmp_path):
    pixels = np.zeros((100, 200), np.uint8)
    pixels[60:, 100:] = 255  # 5 to 10 m along the image, 0 to 2 m up it
    world = load_map(write_map(tmp_path, pixels, origin=[10, 20, math.pi / 2]))
    points = starts(world)
    assert ((points > (8.2, 25.2)) & (points < (9.8, 29.8))).all()
    columns, rows = world.to_cells(points).astype(int).T
    assert not world.heights_cm[rows, columns].any()


def test_starts_are_in_the_corridor_when_the_outdoors_and_the_courtyard_are_free_too(tmp_path):
    pixels = np.full((800, 800), 255, np.uint8)
    for low, high in ((200, 600), (240, 560)):
        pixels[low:high, [low, high]] = pixels[[low, high], low : high + 1] = 0
    pixels[200, 380:420] = 255  # a door to the outdoors
    from_centre = np.abs(starts(load_map(write_map(tmp_path, pixels))) - 20).max(axis=1)
    assert ((from_centre > 8) & (from_centre < 10.1)).all()


def test_an_open_field_has_starts_and_a_solid_map_says_why_not(tmp_path):
    assert len(starts(load_map(write_map(tmp_path, np.full((99, 99), 255, np.uint8))), 5)) == 5
    with pytest.raises(RcCarError, match="no place for the car"):
        starts(load_map(write_map(tmp_path, np.zeros((99, 99), np.uint8))))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resolution": None}, "resolution is missing"),
        ({"resolution": "0,05"}, "resolution.*0,05"),
        ({"origin": [1, 2]}, "origin"),
        ({"mode": "fancy"}, "mode"),
        ({"mode\xa0": "raw"}, "line 7 has the no-break space"),
        ({"image": "absent.png"}, "absent.png"),
        ({"image": "map.yaml"}, "can't read the map's image"),
    ],
)
def test_a_bad_map_names_its_fault(tmp_path, keys, message):
    with pytest.raises(RcCarError, match=message):
        load_map(write_map(tmp_path, np.uint8([[255]]), **keys))


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "m.pgm").write_bytes(b"P5\n9000 9000\n255\n")
    with pytest.raises(RcCarError, match="limit"):
        load_map(write_map(tmp_path, None, "m.pgm"))


@pytest.mark.slow
@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs other projects' maps")
@pytest.mark.parametrize("name", ["berlin", "levine", "stata_basement_yaw", "nav2_negate"])
def test_real_maps_match_an_independent_reader_and_start_on_the_track(name):
    items = json.loads((REAL_DATA / "manifest.json").read_text())["items"]
    facts = next(item["facts"] for item in items if item["path"] == f"maps/{name}")
    (path,) = (REAL_DATA / "maps" / name).glob("*.yaml")
    world = load_map(path)
    assert (world.heights_cm == 0).sum() == facts["free"]
    columns, rows = (world.to_cells(starts(world)) - 1).astype(int).T
    shades = np.asarray(Image.open(path.with_name(facts["yaml"]["image"])).convert("L"))
    # Levine's outdoors is a grey that counts as free; its corridor is white.
    assert (np.abs(shades[::-1][rows, columns] - (0.0 if "negate" in name else 255.0)) < 5).all()
