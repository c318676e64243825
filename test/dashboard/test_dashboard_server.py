"""The dashboard's server: who gets in, and the rollouts, which need no ROS."""

import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from browser import Client
from commands import printed, result_of
from folders import SAMPLES
from rc_car_rl import read_episode
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.dashboard import address, app
from rc_car_rl.dashboard.access import TOKEN_VARIABLE
from rc_car_rl.dashboard.learning import driving_curve, loss_curves
from rc_car_rl.dashboard.run_view import RunView
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.learning_curve import MAX_SPANS
from stage import Stage, served


@pytest.fixture
def stage():
    return Stage(armed=False)


@pytest.fixture
def client(run, stage):
    with served(run, stage) as client:
        yield client


def newest(client):
    return client("rollouts")["rollouts"][0]


def test_every_route_needs_the_token(client, stage, run):
    with app.dashboard_app(None, None) as made:
        routes = [(method, route.path) for route in made.routes for method in route.methods]
    assert len(routes) > 10
    words = {"verb": "arm", "name": newest(client)["name"], "number": 0}
    for method, path in [*routes, ("GET", "/docs"), ("OPTIONS", "/api/car/arm"), ("HEAD", "/")]:
        for given_ in (None, "Bearer ", f"Bearer {client.token[:-1]}", "Bearer é"):
            body = {"excluded": True} if method == "POST" else None
            assert client.ask(path.format(**words), body, method, Authorization=given_)[0] == 403
        if method == "POST":
            assert client.ask(path.format(**words), {}, Sec_Fetch_Site="cross-site")[0] == 403
    assert (stage.calls, run.edits.exists()) == ([], False)


def test_no_other_sites_page_can_arm_the_car_or_frame_the_page(client, stage):
    arm = "/api/car/arm"
    assert client.ask(f"{arm}?token={client.token}", {}, Authorization=None)[0] == 403
    assert client.ask(arm)[0] == 405
    for origin in ("http://elsewhere.invalid", "null", "http://127.0.0.1:1"):
        assert client.ask(arm, {}, Origin=origin)[0] == 403
    assert client.ask(arm, {}, Sec_Fetch_Site="same-site")[0] == 403
    assert stage.calls == []
    assert client.ask(arm, {}, Origin=f"http://{client.host}") == (200, {"message": "done"})
    assert stage.rig.switches.armed

    assert client.ask(f"/?token={client.token}", Authorization=None)[0] == 200
    assert re.match(
        "default-src 'none';.*frame-ancestors 'none'", client.headers["Content-Security-Policy"]
    )
    assert client.headers["Referrer-Policy"] == "no-referrer"
    assert not {"set-cookie", "access-control-allow-origin"} & set(map(str.lower, client.headers))


def test_an_estop_gets_through_while_the_disk_and_another_browser_are_stuck(
    run, stage, monkeypatch
):
    entered, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(RunView, "overview", lambda _: entered.set() or freed.wait())
    with served(run, stage) as client, closing(socket.socket()) as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", int(client.host.rpartition(":")[2])))
        stalled.sendall(f"GET /?token={client.token} HTTP/1.1\r\nHost: x\r\n\r\n".encode() * 300)
        reader = threading.Thread(target=client, args=("run",))
        reader.start()
        try:
            assert entered.wait(120)
            client("car/estop", {})
            assert client("live")["situation"]["title"] == "E-stop"
        finally:
            freed.set()
            reader.join()


def test_an_excluded_rollout_leaves_the_pool_until_it_is_restored(client, run):
    rollout, before = newest(client), client("run")["totals"]
    path = f"rollouts/{rollout['name']}"
    assert client(path, {"excluded": True})["status"] == "excluded"
    assert client("run")["totals"]["steps"] == before["steps"] - rollout["steps"]
    assert result_of("episodes", run.path, rollout["name"])["episodes"][0]["status"] == "excluded"
    assert [row["name"] for row in client("rollouts?show=excluded")["rollouts"]] == [
        rollout["name"]
    ]
    printed("episodes", run.path, rollout["name"], "--restore")
    assert (client(path), client("run")["totals"]) == (rollout, before)


