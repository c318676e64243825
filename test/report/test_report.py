import base64
import json
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from browser import chromium
from commands import rc_car_rl, result_of
from drives import StandIn, planning_driver, policy_file, quick_config, record, untrained_policy
from folders import SAMPLES
from manual import examples_in
from pages import Page
from rc_car_rl import CarEnv, RcCarError, evaluate_predictions, read_episode, write_report
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.core.car import Message, to_ns
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.report import chart
from rc_car_rl.report.findings import findings_of
from rc_car_rl.report.takeover import takeover
from rc_car_rl.run.decisions import note
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.metrics import COLUMNS, CSV_NAME

HOSTILE = '<img src=x onerror=alert(1)> "$\\frac{$" & _車'
OF_A_POOL = (
    "roc precision-recall reliability classes time-to-crash spread-mean spread-error takeover"
)
FIGURES = {
    *["driving", "loss", "pace", "map", "takeover-live", "step", "latency", "stops"],
    *(f"{name}-{side}" for name in OF_A_POOL.split() for side in ("train", "holdout")),
}


def config_for(minutes, *overrides):
    return quick_config(f"minutes={minutes}", "model.hidden=8", "planner.candidates=8", *overrides)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """Random steering, then policies 1, 2 and 1 again, each up to its minute."""
    run = RunDir(tmp_path_factory.mktemp("learned") / "run")
    for minutes, version in ((0.2, 0), (0.4, 1), (0.5, 2), (0.6, 1)):
        config = config_for(minutes)
        record(
            run,
            config,
            planning_driver(untrained_policy(config, version), config) if version else None,
        )
    run.policies.mkdir()
    policy_file(run.path, config).rename(run.policy_file(1))
    for version, verdict in ((1, "promoted"), (2, "promoted"), (2, "withdrawn"), (3, "held_back")):
        note(run.decisions, version, b"", verdict, HOSTILE)
    run.metrics.mkdir()
    rows = ",".join(COLUMNS), "1,20,,,,,0.5,,,,,,,", "2,40,,,,,0.25,0.75,,,,,,", "3,60,,,,,0.1"
    (run.metrics / CSV_NAME).write_text("\n".join(rows))
    return run


@pytest.fixture
def run(learned, tmp_path):
    return RunDir(shutil.copytree(learned.path, tmp_path / "run"))


@pytest.fixture
def unpainted(monkeypatch):
    """Every figure is still laid out. Painting them is most of a small report's time."""
    monkeypatch.setattr(chart.FigureCanvasAgg, "draw", lambda canvas: canvas.get_renderer())
    monkeypatch.setattr(chart, "_DPI", 4)


def files_in(folder):
    return {f: f.read_bytes() for f in folder.rglob("*") if f.is_file() and "cache" not in f.parts}


