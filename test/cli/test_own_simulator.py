"""The commands on a user's simulator: the manual's example, and some that are harder to please."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rich.console import Console

from commands import HEADLONG_FLAGS, printed, rc_car_rl, result_of
from folders import ROOT
from manual import blocks_in, examples_in
from plugged import install, put_on_the_path
from rc_car_rl import Dataset, RcCarError, collect, load_config, read_episode
from rc_car_rl.cli.live_map import LiveMap
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.backends import floor_map_of, open_simulator

PILLARS, BOX = (("--set", f"sim.backend={name}") for name in ("pillars", "box"))


@pytest.fixture(scope="module")
def pillars_site(tmp_path_factory):
    """The manual's example, as pip installs it."""
    source, site = tmp_path_factory.mktemp("pillars"), tmp_path_factory.mktemp("site")
    (source / "pillars.py").write_text(examples_in("simulators.md")[0])
    (source / "pyproject.toml").write_text(*blocks_in(ROOT / "docs" / "simulators.md", "toml"))
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, source], check=True)
    return site


@pytest.fixture
def pillars(pillars_site, monkeypatch):
    put_on_the_path(monkeypatch, pillars_site)


@pytest.fixture
def boxes(monkeypatch, tmp_path):
    kinds = {"box": "plugged:Box", "gusty": "plugged:Gusty", "failing": "plugged:Failing"}
    return install(monkeypatch, tmp_path / "site", **kinds)


def episodes_in(run):
    return [read_episode(bag) for bag in bags_in(RunDir(run).bags)]


@pytest.mark.slow
def test_the_manuals_example_is_learned_scored_and_reported(pillars, tmp_path, monkeypatch):
    monkeypatch.setattr("rc_car_rl.report.video._FRAMES", 20)
    monkeypatch.setattr("rc_car_rl.toolkit.evaluate.SCORED_S", 5)
    run = RunDir(tmp_path / "run")
    result = result_of("learn", "--out", run.path, "--minutes", 0.5, *PILLARS, *HEADLONG_FLAGS)
    assert (result["steps"], result["faults"]) == (120, 0)
    assert result["crashes"] >= 2
    assert "give the report your map with --map" in Path(result["report"]).read_text()
    video = cv2.VideoCapture(result["video"])
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 20
    view, above = np.split(video.read()[1].astype(int), [302])
    assert (view[..., 2] - view[..., 0] > 40).mean() > 0.1  # its orange pillars
    assert (above > 200).mean() > 0.95  # and no walls
    assert result_of("train", run.path, "--updates", 2)["updates"] > 2
    plot = tmp_path / "paths.png"
    scored = result_of("eval", "random", run.path, "--plot", plot)  # on the run's simulator
    assert scored["metres_per_crash"] == result["random_metres_per_crash"]
    assert (cv2.imread(str(plot)) == (0x28, 0x27, 0xD6)).all(axis=2).sum() > 200  # red crosses
    assert "120" in printed("inspect", run.path)


@pytest.mark.slow
def test_the_manuals_example_drives_alike_in_workers_and_with_many_cars(pillars, tmp_path):
    for name, flags in {"one": (), "two": ("--workers", 2)}.items():
        result_of("collect", "random", "--steps", 60, "--out", tmp_path / name, *PILLARS, *flags)
    assert episodes_in(tmp_path / "one") == episodes_in(tmp_path / "two")
    assert sum(map(len, episodes_in(tmp_path / "one"))) == 60
    alone = result_of("rollout", "random", "--steps", 5, *PILLARS)["episodes"][0]
    many = result_of("rollout-many", "random", "--steps", 5, "--cars", 2, *PILLARS)
    scores = [
        result_of("eval", "random", "--episodes", 4, *PILLARS, *flags)["metres_per_crash"]
        for flags in ((), ("--cars", 2), ("--workers", 2))
    ]
    assert scores == pytest.approx([scores[0]] * 3)
    assert (alone["steps"], many["scores"][0][0]) == (5, pytest.approx(alone["reward"]))


