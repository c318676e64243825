"""Two mock cars in real time and a trainer, each in a network namespace of its own. Needs root.

The cars upload to an rsync daemon beside the trainer, and fetch its policies from there. No DDS
passes between the machines, which name no peers. At the end, each car looks for the trainer's
`policy` topic, and must not find it. Both links are cut, and the trainer is killed twice:
once before the cut and once after. With --loopback, which needs no privileges, all share this
machine's loopback, and the cut stops only the daemon.
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from machine import describe, verdict
from nodes import NAMESPACE, Bench, Node, bench, finished_bags, span_s, until
from rc_car_rl import load_config
from rc_car_rl.bags.format import read_summary
from rc_car_rl.bags.reader import verify
from rc_car_rl.policy.file_info import read_policy
from rc_car_rl.run.directory import RunDir, bags_in

SETTINGS = [
    "sampler.random_steps=20",
    "trainer.start_after_steps=20",
    "trainer.publish_every_updates=20",
    "max_rollout_steps=40",
]
CARS = 1, 2
LISTENER = """
import sys, time
from rc_car_rl import load_config
from rc_car_rl.ros.link import DISCOVERY_S, Link
link, give_up_s = Link("listener"), time.monotonic() + DISCOVERY_S
link.use_car(load_config(sys.argv[1]).car)
while not link.publishers_of("policy") and time.monotonic() < give_up_s:
    time.sleep(0.1)
