"""An update on the CPU beside one on the GPU: their speed, their losses, and what `auto` picks."""

import argparse
import tempfile
import time

import numpy as np
import torch

from machine import describe, verdict
from rc_car_rl import RcCarError, collect, load_config
from rc_car_rl.model.devices import first_device
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.examples import Examples
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training.learner import Learner

MODELS = {
    "range": [],
    "grid": ["model.encoder=grid"],
    "dense": ["model.encoder=dense"],
    "range, 128x72, 3 members": ["observation={width: 128, height: 72}", "model.members=3"],
}
# Each device draws noise of its own, so the losses are compared without any.
NO_NOISE = "model.dropout=0", "trainer.light_jitter=0"
BATCHES, MOST_APART, AS_FAST = 8, 0.02, 1.2


def driven_batches(keys: list[str]) -> list[Examples]:
    """Return batches from a minute of random steering in the hallway."""
    config = load_config(None, keys)
    with tempfile.TemporaryDirectory() as folder:
        collect("random", folder, steps=240, config=config)
        pools = Pools(RunDir(folder), config, "guest")
        pools.refresh()
        batches, calibration = Batches(config, Labellers({})), Learner(config).model.calibration
        return [batches.batch(pools.pool(), update, calibration) for update in range(BATCHES)]


def trained(keys: list[str], device: str, batches: list[Examples]) -> Learner:
    learner = Learner(load_config(None, [*keys, f"trainer.device={device}"]))
    for batch in batches:
        learner.update(batch)
    return learner


def update_ms(learner: Learner, batches: list[Examples], rounds: int) -> float:
    """Time updates that have warmed up. On a GPU, one that waits for it is an error."""
    is_gpu = learner.device.type == "cuda"
    learner.outcomes()
    start_s = time.perf_counter()
    if is_gpu:
        torch.cuda.set_sync_debug_mode("error")
    for batch in batches * rounds:
        learner.update(batch)
    if is_gpu:
        torch.cuda.set_sync_debug_mode("default")
    learner.outcomes()
    return 1e3 * (time.perf_counter() - start_s) / (len(batches) * rounds)


def compare(name: str, keys: list[str], other: str | None, rounds: int) -> None:
    batches = driven_batches(keys)
    cpu_ms = update_ms(trained(keys, "cpu", batches), batches, rounds)
    print(f"{name}: an update takes {cpu_ms:.1f} ms on the CPU")
    if not other:
        return
    other_ms = update_ms(trained(keys, other, batches), batches, rounds)
    print(f"  and {other_ms:.1f} ms on {other}, which is {cpu_ms / other_ms:.2f} times the speed")
    ours, theirs = (
        np.array(trained([*keys, *NO_NOISE], device, batches).outcomes().losses)
        for device in ("cpu", other)
    )
    apart = np.abs(theirs / ours - 1).max()
    print(f"  its first {BATCHES} losses are within {apart:.2%}: {verdict(apart < MOST_APART)}")
    chosen = trained(keys, "auto", batches[:1]).device.type
    is_right = (cpu_ms if chosen == "cpu" else other_ms) < AS_FAST * min(cpu_ms, other_ms)
    print(f"  auto picks {chosen}: {verdict(is_right)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="the one to compare with the CPU")
    parser.add_argument("--rounds", type=int, default=8, help=f"of {BATCHES} timed updates")
    arguments = parser.parse_args()
    print(describe())
    other = arguments.device
    try:
        if first_device(other).type == "cuda":
            print(torch.cuda.get_device_name(other))
    except RcCarError:
        print(f"Torch finds no {other}, so this times the CPU alone.")
        other = None
    for name, keys in MODELS.items():
        compare(name, keys, other, arguments.rounds)


if __name__ == "__main__":
    main()
