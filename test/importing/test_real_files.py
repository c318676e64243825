"""Other projects' bags, tubs, maps and outlines, against counts that were made with other tools."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from PIL import Image

from commands import result_of
from folders import REAL_DATA
from outlines import read_masks
from rc_car_rl import RcCarError, load_config
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir

CAUSES = ("no camera topic", "no steering topic", "no messages", "only ROS messages", "--rate HZ")

pytestmark = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs other projects' files")


def each(*kinds):
    paths = [path for kind in kinds for path in sorted(REAL_DATA.glob(f"{kind}/*"))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def facts_of(path):
    items = json.loads((REAL_DATA / "manifest.json").read_text())["items"]
    return next(item["facts"] for item in items if REAL_DATA / item["path"] == path)


@each("bags")
def test_inspect_counts_a_real_bags_messages(path):
    facts = facts_of(path)
    if "topics" in facts:
        known = {name: (t["type"], t["count"]) for name, t in facts["topics"].items()}
    else:
        known = {
            name: (kind, count) for name, (kind, _, count) in facts["mcap"]["channels"].items()
        }
    topics = result_of("inspect", path)["topics"]
    assert {name: (t["type"], t["count"]) for name, t in topics.items()} == known


@each("tubs")
def test_inspect_counts_a_real_tubs_records(path):
    facts, found = facts_of(path), result_of("inspect", path)
    assert found["version"] == facts["version"]
    assert (found["records"], found["deleted"]) == (facts["records"], facts["deleted_count"])


@each("maps")
def test_inspect_counts_a_real_maps_cells(path):
    facts, found = facts_of(path), result_of("inspect", *path.glob("*.yaml"))
    assert all(found[key] == facts[key] for key in ("width", "height", "resolution"))
    assert found["free_cells"] == facts["free"]


@each("bags", "tubs")
def test_a_real_recording_gives_episodes_or_its_cause(path, tmp_path):
    report = ingest(find_recordings([path]), RunDir(tmp_path), ReadOptions(load_config()))
    if not report.added_steps:
        ((_, reason),) = report.skipped
        assert any(cause in reason for cause in CAUSES)
    if path.parent.name == "tubs":
        assert result_of("ingest", path, "--out", tmp_path, "--rate", 20)["steps"] > 100


@each("bags")
def test_a_real_bag_gives_the_start_of_a_profile_or_its_cause(path):
    try:
        result = result_of("profile", "suggest", path)
    except RcCarError as error:
        assert any(cause in str(error) for cause in ("no camera", "no messages", "only ROS's"))
    else:
        known = result_of("inspect", path)["topics"]
        for stream in result["profile"].get("sensors", {}).values():
            assert any(name.endswith(stream["topic"]) for name in known)
        assert result["missing"]  # none has both a camera and a car's commands


@each("via")
def test_a_real_export_has_its_regions_drawn_or_reported(path, tmp_path):
    for name, facts in facts_of(path).items():
        result = result_of("label", "masks", path / name, "--out", tmp_path, "--size", "1100x1100")
        regions = dict(facts["regions"])
        points = sum(kinds["point"] for kinds in result["left_out"].values())
        assert (regions.pop("point", 0), sum(regions.values())) == (points, result["regions"])
        assert result["images"] == facts["images"]


def test_real_csv_and_json_give_the_same_masks_as_matplotlib_does(tmp_path):
    folder, masks = REAL_DATA / "via" / "via1_rice_leaf_with_images", {}
    for kind in ("csv", "json"):
        result_of("label", "masks", folder / f"via_region_data.{kind}", "--out", tmp_path / kind)
        masks[kind] = read_masks(tmp_path / kind)
    np.testing.assert_equal(masks["csv"], masks["json"])
    for entry in json.loads((folder / "via_region_data.json").read_text()).values():
        width, height = Image.open(folder / entry["filename"]).size
        # Just off each centre, since on the outline itself either answer is right.
        centres = np.mgrid[:height, :width][::-1].reshape(2, -1).T + np.array((0.5 + 1e-6, 0.5))
        expected = np.zeros(len(centres), bool)
        for region in entry["regions"].values():
            corners = np.transpose([region["shape_attributes"][f"all_points_{k}"] for k in "xy"])
            near = ((centres >= corners.min(0)) & (centres <= corners.max(0))).all(1)
            expected[near] |= Outline(corners).contains_points(centres[near])
        mask = masks["csv"][Path(entry["filename"]).stem]
        np.testing.assert_array_equal(mask, 255 * expected.reshape(height, width))
