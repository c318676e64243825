import pytest

from commands import HEADLONG_FLAGS, printed, rc_car_rl
from plugged import install
from rc_car_rl import RcCarError, read_episode
from rc_car_rl.run.directory import RunDir


def test_demo_drives_a_users_simulator_and_ends_with_one_error_when_that_fails(
    mock_domain, tmp_path, monkeypatch
):
    install(monkeypatch, tmp_path / "site", failing="plugged:Failing")
    monkeypatch.setenv("FAIL_AFTER_S", "40")
    run = RunDir(tmp_path / "run")
    settings = "--set", "sim.backend=failing", "--set", f"sim.ros_domain={mock_domain}"
    result = rc_car_rl("demo", "--out", run.path, *settings, *HEADLONG_FLAGS)
    (error,) = (line for line in result.stderr.splitlines() if line.startswith("error"))
    assert error.startswith("error: mock_car: the simulator failing: pose must be three finite")
    assert result.returncode == 1
    crashed = [summary for summary in run.driven() if summary.end == "collision"]
    assert len(crashed) >= 3
    images = read_episode(run.bags / max(crashed, key=lambda summary: summary.steps).id).images
    assert images[-1].mean() < images[0].mean()  # its walls are darker from nearby


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("car.profile=f1tenth", r"sensors\.scan needs a simulator with a lidar.* box lacks"),
        ("faults.flip=5", r"faults\.flip: .* staged accidents"),
    ],
)
def test_demo_says_what_the_simulator_lacks_before_it_makes_a_run(
    tmp_path, monkeypatch, setting, words
):
    install(monkeypatch, tmp_path / "site", box="plugged:Box")
    with pytest.raises(RcCarError, match=words):
        printed("demo", "--out", tmp_path / "run", "--set", "sim.backend=box", "--set", setting)
    assert not (tmp_path / "run").exists()