def test_a_corrected_ending_counts_and_touches_no_bag(client, run):
    crashes = client("rollouts?show=crashes")
    bags = {file: file.read_bytes() for file in run.bags.glob("*/*")}
    changed = client(f"rollouts/{crashes['rollouts'][0]['name']}", {"end": "takeover"})
    assert (changed["end"], changed["recorded_end"]) == ("takeover", "collision")
    overview = client("run")
    assert overview["totals"]["collisions"] == crashes["total"] - 1
    assert sum(span["crashes"] for span in overview["driving"]) == crashes["total"] - 1
    assert bags == {file: file.read_bytes() for file in run.bags.glob("*/*")}


def test_scrubbing_shows_each_step_of_each_rollout_newest_first(client, run):
    rows = [client(f"rollouts?offset={n}&limit=1")["rollouts"][0] for n in range(5)]
    assert [Path(row["bag"]) for row in rows] == bags_in(run.bags)[::-1][:5]
    assert client("run")["last"] == rows[0]
    for row in [*rows, rows[0]]:  # more than are kept open
        episode, path = read_episode(row["bag"]), f"rollouts/{row['name']}"
        steps = client(f"{path}/steps")
        assert [s["steer_rad"] for s in steps[:-1]] == pytest.approx(
            episode.applied[:, 0], abs=1e-3
        )
        for number in (len(episode), 0):
            jpeg = np.frombuffer(client(f"{path}/frames/{number}"), np.uint8)
            shown = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1].astype(int)
            assert np.abs(shown - episode.images[number]).mean() < 3
        assert {client.ask(f"/api/{path}/frames/{n}")[0] for n in (-1, len(steps))} == {404}


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("format_*")), ids=lambda path: path.name)
def test_each_released_format_can_be_scrubbed(sample, tmp_path):
    with served(RunDir(shutil.copytree(sample, tmp_path / "run"))) as client:
        row = newest(client)
        assert len(client(f"rollouts/{row['name']}/steps")) == row["steps"] + 1
        assert client(f"rollouts/{row['name']}/frames/{row['steps']}").startswith(b"\xff\xd8")


def test_an_evaluation_can_be_watched_and_takes_no_edit(client, run):
    run.drives["eval"].mkdir(exist_ok=True)
    bag = bags_in(run.bags)[-1]
    bag.rename(run.drives["eval"] / bag.name)
    row = newest(client)
    assert (row["status"], len(client(f"rollouts/{row['name']}/steps"))) == (
        "evaluation",
        row["steps"] + 1,
    )
    assert client.ask(f"/api/rollouts/{row['name']}", {"excluded": True})[0] == 409
    assert not run.edits.exists()


def test_damage_is_named_and_nothing_is_moved_or_added_to(client, run):
    first, *_, last = bags_in(run.bags)
    mcap_of(first).write_bytes(b"cut")
    name = newest(client)["name"]
    assert client("run")["skipped"] == [
        f"{first.name}: it is damaged: its MCAP file has changed since it was recorded"
    ]
    mcap_of(last).write_bytes(mcap_of(last).read_bytes()[:900])
    status, refusal = client.ask(f"/api/rollouts/{name}/steps")
    assert (status, last.name in refusal["detail"]) == (409, True)
    run.edits.write_text("nonsense\n")
    assert "line 1 is no edit" in client.ask(f"/api/rollouts/{name}", {"end": "fault"})[1]["detail"]
    assert (run.edits.read_text(), first.exists()) == ("nonsense\n", True)


def test_a_run_that_has_yet_to_be_made_fills_as_it_is_driven(run, tmp_path):
    with served(later := RunDir(tmp_path / "later")) as client:
        assert (client("run")["last"], client("live"), later.path.exists()) == (None, None, False)
        assert client.ask("/api/car/arm", {}) == (409, {"detail": "this dashboard is not on ROS"})
        shutil.copytree(run.path, later.path)
        sides = [row["side"] for row in result_of("episodes", run.path)["episodes"]]
        assert [row["side"] for row in client("rollouts")["rollouts"]] == sides[::-1]


_KEYS = st.sampled_from(
    [
        "excluded",
        "end",
        "labelled",
        "belongs",
        "steps",
        "speed_mps",
        "heading_rad",
        "side",
        "\ud800",
    ]
)
_BAD = st.none() | st.text("ab<é", max_size=3) | st.sampled_from([np.nan, np.inf, [], {}])


