"""What `eval` saves in a run, and what the report makes of it."""

import errno
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from browser import chromium
from commands import printed, result_of
from drives import policy_file, quick_config, record
from pages import Page
from rc_car_rl import evaluate, read_episode
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.core.config.load import load_config
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.report import gallery, save_evaluation
from rc_car_rl.report.evaluations import Course, SavedEvaluation, evaluations_in
from rc_car_rl.report.marks import draw_marks
from rc_car_rl.run.decisions import digest_of
from rc_car_rl.run.directory import RunDir, bags_in

pytestmark = pytest.mark.usefixtures("undrawn")

# Untrained grid policies differ by their seeds, and with no brake they soon crash.
CONFIG = quick_config(
    "minutes=0.1",
    "model.hidden=8",
    "planner.candidates=8",
    "sampler.gentle=false",
    "model.encoder=grid",
    "planner.brake=false",
)
FEW = "--episodes", 3, "--set", "planner.candidates=8"
HALLWAY = Course(world="hallway")


def give_a_policy(run, version=1):
    run.policies.mkdir(exist_ok=True)
    return policy_file(run.path, CONFIG, version).rename(run.policy_file(version))


@pytest.fixture(scope="module", autouse=True)
def fewer_random_rollouts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(save_evaluation, "evaluate", lambda *given: evaluate(*given, episodes=2))
        yield


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory, fewer_random_rollouts):
    """A run that drove, and what `eval` printed of it."""
    run = RunDir(tmp_path_factory.mktemp("evaluated") / "first")
    record(run, CONFIG)
    give_a_policy(run)
    return run, result_of("eval", run.path, *FEW)


@pytest.fixture
def run(evaluated, tmp_path):
    return RunDir(shutil.copytree(evaluated[0].path, tmp_path / "first"))


def scored(folder, metres, crashes, **facts):
    """Make a run that has only an evaluation. Its policy's file is no model, which is quicker."""
    run = RunDir(folder)
    run.policies.mkdir(parents=True, exist_ok=True)
    run.config_file.write_text("seed: 0")
    run.policy_file(1).write_bytes(b"one")
    usual = {"course": HALLWAY, "episodes": 30, "progress": 0.9, "random_metres_per_crash": 4}
    saved = SavedEvaluation(
        policy=run.policy_file(1).name,
        policy_sha256=digest_of(b"one"),
        key=f"{len(list(run.metrics.glob('*'))):x}",
        minutes=0,
        metres_per_crash=metres / max(crashes, 1),
        crashes=crashes,
        **usual | facts,
    )
    run.metrics.mkdir(exist_ok=True)
    saved.file_in(run).write_text(saved.model_dump_json())
    return run


def compared(*runs):
    page = Page(*(run.path for run in runs), "--out", runs[0].path.parent / "compared.html")
    assert page.numbers["comparison"]["words"] in page.text
    return page.numbers["comparison"]


@pytest.mark.slow
def test_each_crash_of_an_evaluation_is_counted_and_has_a_card_and_a_mark(
    run, evaluated, monkeypatch
):
    def note_labels(axes, place, labels):
        marks.append({labels[d.entry.name]: d.trace.poses[-1, :2] for d in place.rollouts[:2]})

    marks, result = [], evaluated[1]
    monkeypatch.setattr(gallery.run_figures, "paths", note_labels)
    monkeypatch.setattr(gallery, "png_of", lambda _, draw, __: draw(Figure().gca()) or b"")
    page = Page(run.path)
    (found,) = page.runs
    (score,) = found["evaluations"]
    assert [score[key] for key in ("metres_per_crash", "low", "high", "progress")] == pytest.approx(
        [result["metres_per_crash"], *result["interval"], result["progress"]]
    )
    assert "Policy 1, when evaluated: 3 crashes in 3 rollouts" in page.text
    assert "Progress is how far the car got in a straight line" in page.text
    cards = found["evaluation_crashes"]
    assert [card["label"] for card in cards] == ["E1", "E2", "E3"]
    for card, drive in zip(cards, result["episodes"], strict=True):
        assert card["position_m"] == pytest.approx(drive["path"][-1], abs=1e-5)
        assert card["cause"] in ("unseen", "no_way_out", "gamble")
    assert [list(each) for each in marks] == [["1", "2"], ["E1", "E2"]]
    places = {card["label"]: card["position_m"] for card in cards + found["crashes"]}
    for label, place in (marks[0] | marks[1]).items():
        assert place == pytest.approx(places[label], abs=1e-5)
        assert f"Crash {label}" in page.text


