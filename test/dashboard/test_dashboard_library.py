"""What the dashboard's server says of a run's rollouts, and how it marks their crashes."""

from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from commands import printed
from rc_car_rl import Dataset
from rc_car_rl.dashboard.bag_frames import FrameCache
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.conversion import Conversion, Line
from rc_car_rl.run.directory import RunDir
from stage import ingest_tub, served


@pytest.fixture
def empty(tmp_path):
    return RunDir(tmp_path / "ingested")


def rows_of(client, query=""):
    return client(f"rollouts?imports=forwards&{query}")["rollouts"]


def names_of(client, query=""):
    return [row["name"] for row in rows_of(client, query)]


def shade_of(client, name, number):
    """Return the index of the tub's record that a frame shows."""
    jpeg = np.frombuffer(client(f"rollouts/{name}/frames/{number}"), np.uint8)
    return round(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE).mean())


def test_each_episode_of_a_marked_bag_shows_its_own_frames_and_numbers(empty, tmp_path):
    with served(ingest_tub(empty, tmp_path / "tub", 40, 3)) as client:
        whole, other = rows_of(client)
        numbers = client(f"rollouts/{whole['name']}/steps")
        first = client(f"rollouts/{whole['name']}/mark", {"steps": 10})
        second = client(f"rollouts/{first['followed_by']}/mark", {"steps": 7})
        third = client(f"rollouts/{second['followed_by']}")
        assert [(row["steps"], row["end"]) for row in (first, second)] == [
            (10, "collision"),
            (7, "collision"),
        ]
        assert rows_of(client) == [first, second, third, other]
        assert (third["followed_by"], other["followed_by"]) == (other["name"], None)
        rows = first, second, third
        assert first["steps_until_clear"] == second["first_step"] - 10 > 0
        assert sum(row["steps"] + row["steps_until_clear"] for row in rows) == 40
        for row in rows:
            name, start, steps = row["name"], row["first_step"], row["steps"]
            *acted, last = client(f"rollouts/{name}/steps")
            assert (acted, "steer_rad" in last) == (numbers[start : start + steps], False)
            frames = [5 * start, 5 * (start + steps)]
            assert [acted[0]["source_frame"], last["source_frame"]] == frames
            assert [shade_of(client, name, n) for n in (0, steps)] == frames
            assert row["source"]["frames"] == frames
            assert {client.ask(f"/api/rollouts/{name}/frames/{n}")[0] for n in (-1, steps + 1)} == {
                404
            }
        for row in (second, first):
            client(f"rollouts/{row['name']}/unmark", {})
        assert rows_of(client) == [whole, other]


def test_the_frame_that_is_marked_is_the_last_that_the_trainer_sees(empty, tmp_path):
    with served(ingest_tub(empty, tmp_path / "tub", 40)) as client:
        name, shown = names_of(client)[0], {}
        for steps in (10, 7):
            shown[steps] = shade_of(client, name, steps)
            name = client(f"rollouts/{name}/mark", {"steps": steps})["followed_by"]
    crashed = [episode for episode in Dataset(empty.path).episodes() if episode.end == "collision"]
    assert {len(episode): round(episode.images[-1].mean()) for episode in crashed} == shown


def test_a_converted_rollout_shows_the_steering_that_is_trained_on(run):
    (catalog := Catalog(run, run.load_config(None, []), "reader")).refresh()
    entry = catalog.entries[0]
    corrected = replace(entry, conversion=Conversion(steer=Line(-1, 0.1)))
    with closing(FrameCache()) as frames:
        was, now = ([s["steer_rad"] for s in frames.steps(e)[:-1]] for e in (entry, corrected))
    assert any(was)
    assert now == pytest.approx([0.1 - radians for radians in was], abs=1e-3)


