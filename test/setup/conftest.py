import pytest


@pytest.fixture(autouse=True)
def own_computer(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    monkeypatch.setenv("HOME", str(tmp_path))