@pytest.mark.slow
def test_the_manuals_lidar_sees_the_nearest_pillar(pillars, monkeypatch):
    names = {}
    exec("\n".join(examples_in("simulators.md")), names)
    monkeypatch.setattr("pillars.Pillars", names["Pillars"])
    simulator = open_simulator(load_config(None, [PILLARS[1]]))
    room_m = names["Pillars"](0).room_m(*simulator.pose[:2])
    assert simulator.scan().min() == pytest.approx(room_m + names["CAR_M"], abs=0.01)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("collect expert --steps 5 --out made", "expert needs a simulator with true futures.* box"),
        ("imitate --dagger expert --out made/s.safetensors", "expert needs .* true futures"),
        ("rollout random --start 0,0,0 --video made.mp4", "needs a simulator with saved states"),
        ("learn --map hall.yaml --out made", "box has its own world, so it can't drive the map"),
        ("collect random --steps 5 --map hall.yaml --out made", "box has its own world"),
        ("eval random --map hall.yaml", "box has its own world"),
        ("eval random expert --episodes 100000", "expert needs a simulator with true futures"),
        ("learn --seeds 0,1 --out made --set sim.backend=bx", "no installed package has"),
    ],
)
def test_a_command_that_needs_more_says_so_and_leaves_nothing(
    boxes, tmp_path, monkeypatch, command, words
):
    monkeypatch.chdir(tmp_path)
    name, *arguments = command.split()
    with pytest.raises(RcCarError, match=words):
        printed(name, *BOX, *arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


def test_playback_needs_saved_states_and_leaves_no_run(boxes, tmp_path):
    printed("collect", "random", "--steps", 2, "--out", tmp_path / "run", *BOX)
    with pytest.raises(RcCarError, match=r"playback from a state needs .* which box lacks"):
        printed("playback", *bags_in(tmp_path / "run" / "bags"), "--out", tmp_path / "again")
    assert not (tmp_path / "again").exists()


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_simulator_that_does_not_repeat_is_never_driven_blind(boxes, tmp_path, caplog, workers):
    def by_heading(seen):
        return seen["heading"] / 10

    config = load_config(None, ["sim.backend=gusty"])
    assert collect(by_heading, tmp_path / "run", 40, config, workers=workers).steps == 40
    for episode in episodes_in(tmp_path / "run"):
        assert episode.asked[:, 0] == pytest.approx(episode.states[:-1, 1] / 10)
    assert ("goes on in one process" in caplog.text) == (workers > 1)


def test_a_failure_in_mid_run_loses_no_step_and_the_same_command_carries_on(
    boxes, tmp_path, monkeypatch
):
    run = RunDir(tmp_path / "run")
    command = "collect", "random", "--steps", 80, "--out", run.path, "--set", "sim.backend=failing"
    monkeypatch.setenv("FAIL_AFTER_S", "12")
    with pytest.raises(RcCarError, match="the simulator failing: pose must be three finite"):
        printed(*command)
    finished = [read_episode(run.bags / summary.id) for summary in run.driven()]
    assert len(finished) >= 2
    monkeypatch.setenv("FAIL_AFTER_S", "inf")
    assert result_of(*command)["steps"] == sum(map(len, Dataset(run.path).episodes())) == 80
    assert episodes_in(run.path)[: len(finished)] == finished


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["eval random --workers 2", "rollout-many random --cars 2 --isolated"]
)
def test_a_failure_in_a_worker_is_one_line(boxes, monkeypatch, command):
    monkeypatch.setenv("FAIL_AFTER_S", "3")
    result = rc_car_rl(*command.split(), "--set", "sim.backend=failing")
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: the simulator failing: pose must be three finite numbers")
    assert result.returncode == 1


@pytest.mark.slow
def test_a_report_needs_no_simulator_and_takes_its_walls_from_a_map(boxes, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("rc_car_rl.report.gallery.Gallery.add", lambda *a, **_: drawn.append(a))
    run = tmp_path / "run"
    printed("collect", "random", "--steps", 30, "--out", run, *BOX)
    shutil.rmtree(boxes)
    cv2.imwrite(str(tmp_path / "box.png"), np.full((40, 40), 254, np.uint8))
    spec = {"image": "box.png", "resolution": 0.1, "origin": [98, -52, 0], "negate": 0}
    spec |= {"occupied_thresh": 0.65, "free_thresh": 0.2}
    (tmp_path / "box.yaml").write_text(json.dumps(spec))
    printed("report", run)
    printed("report", run, "--map", tmp_path / "box.yaml")
    bare, walled = (place for _, name, _, _, _, place, *_ in drawn if name == "map")
    assert (bare.world, walled.world.origin) == (None, (98, -52, 0))
    assert sum(driven.steps for driven in bare.rollouts) == 30


def lines_of(live_map):
    console = Console(width=200)
    with console.capture() as capture:
        console.print(live_map)
    return capture.get().splitlines()[:-1]


def test_the_live_map_without_walls_grows_to_show_where_the_car_has_been():
    live_map = LiveMap(None, 60, 10)
    assert not "".join(lines_of(live_map)).strip()
    for metres in (*np.arange(0, 30, 0.25), 29.5, 29.25):
        live_map.move((100 + metres, -50.0, 0.0))
    (line,) = filter(str.strip, lines := lines_of(live_map))
    assert (len(lines) <= 10, len(line) <= 60) == (True, True)
    assert (line.strip()[0], line.strip()[-2:], len(line.strip()) > 50) == (".", "→x", True)


def test_the_live_map_of_a_world_shows_the_car_between_its_walls():
    world = floor_map_of(load_config())
    live_map = LiveMap(world, 80, 24)
    empty = "\n".join(lines_of(live_map))
    x, y = max(world.start_cells, key=lambda cell: world.clearance[int(cell[1]), int(cell[0])])
    live_map.move(world.to_map(x * world.resolution_m, y * world.resolution_m, math.pi / 2))
    shown = "\n".join(lines_of(live_map))
    assert (empty.count("░") > 200, empty[shown.index("↑")]) == (True, " ")
