"""Stable-Baselines3's DQN, SAC and PPO on the hallway. Run alone, it tunes them on another seed."""

import argparse
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from machine import describe
from rc_car_rl import load_config
from rc_car_rl.toolkit.evaluate import evaluate

STEPS_PER_MINUTE = 240
TUNING_SEED = 10
ALGORITHMS = {"DQN": DQN, "SAC": SAC, "PPO": PPO}
_OFF_POLICY = {"buffer_size": 7200, "learning_starts": 200, "batch_size": 32, "train_freq": 2}
# `speed_reward` is the env's other reward mode, and `steer_cost` keeps a car from circling.
BASE: dict[str, dict[str, Any]] = {
    "DQN": {
        **_OFF_POLICY,
        "learning_rate": 5e-4,
        "gamma": 0.9,
        "n_steps": 3,
        "target_update_interval": 200,
        "exploration_fraction": 0.3,
        "exploration_final_eps": 0.02,
    },
    "SAC": {**_OFF_POLICY, "learning_rate": 5e-4, "gamma": 0.9, "n_steps": 3, "ent_coef": 0.01},
    "PPO": {"learning_rate": 5e-4, "gamma": 0.9, "n_steps": 256, "batch_size": 32, "n_epochs": 10},
}
TRIED: dict[str, list[dict[str, Any]]] = {
    "DQN": [
        {},
        {"n_steps": 1},
        {"n_steps": 5},
        {"speed_reward": True},
        {"learning_rate": 1e-4},
        {"gamma": 0.97},
        {"train_freq": 1},
        {"steer_cost": 0.0},
        {"speed_reward": True, "gamma": 0.95},
        {"speed_reward": True, "n_steps": 5},
        {"speed_reward": True, "learning_rate": 1e-3},
        {"speed_reward": True, "train_freq": 1},
    ],
    "SAC": [
        {},
        {"speed_reward": True, "ent_coef": "auto"},
        {"speed_reward": True, "ent_coef": 0.1, "gamma": 0.95},
        {"learning_rate": 2e-4, "n_steps": 5},
        {"speed_reward": True, "ent_coef": "auto", "learning_rate": 1e-3},
        {"speed_reward": True, "ent_coef": "auto", "learning_rate": 2e-3},
        {"speed_reward": True, "ent_coef": "auto", "learning_rate": 1e-3, "train_freq": 1},
    ],
    "PPO": [
        {},
        {"speed_reward": True},
        {"learning_rate": 2e-4},
        {"n_steps": 128, "gae_lambda": 0.8},
        {"n_steps": 512, "n_epochs": 20},
        {"learning_rate": 1e-3},
    ],
}
# The best of each.
TUNED: dict[str, dict[str, Any]] = {
    "DQN": {"speed_reward": True},
    "SAC": {"speed_reward": True, "ent_coef": "auto", "learning_rate": 1e-3},
    "PPO": {},
}

_ANGLES_RAD = np.linspace(-0.4, 0.4, 5, dtype=np.float32)


class Features(BaseFeaturesExtractor):
    """The library's own network is made for 84 x 84, and would leave one row of this frame."""

    def __init__(self, space: gymnasium.Space) -> None:
        super().__init__(space, 130)
        self.image = nn.Sequential(
            *(nn.Conv2d(1, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 5 * 8, 128), nn.LayerNorm(128), nn.ReLU()),
        )

    def forward(self, seen: torch.Tensor) -> torch.Tensor:
        return torch.cat((self.image(seen[:, 2:].view(-1, 1, 36, 64)), seen[:, :2]), 1)


class Task(gymnasium.ObservationWrapper):
    """One flat observation, since the library has no n-step returns for a dictionary."""

    def __init__(self, env: gymnasium.Env, discrete: bool, steer_cost: float) -> None:
        super().__init__(env)
        self._discrete, self._steer_cost = discrete, steer_cost
        spaces = gymnasium.spaces
        self.action_space = spaces.Discrete(len(_ANGLES_RAD)) if discrete else spaces.Box(-1, 1)
        self.observation_space = spaces.Box(-50, 50, (2 + 36 * 64,))

    def observation(self, seen: Any) -> Any:
        pixels = seen["image"].ravel() / np.float32(32) - 4
        return np.concatenate((seen["speed"] - 1, seen["steer"] * 4, pixels))

    def steering(self, action: Any) -> Any:
        return np.atleast_1d(_ANGLES_RAD[action] if self._discrete else action * 0.4)

    def step(self, action: Any) -> Any:
        steer_rad = self.steering(action)
        seen, reward, *rest = super().step(steer_rad)
        return seen, reward - self._steer_cost * float(steer_rad[0] / 0.4) ** 2, *rest


class Peer:
    """Learns in RcCarSim-v0, with its backups, and drives as a function of the observation."""

    def __init__(self, name: str, changes: dict[str, Any], seed: int) -> None:
        settings = BASE[name] | changes
        by_speed = settings.pop("speed_reward", False)
        steer_cost = settings.pop("steer_cost", 0.2 if by_speed else 0.02)
        mode = "speed" if by_speed else "collision"
        self.config = load_config(None, [f"{seed=}", f"reward.mode={mode}"])
        env = gymnasium.make("RcCarSim-v0", config=self.config)
        self._task = Task(env, name == "DQN", steer_cost)
        network = {"features_extractor_class": Features, "net_arch": [64, 64]}
        self._agent = ALGORITHMS[name](
            "MlpPolicy", self._task, seed=seed, policy_kwargs=network, **settings
        )

    def learn(self, minutes: list[int]) -> dict[str, Any]:
        """Scores it after each of ``minutes``, in one unbroken run."""
        curve, scoring_s = {}, 0.0

        def score(*_: Any) -> bool:
            nonlocal scoring_s
            minute = self._agent.num_timesteps / STEPS_PER_MINUTE
            if minute in minutes:
                start_s = time.process_time()
                found = evaluate(self, self.config)
                curve[int(minute)] = found.metres_per_crash, found.progress
                scoring_s += time.process_time() - start_s
            return minute < minutes[-1]

        torch.set_num_threads(1)
        start_s = time.process_time()
        self._agent.learn(minutes[-1] * STEPS_PER_MINUTE, callback=score)
        return {"curve": curve, "cpu_s": time.process_time() - start_s - scoring_s}

    def __call__(self, observation: Any) -> Any:
        seen = self._task.observation(observation)
        return self._task.steering(self._agent.predict(seen, deterministic=True)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    print(describe())
    for name in parser.parse_args().algorithms:
        for changes in TRIED[name]:
            result = Peer(name, changes, TUNING_SEED).learn([30])
            metres, headway = result["curve"][30]
            line = f"{metres:.1f} m per crash, progress {headway:.2f}, {result['cpu_s']:.0f} s"
            print(f"{name} {changes}: {line}", flush=True)


if __name__ == "__main__":
    main()
