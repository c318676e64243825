import os
import runpy
import secrets
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
# NumPy and torch read this as they are imported, so this file imports neither at its top.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # Its threads spin after each call, for nothing.
# Ray reads these as it is imported. The token keeps others out of the tests' own cluster.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex()
)
# Or each of the hundreds of processes that the tests start compiles the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
_FOR_CHILDREN = str(Path(__file__).parent / "support" / "children")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (_FOR_CHILDREN, os.getenv("PYTHONPATH"))))
sys.path.append(_FOR_CHILDREN)
runpy.run_path(f"{_FOR_CHILDREN}/sitecustomize.py")  # for this process, which has started already
# A shell's background job ignores SIGINT, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture
def run(tmp_path):
    """A run that holds 120 steps of random driving."""
    from drives import quick_config, record
    from rc_car_rl.run.directory import RunDir

    run = RunDir(tmp_path / "run")
    record(run, quick_config("minutes=0.5"))
    return run


@pytest.fixture
def undrawn(monkeypatch):
    """The report's figures are left empty, since they take most of its time."""
    monkeypatch.setattr("rc_car_rl.report.gallery.png_of", lambda *arguments: b"")


@pytest.fixture
def unmeasured(monkeypatch):
    """The trainer keeps its guess at the camera, since measuring that takes seconds."""
    monkeypatch.setattr("rc_car_rl.training.calibrating.Calibrator.keep_up", lambda *_: None)