def test_an_evaluation_is_kept_once_and_its_bags_enter_no_pool(run, tmp_path):
    files, steps = sorted(run.metrics.rglob("*")), result_of("inspect", run.path)["steps"]
    assert Path(result_of("eval", run.path, *FEW)["saved"]) in files
    assert sorted(run.metrics.rglob("*")) == files
    copied = result_of("ingest", run.path, "--out", tmp_path / "copy")
    assert (steps, copied["steps"], copied["skipped"]) == (24, 24, [])


@pytest.mark.slow
def test_only_the_last_evaluations_and_the_final_one_keep_their_bags(run, monkeypatch):
    def save(seed):
        config = load_config(None, [f"seed={seed}"])
        found = evaluate("random", config, episodes=1)
        return save_evaluation.save_from_simulator(run, opened(run.path), config, found)

    monkeypatch.setattr(save_evaluation, "MOST_WITH_BAGS", 2)
    (final,), _ = evaluations_in(run)
    shutil.copy(final.file_in(run), run.metrics / "evaluation.json")
    (run.metrics / ".evaluation-1.part").mkdir()  # that a kill left
    *_, again, last = map(save, (1, 2, 1, 3))
    assert set(run.metrics.glob(".*")) == {s.crashes_in(run) for s in (final, again, last)}
    assert len(evaluations_in(run)[0]) == 4


