"""Short, seeded runs of the endurance benchmarks. Each exits with 1 on a loss or a hang, and never
on a time: the full runs judge those."""

import subprocess
import sys

from folders import ROOT

BENCHMARKS = ROOT / "benchmarks"
# So that a busy machine causes no fault of its own.
PATIENT = ["--set", "car.stale_s=3", "gate.timeout_s=1.5"]


def benchmark(name, tmp_path, *arguments):
    command = [sys.executable, BENCHMARKS / f"{name}.py", "--keep", tmp_path / "kept", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    logs = {log.name: log.read_text() for log in (tmp_path / "kept").glob("*.log")}
    for name, log in logs.items():
        print(name, log[-3000:], sep="\n")
    assert result.returncode == 0, result.stdout + result.stderr
    assert not any("Traceback" in log for log in logs.values())


def test_kills_lose_no_rollout_and_every_node_resumes(tmp_path):
    benchmark("kills", tmp_path, "--kills", "4")
