"""`eval --crash-sheet`: each crash from above, with its last plans."""

import math

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from commands import printed, result_of
from drives import policy_file, quick_config
from rc_car_rl import RcCarError, evaluate
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.report import crash_sheet
from rc_car_rl.report.crash_sheet import tracks_of, write_crash_sheet
from rc_car_rl.sim.world import World

CONFIG = quick_config("model.hidden=8", "planner.candidates=8")


def westwards(steps=12, end="collision"):
    """The car drives along y = 5 to x = 4, and each of its plans bears left, ever more riskily."""
    poses = np.array([(4 + 0.3 * left, 5, math.pi) for left in range(steps, -1, -1)])
    path_m = np.array([(0.5, 0.1), (1.0, 0.4)])
    intents = [
        Intent(None, n / steps, 0.0, False, path_m=path_m, risks=np.array((0, n / steps)))
        for n in range(steps)
    ]
    return ScoredDrive(0, end, poses, intents=intents)


@pytest.fixture
def drawn(monkeypatch, tmp_path):
    """Return a function that gives a sheet's figure, without the time of rendering it."""

    def draw(drives_by_name, world=None):
        def keep(figure, file, **_):
            figures.append(figure)
            file.touch()

        figures = []
        monkeypatch.setattr(Figure, "savefig", keep)
        found = {name: Evaluation.of(drives, CONFIG) for name, drives in drives_by_name.items()}
        write_crash_sheet(tmp_path / "sheet.png", found, world)
        return figures[0]

    return draw


def test_each_of_the_last_eight_plans_starts_where_it_was_made():
    tracks = tracks_of(westwards())
    assert [track.number for track in tracks] == [8, 7, 6, 5, 4, 3, 2, 1]
    assert tracks[-1].points == pytest.approx(np.array([(4.3, 5), (3.8, 4.9), (3.3, 4.6)]))
    assert [track.risks[-1] for track in tracks] == pytest.approx(np.arange(4, 12) / 12)
    assert [track.number for track in tracks_of(westwards(2))] == [2, 1]


def test_a_plan_over_a_map_starts_at_the_rear_axle_and_the_sheet_says_what_the_car_did(drawn):
    drive = westwards(2)
    drive.intents[-1] = drive.intents[-1]._replace(pace=Pace.CHECKING, room_m=0.1)
    assert [track.points[0, 0] for track in tracks_of(drive, 0.2)] == pytest.approx((4.6, 4.5))
    _, panel, bars = drawn({"mine": [drive]}).axes
    assert "2 steps, checking" in panel.get_title("left")
    assert [label.get_text() for label in bars.get_xticklabels()] == ["2", "1 check"]


def test_a_panel_has_the_cars_left_on_the_left_and_the_plans_in_the_colours_of_their_risks(drawn):
    heights = np.zeros((100, 100), np.uint8)
    heights[:45] = 50  # all that is south of y = 4.5
    _, panel, bars = drawn({"mine": [westwards()]}, World(heights, 0.1)).axes
    (walls,) = panel.images
    left, right, _, _ = walls.get_extent()
    is_wall = np.asarray(walls.get_array()) < 0.9
    across = np.linspace(left, right, len(is_wall))
    assert is_wall[:, across < -0.51].all()
    assert not is_wall[:, across > -0.49].any()
    newest = panel.collections[-1]
    assert newest.get_segments()[-1][-1] == pytest.approx((-0.4, 0.7))
    assert [red > blue for red, _, blue, _ in newest.get_colors()] == [False, True]
    assert np.ptp(panel.patches[0].get_xy(), axis=0) == pytest.approx((0.28, 0.5))
    assert [bar.get_height() for bar in bars.patches] == pytest.approx(np.arange(4, 12) / 12)


def test_policies_share_the_panels_and_a_heading_says_what_is_left_out(drawn, monkeypatch):
    monkeypatch.setattr(crash_sheet, "MOST_CRASHES", 4)
    safe = westwards(end="timeout")
    figure = drawn({"a": [safe, *[westwards()] * 3], "b": [safe]})
    assert [text.get_text() for text in figure.texts] == [
        "a: 3 of 4 rollouts crashed; the first 2",
        "b: 0 of 1 rollouts crashed",
    ]
    assert [axes.get_title("left")[:9] for axes in figure.axes[1::2]] == ["Rollout 2", "Rollout 3"]


@pytest.mark.slow
@pytest.mark.parametrize("cars", [1, 2])
def test_a_scored_drive_keeps_plans_that_foretell_its_next_step(tmp_path, cars):
    drive = evaluate(policy_file(tmp_path, CONFIG), CONFIG, episodes=2, cars=cars).drives[1]
    tracks = tracks_of(drive)
    assert len(tracks) == min(8, len(drive.actions))
    for track in tracks[:-1]:
        assert track.points[1] == pytest.approx(drive.path[-track.number], abs=0.05)
    assert np.hypot(*drive.outline_m.T) == pytest.approx(0.2)


@pytest.mark.slow
def test_eval_names_its_sheet_and_replaces_no_other_file(tmp_path):
    command = "eval", "random", "--episodes", 2, "--crash-sheet", (file := tmp_path / "sheet.png")
    file.write_bytes(b"the user's own")
    with pytest.raises(RcCarError, match="exists"):
        result_of(*command)
    file.unlink()
    assert result_of(*command)["crash_sheet"] == str(file)
    first = np.asarray(Image.open(file).convert("L"))
    assert all((half == 204).mean() > 0.02 for half in np.array_split(first, 2, axis=1))  # walls
    assert f"The crashes are in {file}" in printed(*command, "--seed", 1)
    assert not np.array_equal(np.asarray(Image.open(file).convert("L")), first)
    with pytest.raises(RcCarError, match="a file each"):
        result_of(*command[:-1], tmp_path / "new.png", "--plot", tmp_path / "new.png")
    with pytest.raises(RcCarError, match=r"must end in \.png"):
        result_of(*command[:-1], tmp_path / "sheet.pdf")