@pytest.mark.slow
def test_a_disk_with_no_room_for_the_bags_loses_no_score(run, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.rmtree(run.metrics)
    with monkeypatch.context() as patch:
        patch.setattr(save_evaluation, "_keep_bags", refuse)
        assert Path(result_of("eval", run.path, *FEW)["saved"]).is_file()
    command = f"rc-car-rl eval {run.path} --set planner.candidates=8 --episodes 3"
    assert f"For their cards, evaluate it again: {command}" in Page(run.path).text
    printed(*command.split()[1:])
    assert "Crash E3" in Page(run.path).text


@pytest.mark.slow
def test_cars_that_drive_at_once_keep_the_first_crashes_with_their_plans(run, monkeypatch):
    monkeypatch.setattr(save_evaluation, "MOST_CRASHES_KEPT", 2)
    shutil.rmtree(run.metrics)
    result = result_of("eval", run.path, *FEW, "--cars", 3, "--set", "sim.wheelspin=true")
    (saved,), _ = evaluations_in(run)
    for bag, drive in zip(bags_in(saved.crashes_in(run)), result["episodes"][:2], strict=True):
        trace = read_trace(bag)
        assert trace.poses[:, :2] == pytest.approx(np.array(drive["path"]))
        assert trace.planned[:, 0] == pytest.approx(read_episode(bag).asked[:, 0])
        assert read_episode(bag).end == "collision"
    assert "2 of them have cards" in Page(run.path).text


@pytest.mark.slow
def test_a_run_that_cannot_be_written_to_is_still_evaluated(run, evaluated, monkeypatch, caplog):
    def refuse(*arguments, **keys):
        raise OSError(errno.EROFS, "Read-only file system")

    shutil.rmtree(run.metrics)
    monkeypatch.setattr(Path, "mkdir", refuse)  # root would ignore a mode
    result = result_of("eval", run.path, *FEW)
    assert (result["metres_per_crash"], result["saved"]) == (evaluated[1]["metres_per_crash"], None)
    assert "is not saved for a report: Read-only file system" in caplog.text


def test_nothing_is_saved_beside_a_policy_that_lies_in_no_run(tmp_path):
    (tmp_path / "bags" / "my drive").mkdir(parents=True)
    assert result_of("eval", policy_file(tmp_path, CONFIG), *FEW)["saved"] is None
    assert not (tmp_path / "metrics").exists()


@pytest.mark.slow
def test_a_run_that_ingested_another_claims_none_of_its_driving(run, tmp_path):
    second = RunDir(tmp_path / "second")
    printed("ingest", run.path, "--out", second.path)
    assert compared(run, second)["cautions"] == ["“second” has no policy to evaluate."]
    give_a_policy(second, 2)
    advice = compared(run, second)
    assert advice["verdict"] == "no_shared_course"
    result = result_of(*shlex.split(advice["command"])[1:], *FEW)["policies"][1]

    page = Page(run.path, second.path, "--out", tmp_path / "compared.html")
    first, other = page.runs
    scores = page.numbers["comparison"]["scores"]
    assert scores[1]["metres_per_crash"] == pytest.approx(result["metres_per_crash"])
    assert scores[0]["metres_per_crash"] != scores[1]["metres_per_crash"]
    assert first["driving"]["random"] == other["driving"]["random"]
    assert (other["driving"]["spans"], other["driving"]["overall"]) == ([], None)
    assert other["driving"]["imported"] == first["driving"]["overall"]
    assert [other["totals"][key] for key in ("minutes", "crashes", "imported_minutes")] == [
        0,
        0,
        0.1,
    ]
    assert {card["kind"] for card in other["crashes"]} == {"imported"}
    assert {"1-driving", "2-driving", "evaluated"} & page.figures == {"1-driving", "evaluated"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "other", "best", "words"),
    [
        # Their own intervals overlap, and still the difference is plain.
        ((1000, 25), (2000, 25), 1, "“b” is better than “a”. Between crashes, “b” went 2.00"),
        ((1100, 25), (1000, 25), None, "can't be told yet. Between crashes, “a” went 1.10"),
        ((3600, 0), (3000, 10), 0, "than “b”. It had no crash, and goes over 2.69 times"),
        ((50, 0), (3000, 10), None, "can't be told yet. There were too few crashes."),
        ((3600, 0), (3600, 0), None, "can't be told yet. There were too few crashes."),
        ((0, 30), (100, 30), None, "can't be told yet."),
    ],
)
def test_a_run_is_better_only_where_luck_cannot_explain_it(tmp_path, one, other, best, words):
    found = compared(scored(tmp_path / "a", *one), scored(tmp_path / "b", *other))
    assert found["best"] == best
    assert words in found["words"]
    assert found["command"].endswith("--episodes 120") == (best is None)


def test_a_run_that_goes_round_in_circles_is_not_called_better(tmp_path):
    found = compared(scored(tmp_path / "a", 3600, 0, progress=0.1), scored(tmp_path / "b", 300, 30))
    assert found["best"] is None
    assert "round in circles" in found["words"]


@pytest.mark.slow
def test_a_run_that_dawdles_is_not_called_better(tmp_path):
    slow = scored(tmp_path / "a", 3000, 0, mean_speed_mps=1.07, goal_mps=1.2)
    other = scored(tmp_path / "b", 300, 30, mean_speed_mps=1.1, goal_mps=1.2)
    found = compared(slow, other)
    assert found["best"] is None
    assert "at 1.07 m/s it is too far under its goal of 1.2" in found["words"]
    notes = ["for the score to count" in Page(run.path).text for run in (slow, other)]
    assert notes == [True, False]