@pytest.mark.slow
def test_the_report_is_one_page_that_needs_nothing_else_with_its_figures_and_numbers_beside_it(
    run, tmp_path
):
    run = RunDir(run.path.rename(tmp_path / HOSTILE))
    before, page = files_in(run.path), Page(run.path, "--out", tmp_path / "new" / "my.html")
    assert page.result["path"] == str(tmp_path / "new" / "my.html")
    assert files_in(run.path) == before
    assert page.figures == FIGURES
    pictures = [base64.b64decode(image["src"].split("base64,")[1]) for image in page.all("img")]
    for file in page.result["figures"]:
        assert Path(file).read_bytes() in pictures
        assert cv2.imread(file).std() > 10
    links = [a.get(key, "#") for _, a in page.tags for key in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert {link[1:] for link in links if link[0] == "#"} <= {a.get("id", "") for _, a in page.tags}
    assert not page.all("script")
    assert page.text.count(HOSTILE) >= 3

    (found,), driven = page.runs, run.driven()
    crashed = [summary for summary in driven if summary.end == "collision"]
    assert [crash["episode"] for crash in found["crashes"]] == [s.copy_name for s in crashed]
    assert len(page.all("article")) == sum(found["causes"].values()) == len(crashed) > 5
    episode, newest = read_episode(found["crashes"][-1]["bag"]), found["crashes"][-1]
    assert newest["applied_steer_rad"] == pytest.approx(episode.applied[-16:, 0], abs=1e-6)
    shown = [cv2.imdecode(np.frombuffer(p, np.uint8), 0) for p in pictures if p[:4] == b"RIFF"]
    last = cv2.cvtColor(episode.images[-1], cv2.COLOR_RGB2GRAY).astype(int)
    assert min(np.abs(frame - last).mean() for frame in shown[:6]) < 3
    rates = [span["rate"] for span in found["driving"]["spans"]]
    assert sum(rate["metres"] for rate in rates) == pytest.approx(sum(s.metres for s in driven))
    assert sum(rate["crashes"] for rate in rates) == len(crashed)
    assert found["driving"]["stints"] == [[0, 0], [0.2, 1], [0.4, 2], [0.5, 1]]
    assert [(e["verdict"], e["policies"], e["minute"]) for e in found["driving"]["events"]] == [
        ("promoted", [1], 0.2),
        ("promoted", [2], 0.4),
        ("withdrawn", [2], 0.5),
        ("held_back", [3], 0.6),
    ]
    early = [summary for summary in driven if summary.policy_versions == [0]]
    random = sum(s.metres for s in early) / sum(s.end == "collision" for s in early)
    assert found["driving"]["random"]["metres_per_crash"] == pytest.approx(random)
    assert found["losses"] == {"train": [[20, 0.5], [40, 0.25]], "holdout": [[40, 0.75]]}


@pytest.mark.slow
def test_hindsight_is_the_policys_chance_of_that_crash_under_the_actions_driven(
    run, tmp_path, undrawn
):
    file = policy_file(tmp_path, config_for(1, "model.dropout=0"))
    said = evaluate_predictions(run.path, "train", policy=file)
    crashes = [
        c
        for c in Page(run.path, "--policy", file).runs[0]["crashes"]
        if c["episode"] in said.episodes
    ]
    assert crashes
    for crash in crashes:
        samples = said.samples[said.episodes[crash["episode"]]]
        expected = [samples[-back, 0, back - 1] for back in range(min(len(samples), 12), 0, -1)]
        assert crash["risk_in_hindsight"][-12:] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_runs_are_compared_and_a_later_report_removes_only_its_own_figures(
    run, tmp_path, unpainted
):
    shutil.rmtree(run.policies)
    (empty := tmp_path / "other" / "run").mkdir(parents=True)
    page = Page(run.path, empty, "--out", tmp_path / "r.html")
    assert [found["name"] for found in page.runs] == ["run", "other/run"]
    assert {"comparison", "1-driving"} <= page.figures
    assert "2 runs compared" in page.text
    (mine := tmp_path / "r_files" / "mine.png").touch()
    page = Page(empty, "--out", tmp_path / "r.html")
    assert "no rollout to report on yet" in page.text
    assert set(mine.parent.glob("*.png")) == {mine}


@pytest.mark.parametrize("name", ["r.html", "r_files/numbers.json", "r_files/map.png"])
def test_a_file_that_no_report_wrote_is_never_replaced(tmp_path, undrawn, name):
    run = shutil.copytree(SAMPLES / "format_5", tmp_path / "run")
    (tmp_path / "r_files").mkdir()
    (tmp_path / name).write_text('{"figures": ["map.png"]}')
    before = files_in(tmp_path)
    with pytest.raises(RcCarError, match=f"{name} is not from an earlier report"):
        write_report(run, tmp_path / "r.html")
    assert files_in(tmp_path) == before


def test_an_empty_run_stays_one_with_a_report_of_any_name_in_it(tmp_path):
    assert write_report(tmp_path, tmp_path / "r.html") == write_report(
        tmp_path, tmp_path / "r.html"
    )


@pytest.mark.slow
def test_the_cards_that_show_are_drawn_though_they_are_off_the_screen(tmp_path, undrawn):
    page = write_report(shutil.copytree(SAMPLES / "format_5", tmp_path / "run")).path
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 390, "height": 100})
        tab.goto(page.as_uri())
        drawn = "part => part.checkVisibility({contentVisibilityAuto: true})"
        assert tab.locator(".card .why").evaluate(drawn)


