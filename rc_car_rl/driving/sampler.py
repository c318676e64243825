"""Driving rollout after rollout into bags."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.bags.format import Kind, Origin, Start, Summary
from rc_car_rl.bags.recorder import MAX_WAITING_STEPS, Recorder
from rc_car_rl.core.errors import BagError, Interruption, PersonIsDriving
from rc_car_rl.driving.rollout import OnStep, Rollout, run_episode
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.person_env import PersonEnv
from rc_car_rl.policy.driver import Driver, NobodyDriver, RandomDriver
from rc_car_rl.policy.explore import Explorer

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
        self.simulated, self._rng = simulated, rng
        env.np_random = rng
        self.explorer = Explorer(env.config)
        self.recorder = Recorder(folders["train"], env.config.sampler.min_free_mb)
        self.person: PersonEnv | None = None
        self.last_bag: Path | None = None
        self.log_level = logging.INFO  # of the line that each rollout gets
        self.steps = sum(summary.steps for summary in driven if summary.kind == "train")
        self._rollouts = len(driven)
        self._evaluated_at = max((s.steps_before for s in driven if s.kind == "eval"), default=0)
        self._rescues = self._unawaited = 0

    @property
    def finished(self) -> bool:
        return self.steps >= self._config.total_steps

    def drive(self) -> Rollout:
        """Drive and record the run's next rollout, or the one that a person is driving.

        Raises Interruption where the car can't be reset.
        """
        try:
            return self.record(*self._next(), on_step=self._need_a_policy)
        except PersonIsDriving:
            return self.follow_person()

    def follow_person(self) -> Rollout:
        """Record the rollout that a person is driving."""
        assert self.person
        return self.record("train", NobodyDriver(), self._steps_left, self.person)

    def record(
        self,
        kind: Kind,
        driver: Driver,
        max_steps: float,
        env: CarEnv | None = None,
        on_step: OnStep = lambda so_far: None,
        **where: Any,
    ) -> Rollout:
        """Raises BagError, with the car stopped and its bag finished, on a nearly full disk.

        ``where`` is the ``seed`` or the ``state`` that the simulator starts from.
        """
        env = env or self._env
        start: Start | None = None
        first: list[Any] = []

        def record(so_far: Rollout) -> None:
            nonlocal start
            step = so_far.step(len(so_far))
            if step.asked is None:  # held back, so that a rollout with no step leaves no bag
                self._rescues += so_far.env_infos[0]["rescues"]
                first[:] = step, env.reading.messages
                on_step(so_far)
                return
            if start is None:
                start = self._start(kind, so_far, human=env is self.person)
                self.last_bag = self._folders[kind] / start.id
                self.recorder.begin(self.last_bag, start, first[1][0].time_ns - 1)
                self.recorder.add(*first)
            self.recorder.add(step, env.reading.messages)
            if self.recorder.lacks_room:
                raise Interruption("fault", self.recorder.lacks_room)
            # The simulator can outrun the disk, and loses nothing by waiting for it.
            self._unawaited += bool(so_far.states)
            if self._unawaited == MAX_WAITING_STEPS // 5:
                self.recorder.wait()
                self._unawaited = 0
            on_step(so_far)

        self.last_bag = None
        self._need_room()
        result = run_episode(env, driver, self._rng, max_steps=max_steps, on_step=record, **where)
        if start:
            self._finish(Summary.of(start, result.episode, result.reason), driver)
        self._need_room()
        return result

    def _need_a_policy(self, so_far: Rollout) -> None:
        if why := self.explorer.why_stand:
            raise Interruption("fault", why)

    def _need_room(self) -> None:
        if lack := self.recorder.lacks_room:
            raise BagError(f"{lack}. Nothing was deleted; make room, and start again")

    @property
    def _steps_left(self) -> float:
        return self._config.total_steps - self.steps

    def _next(self) -> tuple[Kind, Driver, float]:
        every, policy = self._config.sampler.eval_every_steps, self.explorer.policy
        if policy and every and self.steps // every > self._evaluated_at // every:
            return "eval", policy, self._config.sampler.eval_steps
        self.explorer.steps_before = self.steps
        return "train", self.explorer, self._steps_left

    def _start(self, kind: Kind, rollout: Rollout, *, human: bool) -> Start:
        origin = None
        if rollout.states:
            settings = self._config.model_dump(include=set(Origin.model_fields))
            origin = Origin(**settings, state=rollout.states[0].tolist())
        self._rollouts += 1
        rescues, self._rescues = self._rescues, 0
        return Start(
            id=f"{self._rollouts:06d}-{self._rng.bytes(8).hex()}",
            kind=kind,
            simulated=self.simulated,
            namespace=self._config.car.namespace,
            step_s=self._config.step_s,
            max_steer_rad=self._config.car.max_steer_rad,
            steps_before=self.steps,
            rescues=rescues,
            human=human,
            profile=self._env.car.profile,
            origin=origin,
        )

    def _finish(self, summary: Summary, driver: Driver) -> None:
        self.recorder.finish(summary)
        if summary.kind == "train":
            self.steps += summary.steps
        else:
            self._evaluated_at = self.steps
        version = summary.policy_versions[-1]
        if version or summary.human:
            who = f"policy {version}, " if version else "a person, "
        else:
            who = "random, " * isinstance(driver, Explorer | RandomDriver)
        log.log(
            self.log_level,
            "%s %d: %5.1f m, %s%s; %sstep %d",
            "rollout" if summary.kind == "train" else "evaluation",
            self._rollouts,
            summary.metres,
            _ENDINGS[summary.end],
            f" ({summary.reason})" if summary.reason else "",
            who,
            self.steps,
        )