print(len(link.publishers_of("policy")))
link.close()
"""


class Network:
    """``inside[name]`` goes before a command, to run it on that machine."""

    def __init__(self, here: Bench) -> None:
        self.inside: dict[int | str, list[str]] = {}
        holders = {}
        for name in ("home", *CARS):
            # Each has its own shared memory too, or DDS would go round the cut.
            script = "ip link set lo up; mount -t tmpfs tmpfs /dev/shm; echo up; exec sleep inf"
            holder = here.run(["unshare", "--net", "--mount", "sh", "-ec", script], f"net-{name}")
            until(lambda: holder.check() or holder.log, "a namespace")  # noqa: B023
            holders[name] = pid = holder.process.pid
            self.inside[name] = ["nsenter", f"--target={pid}", "--net", "--mount"]
        for car in CARS:
            self._ip("home", f"link add car{car} type veth peer name wifi netns {holders[car]}")
            for side, link, host in (("home", f"car{car}", 1), (car, "wifi", 2)):
                self._ip(side, f"address add 10.77.{car}.{host}/24 dev {link}")
                self._ip(side, f"link set {link} up")
        self.listens_on = "0.0.0.0"

    def address_for(self, car: int) -> str:
        return f"10.77.{car}.1"

    def set_link(self, state: str, daemon: Node) -> None:
        """A car that leaves the Wi-Fi loses its address too."""
        for car in CARS:
            self._ip(car, f"link set wifi {state}")
            self._ip(car, f"address {'add' if state == 'up' else 'del'} 10.77.{car}.2/24 dev wifi")

    def _ip(self, side: int | str, words: str) -> None:
        subprocess.run([*self.inside[side], "ip", *words.split()], check=True)


class Loopback:
    def __init__(self) -> None:
        self.inside: dict[int | str, list[str]] = {name: [] for name in ("home", *CARS)}
        self.listens_on = "127.0.0.1"

    def address_for(self, car: int) -> str:
        return self.listens_on

    def set_link(self, state: str, daemon: Node) -> None:
        daemon.start() if state == "up" else daemon.kill()


def start_daemon(here: Bench, network: Network | Loopback, home: RunDir) -> tuple[Node, int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    as_root = "uid = 0\ngid = 0\n" if os.getuid() == 0 else ""
    config = here.folder / "rsyncd.conf"
    config.write_text(f"use chroot = no\n{as_root}[run]\npath = {home.path}\nread only = no\n")
    options = [f"--config={config}", f"--port={port}", f"--address={network.listens_on}"]
    command = ["rsync", "--daemon", "--no-detach", f"--log-file={here.folder}/rsyncd.log", *options]
    return here.run([*network.inside["home"], *command], "daemon"), port


def hears_the_trainer(inside: list[str], home: RunDir) -> bool:
    """Whether a node on that machine finds a publisher of the trainer's own policy topic."""
    command = [*inside, sys.executable, "-c", LISTENER, str(home.config_file)]
    return bool(int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def driving_share(run: RunDir, low_s: float, high_s: float) -> float:
    spans = map(span_s, finished_bags(*run.drives.values()))
    return sum(max(0, min(b, high_s) - max(a, low_s)) for a, b in spans) / (high_s - low_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cut", type=float, default=60, help="seconds")
    parser.add_argument("--kills", type=int, default=2, choices=(1, 2))
    parser.add_argument("--loopback", action="store_true")
    parser.add_argument("--set", nargs="*", default=[])
    parser.add_argument("--keep", type=Path, help="a new folder for the runs and the logs")
    arguments = parser.parse_args()
    with bench(arguments.keep) as here:
        network = Loopback() if arguments.loopback else Network(here)
        runs = {name: RunDir(here.folder / f"run-{name}") for name in network.inside}
        for seed, (name, run) in enumerate(runs.items()):
            own = [f"car.namespace={NAMESPACE}/car_{name}", f"seed={seed}"]
            run.adopt(load_config(None, [*SETTINGS, *own, *arguments.set]), drives=True)
        home, cars = runs["home"], [runs[car] for car in CARS]
        daemon, port = start_daemon(here, network, home)
        trainer, nodes = here.node("trainer", home, network.inside["home"]), []
        for car in CARS:
            run, inside = runs[car], network.inside[car]
            nodes += [
                here.node(name, run, inside) for name in ("mock_car", "safety_gate", "sampler")
            ]
            to = f"rsync://{network.address_for(car)}:{port}/run"
            nodes.append(here.node("uploader", run, inside, to=to))

        def switch(verb: str) -> None:
            for car in CARS:
                command = [sys.executable, "-m", "rc_car_rl", "car", verb, "--run", runs[car].path]
                subprocess.run([*network.inside[car], *command], check=True, capture_output=True)

        def versions() -> list[int]:
            for node in nodes:
                node.check()
            files = (car.sampler_policy for car in cars)
            return [
                read_policy(file.read_bytes())[0].version if file.exists() else 0 for file in files
            ]

        def kill_the_trainer() -> None:
            trainer.kill()
            version = home.newest_version()
            trainer.start()
            until(lambda: min(versions()) > version, "a new policy on both cars")

        switch("arm")
        until(lambda: min(versions()), "a first policy on both cars")
        linked_s = time.time()
        if arguments.kills == 2:
            kill_the_trainer()
        time.sleep(max(0.0, linked_s + arguments.cut - time.time()))
        network.set_link("down", daemon)
        cut_s = time.time()
        time.sleep(arguments.cut / 2)
        halfway = len(bags_in(home.uploads))
        time.sleep(arguments.cut / 2)
        leaked, version = len(bags_in(home.uploads)) - halfway, home.newest_version()
        network.set_link("up", daemon)
        mended_s = time.time()
        until(lambda: min(versions()) > version, "a policy after the cut")
        recovery_s = time.time() - mended_s
        kill_the_trainer()
        switch("disarm")
        machines = [] if arguments.loopback else list(runs)
        heard = [name for name in machines if hears_the_trainer(network.inside[name], home)]

        def all_have_arrived() -> bool:
            bags = [bag for car in cars for bag in bags_in(*car.drives.values())]
            return len(bags_in(home.uploads)) >= len(bags)

        time.sleep(2)
        until(all_have_arrived, "the uploads")
        time.sleep(2)
        trainer.end()
        newest = home.newest_version()
        give_up_s = time.monotonic() + 60
        until(lambda: min(versions()) == newest or time.monotonic() > give_up_s, "the last policy")
        last = versions()

        driven = [summary for car in cars for summary in car.driven()]
        arrived = sorted(verify(bag).sha256 for bag in bags_in(home.uploads))
        learned = read_policy(home.policy_file(newest).read_bytes())[0].steps
        once = arrived == sorted(summary.sha256 for summary in driven)
        once &= learned == sum(summary.steps for summary in driven if summary.kind == "train")
        once &= not bags_in(home.incoming, home.quarantine)
        print(describe())
        kept_driving = True
        for car, run in zip(CARS, cars, strict=True):
            shares = driving_share(run, cut_s, mended_s), driving_share(run, linked_s, cut_s)
            during = [b for b in finished_bags(run.bags) if cut_s < span_s(b)[1] < mended_s]
            faults = sum(read_summary(bag).end == "fault" for bag in during)
            kept_driving &= shares[0] > 0
            print(
                f"car {car}: in rollouts for {shares[0]:.0%} of the cut, with {faults} faults; "
                f"peer, while linked: {shares[1]:.0%}  {verdict(shares[0] > 0 and not faults)}"
            )
    print(f"bags that arrived in the second half of the cut: {leaked}")
    print(f"both had a new policy {recovery_s:.0f} s after the cut")
    print(f"{len(driven)} bags driven, {len(arrived)} arrived, each once  {verdict(once)}")
    up_to_date = set(last) == {newest}
    print(f"the cars end on policies {last}, and the newest is {newest}  {verdict(up_to_date)}")
    is_apart = heard == machines[:1]
    if machines:
        print(f"machines whose DDS finds the trainer: {heard}  {verdict(is_apart)}")
    sys.exit(not (once and kept_driving and up_to_date and is_apart))


if __name__ == "__main__":
    main()
