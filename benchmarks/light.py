"""What the car's nodes need of its computer: memory, time to start, and a quarter of a core.

The mock runs in real time on another core, with 640x480 frames at 30 Hz.
"""

import argparse
import multiprocessing
import os
import re
import secrets
import signal
import socket
import statistics
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from machine import describe, verdict
from nodes import Code, Node, bench, finished_bags, until
from rc_car_rl import load_config
from rc_car_rl.bags.format import read_summary
from rc_car_rl.car import topics
from rc_car_rl.core.files import write_whole
from rc_car_rl.dashboard.access import TOKEN_VARIABLE
from rc_car_rl.ros.link import SENSOR, Link
from rc_car_rl.run.directory import bags_in
from rc_car_rl.run.policies import policy_path

CAR_CORE, NODE_CORE = sorted(os.sched_getaffinity(0))[:2]
SETTINGS = ["sampler.random_steps=0", "sampler.epsilon=[[0,0]]"]
# Stopping and waking every thread takes CPU from the quarter, so the turns are no shorter.
RUNS_S = 0.0125
# An open page asks for these so often. With none open, each is asked for twice a minute.
PAGE_S = {"live": 0.2, "frame": 0.1, "run": 2.0}


def starting(code: Code, tries: int) -> tuple[list[float], float, bool]:
    """Return the sampler's times to its first command, its memory, and whether it has torch.

    It starts as on a car, beside a gate and sensors that are running.
    """
    with bench(None) as here:
        run = code.new_run(here.folder / "run", SETTINGS)
        link = Link("benchmark")
        here.stack.callback(link.close)
        link.use_car(load_config(None, []).car)
        requests, applied = (
            link.inbox(t, SENSOR) for t in (topics.GATE_REQUEST, topics.GATE_APPLIED)
        )
        anywhere = code.prefix(CAR_CORE, NODE_CORE)
        for name in ("mock_car", "safety_gate"):
            here.node(name, run, anywhere, mock=True)
        until(applied.take, "the gate")
        times_s, sampler = [], None
        for _ in range(tries + 1):  # The first fills the disk's cache.
            if sampler:
                sampler.end()
            time.sleep(2)
            requests.take()
            start_s, bags = time.monotonic(), len(bags_in(run.bags))
            sampler = here.node("sampler", run, anywhere)
            until(requests.take, "a command", poll_s=0.01)
            times_s.append(time.monotonic() - start_s)
            until(lambda bags=bags: len(bags_in(run.bags)) > bags, "a bag")
        time.sleep(15)
        has_torch = "libtorch" in Path(f"/proc/{sampler.process.pid}/maps").read_text()
        return times_s[1:], sampler.memory_mb, has_torch


def in_words(times_s: list[float]) -> str:
    return f"{statistics.median(times_s):.2f} s ({min(times_s):.2f} to {max(times_s):.2f})"


def together_mb(nodes: Iterable[Node]) -> float:
    """Return their resident memory, with a library that several have loaded counted once."""
    own_kb, libraries_kb = 0, Counter[tuple[str, str]]()
    for pid in (pid for node in nodes for pid in node.pids):
        for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
            _, _, offset, _, inode, *_ = mapping.split()
            all_kb, anonymous_kb = map(int, re.findall(r"\n(?:Rss|Anonymous): +(\d+)", mapping))
            own_kb += anonymous_kb
            libraries_kb[inode, offset] = max(libraries_kb[inode, offset], all_kb - anonymous_kb)
    return (own_kb + libraries_kb.total()) * 1024 / 1e6


