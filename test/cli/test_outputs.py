"""What commands write: never over a user's file, and nothing by halves on a full disk."""

import errno
import resource
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from commands import RC_CAR_RL, printed, result_of
from folders import SAMPLES
from rc_car_rl import RcCarError
from rc_car_rl.core.errors import in_words
from rc_car_rl.core.files import aside
from rc_car_rl.run.directory import bags_in
from rc_car_rl.run.metrics import CSV_NAME, Metrics, losses_in


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("rollout-many absent --out", "mine.npz"),
        ("rollout random --video", "mine.mp4"),
        ("playback BAG --video", "mine.mp4"),
        ("export BAG --out", "mine.mp4"),
        ("export BAG --out", "mine"),
        ("pretrain --out", "mine.safetensors"),
    ],
)
def test_a_file_in_the_way_is_refused_and_kept(tmp_path, arguments, name):
    bag = bags_in(SAMPLES / "format_5" / "bags")[0]
    (file := tmp_path / name).write_text("my own")
    with pytest.raises(RcCarError, match=f"{name} exists"):
        printed(*(bag if word == "BAG" else word for word in arguments.split()), file)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["my own"]


@pytest.mark.parametrize("name", ["p.tflite", "p.PT", "p.safetensors", "d.h5", "d.tar.gz", "v.avi"])
def test_export_says_what_it_writes_when_asked_for_another_kind_of_file(tmp_path, name):
    with pytest.raises(RcCarError, match=r"onnx.*mp4.*Minari"):
        printed("export", tmp_path, "--out", tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["hall-v0", "hall.v2", "hall-1.5", "hall.train-v0"])
def test_a_version_in_a_datasets_name_is_no_extension(tmp_path, name):
    with pytest.raises(RcCarError, match="not a run"):
        printed("export", tmp_path, "--out", tmp_path / name)


@contextmanager
def files_limited_to(size):
    """Make every write past that size fail, as on a full disk, in every thread and child."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.slow
def test_train_without_room_gives_one_message_and_carries_on_when_there_is_some(run):
    result_of("train", run.path, "--updates", 2)
    before = {file: file.read_bytes() for file in run.path.rglob("*.safetensors")}
    with files_limited_to(10):
        command = [*RC_CAR_RL, "train", run.path, "--updates", "2"]
        failed = subprocess.run(command, capture_output=True, text=True)
    assert (failed.returncode, failed.stderr.count("error:")) == (1, 1)
    assert "Traceback" not in failed.stderr
    assert {file: file.read_bytes() for file in run.path.rglob("*.safetensors")} == before
    assert result_of("train", run.path, "--updates", 2)["updates"] == 4


def test_a_row_that_finds_no_room_costs_no_other(tmp_path):
    rows = [{"version": n, "updates": n, "steps": 9, "train_loss": n / 4} for n in (1, 2, 3)]
    with closing(Metrics(tmp_path)) as metrics:
        metrics.write(rows[0])
        size = (tmp_path / CSV_NAME).stat().st_size
        with pytest.raises(OSError, match=CSV_NAME), files_limited_to(size + 5):
            metrics.write(rows[1])
        metrics.write(rows[2])
    assert losses_in(tmp_path)["train"] == [(1, 0.25), (3, 0.75)]


def test_a_full_disk_is_said_with_the_file_and_what_to_do(tmp_path):
    with pytest.raises(OSError, match="No space") as raised, aside(tmp_path / "policy"):
        Path("/dev/full").write_bytes(b"weights")
    assert raised.value.errno == errno.ENOSPC
    assert in_words(raised.value).startswith(f"can't write {tmp_path / 'policy'}: No space left")
    assert "Make room" in in_words(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["episode.mp4", "dataset"])
def test_an_export_that_finds_no_room_says_so_and_leaves_nothing(run, tmp_path, name):
    episode = result_of("episodes", run.path)["episodes"][0]["name"]
    printed("export", run.path, episode, "--out", tmp_path / "first")  # which fills the cache
    (folder := tmp_path / "full").mkdir()
    with pytest.raises(OSError, match=name), files_limited_to(0):
        printed("export", run.path, episode, "--out", folder / name)
    assert not list(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "episodes RUN",
        "inspect RUN",
        "score random RUN",
        "playback BAG",
        "playback BAG --out RUN",
        "collect random --steps 125 --out RUN",
        "label export RUN --count 2 --out NEW",
        "ingest RUN --out NEW",
    ],
)
def test_a_runs_empty_config_blocks_no_command_that_is_given_one(run, tmp_path, arguments):
    given = run.config_file.rename(tmp_path / "given.yaml")
    run.config_file.touch()
    words = {"RUN": run.path, "BAG": bags_in(run.bags)[0], "NEW": tmp_path / "new"}
    assert result_of(*(words.get(word, word) for word in arguments.split()), "--config", given)
    assert run.config_file.read_text() == (given.read_text() if "--out RUN" in arguments else "")


def test_a_path_with_a_stray_tilde_is_a_plain_name():
    with pytest.raises(RcCarError, match="~runs"):
        printed("policies", "~runs/car")
