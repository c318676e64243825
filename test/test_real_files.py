"""Other projects' bags, tubs and maps, against counts that were made with other tools."""

import json
from pathlib import Path

import pytest

from commands import result_of
from rc_car_rl import RcCarError, load_config
from rc_car_rl.importing.drive import Reading
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.training.ingest import ingest
from rc_car_rl.training.run_dir import RunDir

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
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
    report = ingest(find_recordings([path]), RunDir(tmp_path), Reading(load_config()))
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