@pytest.mark.slow
def test_an_evaluation_names_its_policy_and_keeps_its_place_among_imports_and_edits(
    run, tmp_path, undrawn
):
    def save(**facts):
        scores = {"metres_per_crash": 651, "random_metres_per_crash": 5, "progress": 0.5}
        (run.metrics / "evaluation.json").write_text(json.dumps({"version": 1} | scores | facts))

    save(policy="v000001.safetensors", minutes=0.6, crashes=0)
    result_of("ingest", SAMPLES / "format_5", "--out", run.path)
    page = Page(run.path)
    assert "651 mwith no crash when evaluated: policy 1," in page.text
    assert "evaluation is of" not in page.text
    assert page.runs[0]["driving"]["final"]["minutes"] == pytest.approx(0.2)

    save(policy="v000036.safetensors", minutes=0.4)
    result_of("episodes", run.path, (first := run.driven()[0]).copy_name, "--exclude")
    other = shutil.copy(run.policy_file(1), tmp_path / "v000036.safetensors")
    page = Page(run.path, "--policy", other)
    assert "The newest policy, v000001.safetensors, has not been evaluated" in page.text
    assert f"What {other} expects" in page.text
    assert "when evaluated" not in page.text
    minute = page.runs[0]["driving"]["final"]["minutes"]
    assert minute == pytest.approx(0.4 - first.steps / 240)


def test_another_map_changes_neither_the_walls_nor_the_baseline_of_a_simulated_run(
    tmp_path, undrawn
):
    def room(name, cells):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.full((cells, cells), 255, np.uint8))
        keys = (
            "resolution: 0.1, origin: [0, 0, 0], negate: 0, occupied_thresh: 0.6, free_thresh: 0.2"
        )
        (file := tmp_path / f"{name}.yaml").write_text(f"{{image: {name}.png, {keys}}}")
        return file

    def seen(*overrides):
        found = findings_of("", run, run.load_config(None, overrides), None, no_progress)
        return found.place.world.heights_cm.shape, found.driving.random

    run, small, large = RunDir(tmp_path / "run"), room("small", 40), room("large", 60)
    record(run, config_for(0.005, f"sim.map={small}"))
    walls, random = seen()
    assert random.source == "evaluated on the simulator"
    assert seen(f"sim.map={large}") == (walls, random)
    assert seen(f"sim.map={small.rename(tmp_path / 'moved.yaml')}") == (walls, random)


def test_the_count_of_crashes_averted_is_exact_however_many_there_are():
    found = takeover((([score] * 4, True) for score in range(1570)), 0.25)
    assert round(found.averted_at(0.9) * found.crashes) == 157


@pytest.mark.slow
def test_a_run_with_no_crash_and_no_holdout_says_so_and_shows_the_rest(tmp_path, unpainted):
    run = RunDir(tmp_path / "run")
    record(run, config := config_for(0.02, "trainer.holdout_share=0"))
    page = Page(run.path, "--policy", policy_file(tmp_path, config))
    assert page.result["path"] == str(run.path / "report.html")
    assert {"driving", "map", "reliability-train", "classes-train", "step"} <= page.figures
    assert not {"roc-train", "takeover-train", "reliability-holdout"} & page.figures
    for words in ("No crash is on record", "Holdout is empty", "with no crash in the last"):
        assert words in page.text
    assert 2 < page.runs[0]["driving"]["random"]["metres_per_crash"] < 6


@pytest.mark.slow
def test_edits_count_and_a_damaged_or_unfinished_bag_is_named_and_left_alone(tmp_path, undrawn):
    run = RunDir(tmp_path / "run")
    record(run, config_for(0.5, "sampler.gentle=false"))
    run.policies.mkdir(exist_ok=True)
    run.metrics.mkdir(exist_ok=True)
    first, second, third, fourth = run.driven()[:4]
    crashes = len(Page(run.path).runs[0]["crashes"])
    assert {summary.end for summary in (first, second, third, fourth)} == {"collision"}
    result_of("episodes", run.path, first.id, "--exclude")
    result_of("episodes", run.path, second.id, "--end", "timeout")
    mcap_of(run.bags / third.id).write_bytes(b"damaged")
    (run.bags / fourth.id / "metadata.yaml").unlink()
    (run.metrics / "evaluation.json").write_text('{"version": 3}')
    run.policy_file(1).write_bytes(b"damaged")
    bags, page = bags_in(run.bags), Page(run.path)
    assert len(page.all("article")) == crashes - 4
    assert [name for name, _ in page.runs[0]["left_out"]] == [third.id, fourth.id]
    for words in ("steps that you excluded", "is unfinished", "later release", "no model to judge"):
        assert words in page.text
    assert bags_in(run.bags) == bags