@pytest.mark.slow
@given(
    path=st.sampled_from(["rollouts/NAME", "rollouts/NAME/mark", "speed-cap", "goal"]),
    body=st.dictionaries(_KEYS, _BAD, max_size=2) | st.binary(max_size=9) | st.just(b" " * 5000),
    word=st.text(min_size=1, max_size=9),
)
def test_a_bad_request_is_refused_in_words_and_changes_nothing(
    client, stage, run, path, body, word
):
    path = path.replace("NAME", newest(client)["name"])
    for status, refusal in (
        client.ask(f"/api/{path}", body),
        client.ask(f"/api/car/x{quote(word)}x", {}),
        client.ask(f"/api/rollouts/..{quote(word)}x/steps"),
    ):
        assert (400 <= status < 500, type(refusal["detail"])) == (True, str)
    assert (stage.calls, run.edits.exists()) == ([], False)


@given(st.lists(st.tuples(st.integers(1, 1200), st.booleans()), max_size=60))
def test_the_curve_counts_each_metre_and_each_crash_once(rollouts):
    entries = [
        SimpleNamespace(seconds=steps / 4, metres=0.3 * steps, crashed=crashed)
        for steps, crashed in rollouts
    ]
    curve, steps = driving_curve(entries), sum(steps for steps, _ in rollouts)
    metres = sum(span["metres_per_crash"] * max(span["crashes"], 1) for span in curve)
    assert metres == pytest.approx(0.3 * steps)
    assert sum(span["crashes"] for span in curve) == sum(crashed for _, crashed in rollouts)
    assert len(curve) <= MAX_SPANS
    assert [span["minutes"] for span in curve[-1:]] == [steps / 240] * bool(steps)


def test_losses_are_thinned_and_a_row_that_is_cut_or_not_finite_is_passed_over(tmp_path):
    rows = "".join(f"{n},{1 / n},\n" for n in range(1, 1001))
    (tmp_path / "train.csv").write_text(
        f"updates,train_loss,holdout_loss\n{rows}1001,nan,0.5\n1002,0.1,0"
    )
    curves = loss_curves(tmp_path)
    assert (curves["train"][-1], curves["holdout"]) == ((1000, 0.001), [(1001, 0.5)])
    assert 100 <= len(curves["train"]) <= 200


def test_a_second_dashboard_takes_another_port_unless_one_was_asked_for(client, run):
    with served(run) as second:
        assert (second.host != client.host, second.token != client.token) == (True, True)
    port = client.host.rpartition(":")[2]
    with pytest.raises(RcCarError, match=f"127.0.0.1, port {port}: Address already in use$"):
        printed("dashboard", run.path, "--offline", "--port", port)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--port", "70000"], "from 0 to 65535"),
        (["--host", ""], "the host is empty"),
        (["--camera-height", "nan"], "must be above 0"),
    ],
)
def test_a_bad_flag_is_refused(flags, words):
    with pytest.raises(RcCarError, match=words):
        printed("dashboard", SAMPLES / "format_4", "--offline", *flags)


def test_a_folder_that_is_no_run_and_a_weak_token_are_refused(tmp_path, monkeypatch):
    with pytest.raises(RcCarError, match="is not a run"):
        printed("dashboard", tmp_path, "--offline")
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    with pytest.raises(RcCarError, match="must be 16 to 128"):
        printed("dashboard", SAMPLES / "format_4", "--offline")


def test_the_code_for_a_phone_holds_the_link():
    link = "http://127.0.0.1:8770/?token=" + "aB3-_x" * 4
    halves = np.array([list(map(" ▄▀█".index, line)) for line in address.qr_code(link).split("\n")])
    light = np.stack((halves // 2, halves % 2), 1).reshape(-1, halves.shape[1])
    picture = np.kron(light, np.full((8, 8), 255)).astype(np.uint8)
    assert cv2.QRCodeDetector().detectAndDecode(picture)[0] == link


@pytest.mark.slow
def test_the_command_needs_neither_ros_nor_torch_and_listens_on_loopback(run, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, token := "a-token-for-this-test")
    script = "import sys; sys.modules.update(rclpy=None, torch=None)\n"
    script += "from rc_car_rl.cli.main import main; main()"
    command = [sys.executable, "-c", script, "dashboard", run.path, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as cli:
        try:
            said = json.loads(cli.stdout.readline())
            client = Client(said["url"])
            assert (said["live"], said["token"], client.host[:10]) == (False, token, "127.0.0.1:")
            assert client(f"rollouts/{newest(client)['name']}/frames/0")
        finally:
            cli.send_signal(signal.SIGINT)
        output, errors = cli.communicate(timeout=120)
    assert (cli.returncode, output, said["url"] in errors) == (0, "", True)