def hold_to_a_quarter(nodes: list[Node], stop: Any) -> None:
    """Let all of them run for a quarter of each 50 ms, on their one core."""
    os.sched_setaffinity(0, {NODE_CORE})  # where the mock can't make it late

    def send(pids: list[int], number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    ran_s = RUNS_S
    while not stop.is_set():
        pids = [pid for node in nodes for pid in node.pids]
        for _ in range(20):
            send(pids, signal.SIGSTOP)
            time.sleep(3 * ran_s)  # A sleep overruns, so this goes by the time that they had.
            start_s = time.monotonic()
            send(pids, signal.SIGCONT)
            time.sleep(RUNS_S)
            ran_s = time.monotonic() - start_s


def watch_the_page(port: int, name: str, every_s: float, stop: Any, answers: Counter[bool]) -> None:
    address = f"http://127.0.0.1:{port}/api/{name}?token={os.environ[TOKEN_VARIABLE]}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not stop.wait(every_s):
        try:
            opener.open(address, timeout=1).close()
            answers[True] += 1
        except OSError:
            answers[False] += 1


def on_a_quarter(
    code: Code, policy: Path | None, minutes: float, polls_s: dict[str, float]
) -> None:
    os.environ[TOKEN_VARIABLE] = secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with bench(None) as here:
        run = code.new_run(here.folder / "run", SETTINGS)
        if policy:
            write_whole(run.policy_file(1), policy_path(policy).read_bytes())
        here.node("mock_car", run, code.prefix(CAR_CORE), mock=True)
        nodes = {
            name: here.node(name, run, code.prefix(NODE_CORE), **parameters)
            for name, parameters in {
                "safety_gate": {"mock": True},
                "sampler": {},
                "dashboard": {"port": port},
            }.items()
        }
        forking = multiprocessing.get_context("fork")
        stop, answers = forking.Event(), Counter[bool]()
        jobs = [forking.Process(target=hold_to_a_quarter, args=(list(nodes.values()), stop))]
        jobs += [
            threading.Thread(target=watch_the_page, args=(port, name, every_s, stop, answers))
            for name, every_s in polls_s.items()
        ]
        for job in jobs:
            job.start()
            here.stack.callback(job.join)
        here.stack.callback(stop.set)
        until(lambda: [node.check() for node in nodes.values()] and bags_in(run.bags), "a bag", 400)
        answers.clear()
        logged = len(nodes["safety_gate"].log)
        before, start_s = {name: node.cpu_s for name, node in nodes.items()}, time.monotonic()
        most_mb, total_mb = dict.fromkeys(nodes, 0.0), 0.0
        while (elapsed_s := time.monotonic() - start_s) < 60 * minutes:
            time.sleep(5)
            total_mb = max(total_mb, together_mb(nodes.values()))
            for name, node in nodes.items():
                node.check()
                most_mb[name] = max(most_mb[name], node.memory_mb)
        shares = {name: (node.cpu_s - before[name]) / elapsed_s for name, node in nodes.items()}
        stops = Counter(re.findall(r"stopped the car: (.+)", nodes["safety_gate"].log[logged:]))
        stop.set()
        jobs[0].join()
        nodes["sampler"].end()
        rollouts = list(map(read_summary, finished_bags(*run.drives.values())))
    for name in nodes:
        print(f"{code.name:8} {name}: at most {most_mb[name]:.0f} MB, {shares[name]:.1%} of a core")
    faults = [r.reason for r in rollouts if r.end == "fault"]
    print(f"{code.name:8} all, each library once: {total_mb:.0f} MB  {verdict(total_mb < 400)}")
    print(
        f"{code.name:8} {sum(r.steps for r in rollouts)} steps and "
        f"{sum(r.metres for r in rollouts):.0f} m in {minutes:g} minutes, with "
        f"{len(faults)} faults  {verdict(not faults)}"
    )
    print(f"{'':8} rollouts: {dict(Counter(r.end for r in rollouts))}, {dict(Counter(faults))}")
    print(f"{'':8} the gate's stops: {dict(stops)}")
    print(f"{'':8} the page got {answers[True]} of {answers.total()} answers within a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="of commit a705935")
    parser.add_argument("--policy", type=Path, help="to drive. Default: an untrained one.")
    parser.add_argument("--minutes", type=float, default=10, help="on a quarter of a core")
    parser.add_argument("--release-minutes", type=float, default=2)
    parser.add_argument("--page", action="store_true", help="Keep the dashboard's page open.")
    parser.add_argument("--tries", type=int, default=7, help="at starting")
    arguments = parser.parse_args()
    print(describe())
    own, *peers = Code.with_release(arguments.release)
    if arguments.tries:
        times_s, memory_mb, has_torch = starting(own, arguments.tries)
        print(f"the sampler: {memory_mb:.0f} MB  {verdict(memory_mb <= 150 and not has_torch)}")
        print(f"it starts in {in_words(times_s)}")
        for peer in peers:
            peer_times_s, peer_mb, _ = starting(peer, arguments.tries)
            print(f"the release's: {peer_mb:.0f} MB and {in_words(peer_times_s)}")
            share = statistics.median(times_s) / statistics.median(peer_times_s)
            print(f"ours takes {share:.2f} of that  {verdict(share <= 1 / 3)}")
    polls_s = PAGE_S if arguments.page else dict.fromkeys(PAGE_S, 30.0)
    os.sched_setaffinity(0, {CAR_CORE})
    if arguments.minutes:
        on_a_quarter(own, arguments.policy, arguments.minutes, polls_s)
        for peer in peers:
            on_a_quarter(peer, None, arguments.release_minutes, polls_s)


if __name__ == "__main__":
    main()