class Localised(StandIn):
    """A real car, with a pose on a topic, 30 ms of latency, and a fault in its third step."""

    readings = 0

    def drive(self, command):
        if command.speed_mps:
            self.sleep_until(self.now_ns() + to_ns(0.03))
        super().drive(command)

    def sense(self, at_ns):
        self.readings += 1
        self.trouble = "fault" if self.readings == 5 else None
        reading, (x, y, _) = super().sense(at_ns), self.body.pose
        kinds = "PoseStamped", "Pose", "Point", "Quaternion"
        stamped, pose, point, turn = (message_class(f"geometry_msgs/msg/{kind}") for kind in kinds)
        body = stamped(Header(stamp(at_ns), "map"), pose(point(x, y, 0), turn(0, 0, 0, 1)))
        reading.messages.append(Message(topics.MOCK_POSE, self.now_ns(), body))
        return reading


def test_a_cars_poses_latency_and_faults_are_read_from_its_bags(tmp_path, unpainted):
    run, config = RunDir(tmp_path), config_for(1)
    sampler = resume_sampler(run, CarEnv(car := Localised(config), config), 0, simulated=False)
    with closing(sampler.recorder):
        assert [sampler.drive().end for _ in range(2)] == ["fault", "collision"]
    result_of("ingest", SAMPLES / "format_5", "--out", run.path)
    page = Page(run.path)
    (found,) = page.runs
    assert found["totals"]["steps"] == sum(summary.steps for summary in run.driven())
    assert [crash["kind"] for crash in found["crashes"]] == ["simulated", "training"]
    assert "Odd episodes, from rates, the map, timing and stops: 2." in page.text
    assert found["crashes"][1]["position_m"] == pytest.approx(car.body.pose[:2])
    assert (found["timing"]["latency"]["median_ms"], found["timing"]["step"]["p99_ms"]) == (30, 250)
    assert {(stop["kind"], stop["reason"], stop["count"]) for stop in found["stops"]} == {
        ("fault", "fault", 1),
        ("collision", "", 1),
    }
    assert "give the report your map" in page.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "words", "figures"),
    [
        ("format_1", "What v000001.safetensors expects", {"driving", "loss"}),
        ("format_2", "makes one from its bags", {"stops"}),
        ("format_3", "another tool's recording", set()),
        ("format_4", "is a student", {"driving"}),
        ("format_5", "per crash when evaluated", {"driving", "map", "takeover-live"}),
        ("policy_format_2", "no rollout to report on", set()),
    ],
)
def test_a_run_of_each_released_format_gives_a_page(tmp_path, undrawn, sample, words, figures):
    run = shutil.copytree(SAMPLES / sample, tmp_path / sample)
    page = Page(run, *(word for f in run.glob("student.*") for word in ("--policy", f)))
    assert words in page.text
    assert figures <= page.figures
    held = result_of("episodes", run)["episodes"] if RunDir(run).has_bags else []
    crashed = [row for row in held if (row["end"], row["status"]) == ("collision", "pooled")]
    assert len(page.all("article")) == len(crashed)


@pytest.mark.slow
def test_the_manuals_example_runs(run, monkeypatch, capsys, undrawn):
    monkeypatch.chdir(run.path.parent)
    Path("runs").mkdir()
    run.path.rename("runs/first")
    exec("\n".join(examples_in("report.md")), {})
    assert 0 < float(capsys.readouterr().out.split()[0]) < 1
    assert Path("runs/first/report.html").is_file()


@pytest.mark.slow
def test_a_mistake_gets_one_message_and_overwrites_nothing(run, tmp_path):
    before = files_in(tmp_path)
    for runs, keys, message in (
        (tmp_path / "absent", {}, "is not a run"),
        (tmp_path, {}, "is not a run"),
        (run.config_file, {}, "is not a run"),
        ([run.path, run.path], {}, "--out"),
        (run.path, {"out": run.config_file}, "ends in .html"),
        (run.path, {"policy": run.config_file}, "can't use the policy"),
    ):
        with pytest.raises(RcCarError, match=message):
            write_report(runs, **keys)
    result = rc_car_rl("report", run.path, "--out", "/dev/null/r.html", without=["torch", "rclpy"])
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert files_in(tmp_path) == before
