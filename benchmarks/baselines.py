"""Stable-Baselines3's DQN, SAC and PPO. Run alone, it tunes them on another seed's hallway."""

import argparse
import math
import time
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from machine import describe
from rc_car_rl import load_config
from rc_car_rl.driving.measures import Score
from rc_car_rl.report.words import score_in_full
from rc_car_rl.sim.touches import Contact, hard_hits
from rc_car_rl.toolkit.evaluate import evaluate

TUNING_SEED, TUNING_EPISODES = 10, 30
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

    def __init__(self, space: gymnasium.Space, shape: tuple[int, int, int]) -> None:
        super().__init__(space, 130)
        height, width, channels = self._shape = shape
        cells = math.ceil(height // 4 / 2) * math.ceil(width // 4 / 2)
        self.image = nn.Sequential(
            *(nn.Conv2d(channels, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * cells, 128), nn.LayerNorm(128), nn.ReLU()),
        )

    def forward(self, seen: torch.Tensor) -> torch.Tensor:
        frames = seen[:, 2:].view(-1, *self._shape).permute(0, 3, 1, 2)
        return torch.cat((self.image(frames), seen[:, :2]), 1)


class Task(gymnasium.ObservationWrapper):
    """One flat observation, since the library has no n-step returns for a dictionary."""

    def __init__(self, env: gymnasium.Env, discrete: bool, steer_cost: float) -> None:
        super().__init__(env)
        self._discrete, self._steer_cost = discrete, steer_cost
        spaces = gymnasium.spaces
        self.action_space = spaces.Discrete(len(_ANGLES_RAD)) if discrete else spaces.Box(-1, 1)
        pixels = math.prod(env.observation_space["image"].shape)
        self.observation_space = spaces.Box(-50, 50, (2 + pixels,))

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

    def __init__(self, name: str, tuning: dict[str, Any], seed: int, changes: list[str]) -> None:
        settings = BASE[name] | tuning
        by_speed = settings.pop("speed_reward", False)
        steer_cost = settings.pop("steer_cost", 0.2 if by_speed else 0.02)
        mode = "speed" if by_speed else "collision"
        self.config = load_config(None, [f"{seed=}", *changes, f"reward.mode={mode}"])
        env = gymnasium.make("RcCarSim-v0", config=self.config)
        self._task = Task(env, name == "DQN", steer_cost)
        self._contacts: list[Contact] = []
        env.unwrapped.touches.on_contact = self._contacts.append
        network = {
            "features_extractor_class": Features,
            "features_extractor_kwargs": {"shape": self.config.observation.shape},
            "net_arch": [64, 64],
        }
        self._agent = ALGORITHMS[name](
            "MlpPolicy", self._task, seed=seed, policy_kwargs=network, **settings
        )

    def learn(self, minutes: list[float], episodes: int) -> dict[str, Any]:
        """Scores it after each of ``minutes``, in one unbroken run."""
        minute_at = {round(minute * 60 / self.config.step_s): minute for minute in minutes}
        scores, scoring_s = {}, 0.0

        def score(*_: Any) -> bool:
            nonlocal scoring_s
            if (steps := self._agent.num_timesteps) in minute_at:
                start_s = time.process_time()
                found = evaluate(self, self.config, episodes=episodes)
                scores[minute_at[steps]] = asdict(found.totals())
                scoring_s += time.process_time() - start_s
            return steps < max(minute_at)

        torch.set_num_threads(1)
        start_s = time.process_time()
        self._agent.learn(max(minute_at), callback=score)
        cpu_s = time.process_time() - start_s - scoring_s
        return {"scores": scores, "cpu_s": cpu_s, "hard_hits": hard_hits(self._contacts)}

    def __call__(self, observation: Any) -> Any:
        seen = self._task.observation(observation)
        return self._task.steering(self._agent.predict(seen, deterministic=True)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    print(describe())
    for name in parser.parse_args().algorithms:
        for tuning in TRIED[name]:
            result = Peer(name, tuning, TUNING_SEED, []).learn([30], TUNING_EPISODES)
            words = score_in_full(Score(**result["scores"][30]))
            print(f"{name} {tuning}, in {result['cpu_s']:.0f} s: {words}", flush=True)


if __name__ == "__main__":
    main()
