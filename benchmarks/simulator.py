"""Steps a second on one core, under random steering on the hallway. The target is 10,000."""

import os
import statistics
import time
from collections.abc import Callable

import gymnasium
import numpy as np

from machine import describe, verdict
from rc_car_rl import SimCar, load_config

STEPS, ROUNDS = 10_000, 9


def simulator(rng: np.random.Generator) -> Callable[[], None]:
    """Dynamics, collisions and a 64x36 frame; a crashed car is placed afresh."""
    config = load_config()
    body = SimCar(config).body
    body.motor = 0.3

    def run() -> None:
        for body.steer in rng.uniform(-1, 1, STEPS).tolist():
            if body.advance(config.step_s):
                body.place(rng)
            body.view(config.observation.shape)

    return run


def environment(name: str, rng: np.random.Generator) -> Callable[[], None]:
    """Through gymnasium.make, with the time of every reset counted against the steps."""
    env = gymnasium.make(name)
    env.reset(seed=0)
    space = env.action_space
    assert isinstance(space, gymnasium.spaces.Box)

    def run() -> None:
        for action in rng.uniform(space.low, space.high, (STEPS, 1)).astype(np.float32):
            if any(env.step(action)[2:4]):
                env.reset()

    return run


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    runs = {
        "simulator: dynamics and camera": simulator(rng),
        "RcCarSim-v0, with its backups": environment("RcCarSim-v0", rng),
        "peer: Pendulum-v1, with no camera": environment("Pendulum-v1", rng),
    }
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS + 1):
        for name, run in runs.items():
            start_s = time.perf_counter()
            run()
            rates[name].append(STEPS / (time.perf_counter() - start_s))
    print(describe())
    for name, (_, *warm) in rates.items():
        median = statistics.median(warm)
        judged = "" if name.startswith("peer") else verdict(median >= 10_000)
        print(f"{name:36}{median:8,.0f} steps/s ({min(warm):,.0f} to {max(warm):,.0f})  {judged}")


if __name__ == "__main__":
    main()
