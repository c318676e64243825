"""Steps a second on one core under random steering, and the share of a core that the mock needs."""

import os
import statistics
import time
from collections.abc import Callable

import gymnasium
import numpy as np

from machine import describe, verdict
from rc_car_rl import SimCar, load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.mock import Mock

ROUNDS = 9
# For each back end, these are the steps of a round, and the steps a second that it must reach.
BACKENDS = {"raycast": (10_000, 10_000), "mujoco": (400, 100)}


def simulator(config: Config, steps: int, rng: np.random.Generator) -> Callable[[], None]:
    """Dynamics, collisions and a 64x36 frame; a crashed car is placed afresh."""
    body = SimCar(config).body
    body.motor = 0.3

    def run() -> None:
        for body.steer in rng.uniform(-1, 1, steps).tolist():
            if body.advance(config.step_s):
                body.place(rng)
            body.view(config.observation.shape)

    return run


def environment(env: gymnasium.Env, steps: int, rng: np.random.Generator) -> Callable[[], None]:
    """Through gymnasium.make, with the time of every reset counted against the steps."""
    env.reset(seed=0)
    space = env.action_space
    assert isinstance(space, gymnasium.spaces.Box)

    def run() -> None:
        for action in rng.uniform(space.low, space.high, (steps, 1)).astype(np.float32):
            if any(env.step(action)[2:4]):
                env.reset()

    return run


def mock_share(config: Config) -> float:
    """Return the CPU time of a second of the real-time mock's work, short of publishing it."""
    mock, seconds = Mock(config), 10
    start_s = time.process_time()
    for tick in range(seconds * 100):
        mock.advance(0.01)
        mock.sensors(tick)
        if tick % 10 in (0, 3, 7):
            mock.frame(tick, (480, 640, 3))
    return (time.process_time() - start_s) / seconds


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    print(describe())
    for backend, (steps, least) in BACKENDS.items():
        config = load_config(None, [f"sim.backend={backend}"])
        runs = {
            "dynamics and camera": simulator(config, steps, rng),
            "RcCarSim-v0, with its backups": environment(
                gymnasium.make("RcCarSim-v0", config=config), steps, rng
            ),
            "peer: Pendulum-v1, with no camera": environment(
                gymnasium.make("Pendulum-v1"), steps, rng
            ),
        }
        rates: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(ROUNDS + 1):
            for name, run in runs.items():
                start_s = time.perf_counter()
                run()
                rates[name].append(steps / (time.perf_counter() - start_s))
        print(backend)
        for name, (_, *warm) in rates.items():
            median, spread = statistics.median(warm), f"{min(warm):,.0f} to {max(warm):,.0f}"
            judged = "" if name.startswith("peer") else verdict(median >= least)
            print(f"  {name:36}{median:8,.0f} steps/s ({spread})  {judged}")
        for profile in ("rccar", "f1tenth"):
            keys = [f"sim.backend={backend}", f"car.profile={profile}"]
            share = mock_share(load_config(None, keys))
            print(f"  the mock as {profile}: {share:.0%} of a core  {verdict(share < 1)}")


if __name__ == "__main__":
    main()
