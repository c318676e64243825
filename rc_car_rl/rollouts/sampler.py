"""Driving rollout after rollout into bags."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.bags.format import Kind, Start, Summary
from rc_car_rl.bags.recorder import Recorder
from rc_car_rl.core.episode import Step
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import Driver
from rc_car_rl.policy.explore import Explorer
from rc_car_rl.rollouts.rollout import Rollout, rollout

log = logging.getLogger(__name__)

_ENDINGS = {
    "collision": "crashed",
    "timeout": "no crash",
    "takeover": "taken over",
    "fault": "fault",
    "shutdown": "shut down",
}


class Sampler:
    """Carries on from ``driven``, the run's earlier rollouts: the bags are its only record."""

    def __init__(
        self,
        env: CarEnv,
        folders: Mapping[Kind, Path],
        driven: Sequence[Summary],
        *,
        simulated: bool,
        rng: np.random.Generator,
    ) -> None:
        self._env, self._config, self._folders = env, env.config, folders
        self._simulated, self._rng = simulated, rng
        env.np_random = rng
        self.explorer = Explorer(env.config)
        self.recorder = Recorder()
        self.steps = sum(summary.steps for summary in driven if summary.kind == "train")
        self._rollouts = len(driven)
        self._evaluated_at = max((s.steps_before for s in driven if s.kind == "eval"), default=0)
        self._rescues = 0

    @property
    def finished(self) -> bool:
        return self.steps >= self._config.total_steps

    def drive(self) -> Rollout:
        """Drive and record one rollout. Raises Interruption where the car can't be reset."""
        kind, driver, max_steps = self._next()
        start: Start | None = None
        first: list[Any] = []

        def record(step: Step, info: dict[str, Any]) -> None:
            nonlocal start
            if step.asked is None:  # held back, so that a rollout with no step leaves no bag
                self._rescues += info["rescues"]
                first[:] = step, self._env.reading.messages
                return
            if start is None:
                start = self._start(kind)
                self.recorder.begin(self._folders[kind] / start.id, start, first[1][0].time_ns - 1)
                self.recorder.add(*first)
            self.recorder.add(step, self._env.reading.messages)

        result = rollout(self._env, driver, self._rng, max_steps=max_steps, on_step=record)
        if start:
            self._finish(Summary.of(start, result.episode, result.reason))
        return result

    def _next(self) -> tuple[Kind, Driver, float]:
        every, policy = self._config.sampler.eval_every_steps, self.explorer.policy
        if policy and every and self.steps // every > self._evaluated_at // every:
            return "eval", policy, self._config.sampler.eval_steps
        self.explorer.steps_before = self.steps
        return "train", self.explorer, self._config.total_steps - self.steps

    def _start(self, kind: Kind) -> Start:
        self._rollouts += 1
        rescues, self._rescues = self._rescues, 0
        return Start(
            id=f"{self._rollouts:06d}-{self._rng.bytes(8).hex()}",
            kind=kind,
            simulated=self._simulated,
            namespace=self._config.car.namespace,
            step_s=self._config.step_s,
            max_steer_rad=self._config.car.max_steer_rad,
            steps_before=self.steps,
            rescues=rescues,
        )

    def _finish(self, summary: Summary) -> None:
        self.recorder.finish(summary)
        if summary.kind == "train":
            self.steps += summary.steps
        else:
            self._evaluated_at = self.steps
        version = summary.policy_versions[-1]
        log.info(
            "%s %d: %5.1f m, %s%s; %s, step %d",
            "rollout" if summary.kind == "train" else "evaluation",
            self._rollouts,
            summary.metres,
            _ENDINGS[summary.end],
            f" ({summary.reason})" if summary.reason else "",
            f"policy {version}" if version else "random",
            self.steps,
        )