def test_an_edit_of_a_rollout_that_has_changed_since_it_was_seen_is_refused(empty, tmp_path):
    with served(ingest_tub(empty, tmp_path / "tub", 40)) as client:
        path = f"rollouts/{names_of(client)[0]}"
        seen = client(f"{path}/mark", {"steps": 30})
        now = client(f"{path}/mark?seen={seen['revision']}", {"steps": 20})
        edits = empty.edits.read_text()
        for action, body in [("", {"labelled": True}), ("/mark", {"steps": 5}), ("/unmark", {})]:
            status, said = client.ask(f"/api/{path}{action}?seen={seen['revision']}", body)
            assert (status, "edited elsewhere" in said["detail"]) == (409, True)
        for steps in (0, 21):
            status, said = client.ask(f"/api/{path}/mark", {"steps": steps})
            assert (status, "1 to 20" in said["detail"]) == (409, True)
        assert (empty.edits.read_text(), client(path)) == (edits, now)


def test_unlabelled_rollouts_count_in_no_pool_until_they_are_vouched_for(empty, tmp_path):
    with served(ingest_tub(empty, tmp_path / "tub", 8, 3)) as client:
        first, second = names_of(client)
        client(f"rollouts/{first}/mark", {"steps": 8})
        overview = client("run")
        assert overview["holdings"] == {
            "unknown": {"episodes": 2, "steps": 11, "collisions": 1, "simulated": 0}
        }
        assert (overview["driving"], overview["drives"]["imported"]) == ([], 2)
        assert names_of(client, "show=trained") == []

        side = client(f"rollouts/{first}", {"labelled": True})["side"]
        steps = {key: held["steps"] for key, held in client("run")["holdings"].items()}
        assert steps == {side: 8, "unknown": 3}
        assert [names_of(client, f"show={s}") for s in ("trained", "unknown")] == [
            [first],
            [second],
        ]


@pytest.mark.slow
def test_the_curve_is_of_the_runs_own_drives_whose_crashes_are_known(run, empty, tmp_path):
    printed("ingest", run.path, "--out", empty.path)
    with served(empty) as client:
        overview = client("run")
        assert (overview["driving"], overview["drives"]["own"]) == ([], 0)
        assert sum(held["steps"] for held in overview["holdings"].values()) == 120
    with served(run) as client:
        before = client("run")
        ingest_tub(run, tmp_path / "tub", 8)
        after = client("run")
        assert after["driving"] == before["driving"]
        assert after["drives"] == before["drives"] | {"imported": 1}
        assert after["drives"]["simulated_in_curve"] == after["drives"]["own"] > 0
        doubted = client(f"rollouts/{after['last']['name']}", {"labelled": False})
        minutes = client("run")["driving"][-1]["minutes"]
        assert minutes == pytest.approx((120 - doubted["steps"]) / 240)


def test_recordings_are_listed_as_driven_and_found_by_name_source_or_reason(empty, tmp_path):
    for name, lengths in {"Tub_10": (2, 3), "Tub_9": (4, 5, 6)}.items():
        ingest_tub(empty, tmp_path / name, *lengths)
    with served(empty) as client:

        def steps_of(query):
            return [row["steps"] for row in rows_of(client, query)]

        names = names_of(client)
        assert steps_of("") == [4, 5, 6, 2, 3]
        assert [row["name"] for row in client("rollouts")["rollouts"]] == names[::-1]
        assert steps_of("search=tub_10") == [2, 3]
        assert steps_of("search=GAP+tub_9") == [4, 5]
        assert steps_of(f"search={names[2][5:20]}") == [6]
        assert steps_of("search=.*") == []


def test_a_rollout_that_has_left_the_filter_keeps_its_place_and_neighbours(empty, tmp_path):
    with served(ingest_tub(empty, tmp_path / "tub", 2, 3, 4, 5, 6)) as client:
        a, b, c, d, e = names_of(client)
        printed("episodes", empty.path, c, "--vouch")
        page = client(f"rollouts?imports=forwards&show=unknown&limit=1&start={c}&around={c}")
        assert (page["total"], page["offset"], page["rollouts"][0]["name"]) == (4, 2, d)
        sides = "previous", "next", "previous_page", "next_page"
        assert [page[side]["name"] for side in sides] == [b, d, b, e]
        assert names_of(client, "start=gone&offset=3") == [d, e]
        assert client(f"rollouts?imports=forwards&around={a}")["previous"] is None