def test_a_back_end_a_world_a_camera_and_photos_each_make_a_course_that_its_flags_repeat(tmp_path):
    def course(*overrides):
        return Course.of(load_config(None, overrides))

    for folder, size in (("a: b", 1), ("copy", 1), ("other", 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "wall.jpg").write_bytes(bytes(size))
    mujoco = "sim.backend=mujoco"
    courses = [
        course(),
        course("sim.backend=mine"),
        course('sim.backend="7"'),
        course(mujoco),
        course(mujoco, "sim.world=hallway"),
        course(mujoco, "sim.world=room"),
        course(mujoco, "sim.camera=pi"),
        course(mujoco, f"sim.photos={tmp_path}/other"),
        course(mujoco, f"sim.photos={tmp_path}/a: b"),
    ]
    for facet in ("identity", "scenery", "words"):
        assert len({getattr(each, facet) for each in courses}) == len(courses)
    assert [course(*each.flags[1::2]) for each in courses] == courses
    assert course(mujoco, "sim.world=office", "sim.camera=cheap") == course(mujoco)
    assert course(mujoco, f"sim.photos={tmp_path}/copy").identity == courses[-1].identity
    assert course(mujoco).words == "mujoco's office, seed 0, with the cheap camera"


def test_a_simulator_that_does_not_repeat_keeps_its_score_and_gets_no_false_cards(run, caplog):
    config = load_config(None, ["seed=5"])
    found = evaluate("random", config, episodes=1)
    found.drives[0].poses[-1, 0] += 0.1
    saved = save_evaluation.save_from_simulator(run, opened(run.path), config, found)
    assert (saved.file_in(run).exists(), saved.crashes_in(run).exists()) == (True, False)
    assert "doesn't repeat a drive" in caplog.text


def test_only_scores_on_one_course_are_compared(tmp_path):
    a, c = scored(tmp_path / "a", 900, 30), scored(tmp_path / "c", 90, 30)
    b = scored(tmp_path / "b", 3600, 1, course=Course(world="hallway", seed=1))
    assert compared(a, b)["verdict"] == "no_shared_course"
    found = compared(a, b, c)
    assert (found["best"], found["scores"][1]) == (0, None)
    assert found["cautions"] == ["“b” was not evaluated on this course, and is not ranked."]
    scored(b.path, 300, 30)
    assert compared(a, b, c)["words"].startswith("“a” is better than “b” and “c”. Between")


def test_a_map_is_the_same_course_wherever_it_lies_and_whatever_its_name(tmp_path):
    def course(folder, cells):
        (tmp_path / folder).mkdir()
        Image.new("L", (cells, cells), 255).save(tmp_path / folder / "room.png")
        keys = "resolution: 0.1, origin: [0, 0, 0], occupied_thresh: 0.6, free_thresh: 0.2"
        (file := tmp_path / folder / "room.yaml").write_text(
            f"{{image: room.png, negate: 0, {keys}}}"
        )
        return Course.of(load_config(None, [f"sim.map={file}"])).identity

    assert course("here", 40) == course("there", 40) != course("larger", 50)


def test_the_score_of_an_older_policy_is_not_passed_off_as_the_newest_ones(tmp_path):
    a, b = scored(tmp_path / "a", 900, 30), scored(tmp_path / "b", 90, 30)
    close = scored(tmp_path / "close", 900, 30)
    a.policy_file(2).write_bytes(b"two")
    found = compared(a, b)
    assert (found["verdict"], found["best"]) == ("cannot_tell", None)
    assert found["words"].endswith("the newest policy of “a” was not evaluated here.")
    assert found["command"] == f"rc-car-rl eval {a.path} {b.path}"
    assert "--episodes" not in compared(a, close)["command"]
    text = Page(a.path).text
    assert "per crash when evaluated" not in text
    assert "Policy 1, which is not the newest, when evaluated" in text


@pytest.mark.slow
def test_a_trial_of_other_settings_neither_leads_nor_decides_which_run_is_better(tmp_path):
    slow = {"settings": ("goal.speed_mps=0.3",), "episodes": 100}
    a, b = scored(tmp_path / "a", 3000, 1, **slow), scored(tmp_path / "b", 900, 30)
    assert "The score above is with goal.speed_mps=0.3." in Page(a.path).text
    scored(a.path, 90, 30)
    assert Page(a.path).runs[0]["evaluations"][0]["metres_per_crash"] == 3
    assert (compared(a, b)["best"], compared(a, b)["cautions"]) == (1, [])
    c = scored(tmp_path / "c", 300, 30, **slow)
    assert compared(a, c)["best"] == 0


@pytest.mark.slow
def test_limits_that_are_not_the_policys_own_are_saved_with_its_score(run):
    def saved(*overrides):
        config = load_config(None, overrides)
        found = evaluate("random", config, episodes=1)
        return save_evaluation.save_from_simulator(run, opened(file), config, found).settings

    file = policy_file(run.path, quick_config("model.hidden=8", "action.max_steer_rad=0.3"))
    assert saved() == saved("action.max_steer_rad=0.3") == ()
    assert saved("action.max_steer_rad=0.1") == ("action.max_steer_rad=0.1",)


def test_the_advice_repeats_the_course_and_the_settings_of_an_evaluation(run, tmp_path):
    overrides = "seed=3", "sim.lane=true", "goal.speed_mps=0.8", "planner.cues={lane: {cost: 0}}"
    config = load_config(None, overrides)
    found = evaluate("random", config, episodes=1)
    saved = save_evaluation.save_from_simulator(run, opened(run.path), config, found)
    facts = {"course": saved.course, "settings": saved.settings}
    runs = [scored(tmp_path / name, 100, 30, **facts) for name in "ab"]
    words = shlex.split(compared(*runs)["command"])
    assert words[4:6] == ["--seed", "3"]
    assert load_config(None, ["seed=3", *words[7:-2:2]]) == config


@pytest.mark.slow
@pytest.mark.parametrize(("is_mock", "words"), [(False, "the car"), (True, "the mock")])
def test_an_evaluation_over_ros_says_what_drove_and_where_its_bags_are(
    run, tmp_path, is_mock, words
):
    shutil.rmtree(run.metrics)
    found, bags = evaluate("random", episodes=2), RunDir(tmp_path / "bags")
    save_evaluation.save_from_car(run, opened(run.path), CONFIG, found, bags, is_mock=is_mock)
    page = Page(run.path)
    assert f"They were on {words}. The run {bags.path} has their bags" in page.text
    assert page.runs[0]["driving"]["final"] is None  # the curve is of the simulator


def test_a_damaged_evaluation_is_named_and_the_others_show(run):
    (saved,), _ = evaluations_in(run)
    (run.metrics / "evaluation-1.json").write_text(json.dumps(saved.model_dump() | {"version": 3}))
    (run.metrics / "evaluation-2.json").write_text(json.dumps(saved.model_dump() | {"key": "/.."}))
    next(bags_in(saved.crashes_in(run))[0].glob("*.mcap")).write_bytes(b"damaged")
    (found,) = Page(run.path).runs
    counts = [len(found[key]) for key in ("evaluations", "notes", "evaluation_crashes", "left_out")]
    assert counts == [1, 2, 2, 1]


def test_numbers_on_a_map_never_cover_each_other_and_lead_to_their_own_crosses():
    axes = Figure(figsize=(4, 4)).gca()
    axes.set(xlim=(0, 20), ylim=(0, 20))
    places = np.random.default_rng(0).uniform(0, 2, (80, 2))
    sites = {str(number): place for number, place in enumerate(places, 1)}
    draw_marks(axes, sites)
    boxes = [text.get_window_extent() for text in axes.texts]
    assert 40 < len(boxes) <= 80
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    for text, (cross, end) in zip(axes.texts, axes.collections[0].get_segments(), strict=True):
        assert (*cross, *end) == pytest.approx((*sites[text.get_text()], *text.get_position()))


@pytest.mark.slow
def test_the_pinned_menu_opens_the_run_that_is_on_the_screen(tmp_path):
    runs = [scored(tmp_path / name, 100, 30).path for name in "ab"]
    page = Page(*runs, "--out", tmp_path / "compared.html")
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 390, "height": 200})
        tab.goto(Path(page.result["path"]).as_uri())
        for name in ("run2", "run1"):
            tab.locator(f"#{name}-predictions").evaluate("part => part.scrollIntoView()")
            links = "document.elementFromPoint(195, 20).closest('nav').querySelectorAll('a')"
            targets = tab.evaluate(f"[...{links}].map(link => link.hash)")
            assert {target.partition("-")[0] for target in targets} == {f"#{name}"}
