"""What the benchmarks of whole systems share: nodes as processes, and reading their runs."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rc_car_rl.bags.format import METADATA_FILE, METADATA_ROOT, is_finished
from rc_car_rl.ros.child_node import node_command
from rc_car_rl.ros.discovery import confine_to_localhost
from rc_car_rl.run.directory import RunDir, bags_in

# No real car has this name, so arming a gate in it moves none.
NAMESPACE = f"/benchmark_{os.getpid()}"
_NEW_RUN = """
import pathlib, sys
from rc_car_rl import load_config
from {} import pack_policy, untrained_policy
config = load_config(None, sys.argv[3:])
pathlib.Path(sys.argv[1]).write_text(config.model_dump_json())
pathlib.Path(sys.argv[2]).write_bytes(pack_policy(untrained_policy(config)))
"""


class Node:
    def __init__(self, command: list[str], log: Path) -> None:
        self._command, self._log = command, log
        self.start()

    def start(self) -> None:
        with self._log.open("ab") as log:
            # In a process group of its own, as a shell starts a job.
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=os.setpgrp,
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def end(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.kill()

    def check(self) -> None:
        if self.process.poll() is not None:
            sys.exit(f"{self._log.stem} ended by itself:\n{self.log[-2000:]}")

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def pids(self) -> list[int]:
        """Return its own, and its children's. The gate's watchdog is one."""
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [self.process.pid, *(int(pid) for file in lists for pid in file.read_text().split())]

    @property
    def memory_mb(self) -> float:
        """Return its resident memory and its children's, with what they share counted for each."""
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self.pids)
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    @property
    def cpu_s(self) -> float:
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2] for pid in self.pids)
        ticks = sum(int(field) for stat in stats for field in stat.split()[11:13])
        return ticks / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Code:
    """The checkout whose nodes are run: this one, or one of the release a705935."""

    name: str
    folder: Path
    policy_module: str

    @classmethod
    def with_release(cls, release: Path | None) -> list["Code"]:
        own = cls("this", Path(__file__).parents[1], "rc_car_rl.model.file")
        return [own, *([cls("release", release, "rc_car_rl.policy.file")] if release else [])]

    def prefix(self, *cores: int) -> list[str]:
        return ["env", "-C", str(self.folder), "taskset", "-c", ",".join(map(str, cores))]

    def new_run(self, path: Path, settings: Sequence[str]) -> RunDir:
        """Return a run with those settings and an untrained policy, as this code writes them."""
        run = RunDir(path)
        run.policies.mkdir(parents=True)
        script = _NEW_RUN.format(self.policy_module)
        files = [path / "config.yaml", run.policy_file(1)]
        subprocess.run(
            [sys.executable, "-c", script, *files, *settings], cwd=self.folder, check=True
        )
        return run


class Bench:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack

    def run(self, command: list[str], label: str) -> Node:
        node = Node(command, self.folder / f"{label}.log")
        self.stack.callback(node.end)
        return node

    def node(self, name: str, run: RunDir, prefix: Sequence[str] = (), **parameters: Any) -> Node:
        parameters |= {"run_dir": str(run.path), "stop_with_parent": True}
        return self.run([*prefix, *node_command(name, parameters)], f"{run.path.name}-{name}")


@contextmanager
def bench(keep: Path | None) -> Iterator[Bench]:
    confine_to_localhost()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each node compiles the package again
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=keep is None)
        yield Bench(folder.absolute(), stack)


def until(
    condition: Callable[[], Any], what: str, limit_s: float = 180, poll_s: float = 0.1
) -> Any:
    give_up_s = time.monotonic() + limit_s
    while not (value := condition()):
        if time.monotonic() > give_up_s:
            sys.exit(f"gave up after {limit_s} s of waiting for {what}")
        time.sleep(poll_s)
    return value


def finished_bags(*folders: Path) -> list[Path]:
    return list(filter(is_finished, bags_in(*folders)))


def span_s(bag: Path) -> tuple[float, float]:
    """Its start and its end, on the car's clock."""
    facts = yaml.load((bag / METADATA_FILE).read_text(), yaml.CSafeLoader)[METADATA_ROOT]
    start_s = facts["starting_time"]["nanoseconds_since_epoch"] / 1e9
    return start_s, start_s + facts["duration"]["nanoseconds"] / 1e9
