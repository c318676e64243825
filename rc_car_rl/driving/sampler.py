"""Driving rollout after rollout into bags."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.format import Kind, Origin, Start, Summary
from rc_car_rl.bags.recorder import MAX_WAITING_STEPS, Recorder
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Pace, Step
from rc_car_rl.core.errors import BagError, Interruption, PersonIsDriving
from rc_car_rl.core.observation import HEADING, SPEED, inputs_of
from rc_car_rl.driving.choice import ids_of, with_choice
from rc_car_rl.driving.gentle import Record
from rc_car_rl.driving.rollout import OnStep, Rollout, run_episode
from rc_car_rl.driving.rollout_log import log_rollout
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import NO_DRIVER, Driver, DriverDecision, DriverState, PerCarDriver
from rc_car_rl.policy.explore import exploring_driver
from rc_car_rl.policy.hazard_map import HazardMap
from rc_car_rl.policy.pacing import held_to
from rc_car_rl.run.directory import RunDir, bags_in

log = logging.getLogger(__name__)

_FIRST_STEPS = 50


class PolicySource(Protocol):
    """Where a sampler finds its policy. Another thread may change either answer at any time."""

    @property
    def driver(self) -> Driver | None:
        """The policy to drive with, or None to drive at random."""

    @property
    def why_stand(self) -> str:
        """A reason, if there is one, that ends the rollout and lets no other start."""

    @property
    def ids(self) -> Mapping[int, str]:
        """The id of the file that drives under each version, where that is known."""


class FixedPolicy(NamedTuple):
    """A source whose policy never changes."""

    driver: Driver | None = None
    why_stand: str = ""
    ids: Mapping[int, str] = {}


class Sampler:
    """It carries on from ``driven``, the run's earlier rollouts: the bags are its only record.

    ``person`` is the environment in which a person's driving is recorded, and ``log_level`` is
    that of each rollout's line in the log.
    """

    def __init__(
        self,
        env: CarEnv,
        folders: Mapping[Kind, Path],
        driven: Sequence[Summary],
        *,
        simulated: bool,
        rng: np.random.Generator,
        policies: PolicySource | None = None,
        person: CarEnv | None = None,
        log_level: int = logging.INFO,
    ) -> None:
        self._env, self._config, self._folders = env, env.config, folders
        self._policies = policies or FixedPolicy()
        self._person = person
        self._log_level = log_level
        self._rng = env.np_random = rng
        self.simulated = simulated
        # A mock may come up after its driver, and is then known only by a bag's start.
        self.is_mock: Callable[[], bool] = lambda: False
        self.keeps_frames = True  # in the rollouts that it returns, besides their bags
        self.recorder = Recorder(folders["train"], env.config.sampler.min_free_mb)
        self.last_bag: Path | None = None
        self.last_decision: DriverDecision | None = None  # set before its command goes out
        self.steps = sum(summary.steps for summary in driven if summary.kind == "train")
        self._rollouts = len(driven)
        self._evaluated_at = max((s.steps_before for s in driven if s.kind == "eval"), default=0)
        self._rescues = self._unawaited_steps = 0
        self._record = Record(driven, env.config)
        self._hazards: HazardMap | None = None  # as the last rollout left them

    @property
    def finished(self) -> bool:
        return self._steps_left <= 0

    def drive(self) -> Rollout:
        """Drive and record the run's next rollout, or the one that a person is driving.

        Raise Interruption where the car can't be reset.
        """
        try:
            kind, driver, steps = self._next()
            rollout = self.record(kind, self._learning(driver), steps, on_step=self._check_policy)
        except PersonIsDriving:
            return self.follow_person()
        self._remember(rollout)
        return rollout

    def follow_person(self) -> Rollout:
        """Record the rollout that a person is driving."""
        assert self._person
        return self.record("train", NO_DRIVER, self._steps_left, self._person)

    def record(
        self,
        kind: Kind,
        driver: Driver,
        max_steps: float,
        env: CarEnv | None = None,
        on_step: OnStep = lambda so_far: None,
        **where: Any,
    ) -> Rollout:
        """Drive one rollout into a bag. ``where`` is the simulator's ``seed`` or ``state``.

        On a nearly full disk, raise BagError with the car stopped and its bag finished.
        """
        env = env or self._env
        start: Start | None = None
        first: tuple[Step, list[Message]]

        def write_step(so_far: Rollout) -> None:
            nonlocal start, first
            step = so_far.step(len(so_far))
            if step.asked is None:  # It is held back, so that a rollout with no step leaves no bag.
                self._rescues += so_far.env_infos[0]["rescues"]
                first = step, env.reading.messages
                on_step(so_far)
                return
            if start is None:
                start = self._start(kind, so_far, human=env is self._person)
                self.last_bag = self._folders[kind] / start.id
                first_step, messages = first
                self.recorder.begin(self.last_bag, start, messages[0].time_ns - 1)
                self.recorder.add(first_step, messages)
            self.recorder.add(step, env.reading.messages)
            if not self.keeps_frames:
                so_far.forget_frames(-2)
            self._check_recorder(can_wait=bool(so_far.states))
            on_step(so_far)

        self.last_bag = None
        self._check_room()
        noting = PerCarDriver(partial(self._decide, driver))
        result = run_episode(
            env, noting, self._rng, max_steps=max_steps, on_step=write_step, **where
        )
        if start:
            summary = self._finish(start, result)
            log_rollout(self._log_level, summary, result, self._rollouts, self.steps)
        self._check_room()
        return result

    def _learning(self, driver: Driver) -> Driver:
        """Return the driver with the last rollout's map, and held to the speed that is earned."""
        config, hazards, metres = self._config, self._hazards, 0.0
        self._hazards = None

        def decide(
            state: DriverState, observation: Any, rng: np.random.Generator
        ) -> DriverDecision:
            nonlocal metres
            now = inputs_of(observation)["state"]
            metres += abs(float(now[SPEED])) * config.step_s
            if not state.step:
                may_check = bool(config.planner.memory_m) and not config.sampler.policy
                state = replace(state, may_check=may_check, hazards=self._carried(hazards, now))
            decision = driver.decide(state, observation, rng)
            if decision.state.hazards is state.hazards:  # Nothing has kept it up to date.
                decision = replace(decision, state=replace(decision.state, hazards=None))
            return held_to(self._record.earned_mps(metres), decision, config)

        return PerCarDriver(decide)

    def _remember(self, rollout: Rollout) -> None:
        """Keep the map for the next rollout, with the place of a crash on it."""
        last = self.last_decision
        if rollout.end in ("collision", "timeout") and last and (hazards := last.state.hazards):
            end = inputs_of(rollout.observations[-1])["state"]
            if rollout.end == "collision":
                way = -1 if last.intent.pace is Pace.BACKING else 1
                self._hazards = hazards.crashed(end, way, self._config)
            else:
                self._hazards = hazards.driven_to(end, self._config)

    def _carried(self, hazards: HazardMap | None, now: NDArray[Any]) -> HazardMap | None:
        """Return the map after the reset, or None where nothing says how that moved the car."""
        if not hazards or (moved_m := self._env.moved_m) is None:
            return None
        if moved_m < 0 and now[HEADING] == hazards.states[-1, HEADING]:  # It has no heading sensor.
            return None
        return hazards.reset_to(now, moved_m, self._config)

    def _decide(
        self, driver: Driver, state: DriverState, observation: Any, rng: np.random.Generator
    ) -> DriverDecision:
        decision = driver.decide(state, observation, rng)
        info = {**decision.info, "policy_id": self._policies.ids.get(decision.version, "")}
        self.last_decision = replace(decision, info=info)
        return self.last_decision

    def _check_recorder(self, *, can_wait: bool) -> None:
        if self.recorder.lacks_room:
            raise Interruption("fault", self.recorder.lacks_room)
        # The simulator can outrun the disk, and loses nothing by waiting for it.
        if can_wait:
            self._unawaited_steps += 1
        if self._unawaited_steps == MAX_WAITING_STEPS // 5:
            self.recorder.wait()
            self._unawaited_steps = 0

    def _check_policy(self, so_far: Rollout) -> None:
        if why := self._policies.why_stand:
            raise Interruption("fault", why)

    def _check_room(self) -> None:
        if lack := self.recorder.lacks_room:
            raise BagError(f"{lack}. Nothing was deleted; make room, and start again")

    @property
    def _steps_left(self) -> float:
        return self._config.total_steps - self.steps

    def _next(self) -> tuple[Kind, Driver, float]:
        every = 0 if self._config.sampler.policy else self._config.sampler.eval_every_steps
        policy = self._policies.driver
        if policy and every and self.steps // every > self._evaluated_at // every:
            return "eval", policy, self._config.sampler.eval_steps
        explorer = exploring_driver(self._config, lambda: self._policies.driver, self.steps)
        if not (self._config.observation.has_scan or (policy and policy.is_pretrained)):
            return "train", explorer, self._steps_left
        # No crash ends such a car's first rollouts, and the trainer sees only finished ones.
        return "train", explorer, min(self._steps_left, max(_FIRST_STEPS, self.steps // 2))

    def _start(self, kind: Kind, rollout: Rollout, *, human: bool) -> Start:
        origin = None
        if rollout.states:
            settings = self._config.model_dump(include=set(Origin.model_fields))
            origin = Origin(**settings, state=rollout.states[0].tolist())
        self._rollouts += 1
        self.simulated |= self.is_mock()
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
            lens=self._env.car.lens,
        )

    def _finish(self, start: Start, rollout: Rollout) -> Summary:
        summary = Summary.of(start, rollout.episode, rollout.reason)
        self.recorder.finish(summary)
        self._record.add(summary)
        if summary.kind == "train":
            self.steps += summary.steps
        else:
            self._evaluated_at = self.steps
        return summary


def resume_sampler(
    run: RunDir,
    env: CarEnv,
    seed: int | None,
    *,
    simulated: bool,
    policies: PolicySource | None = None,
    person: CarEnv | None = None,
    make: Callable[..., Sampler] = Sampler,
) -> Sampler:
    """Return a sampler that carries on where the run's bags end."""
    run.recover_bags()
    driven = run.driven()
    # The seed includes the count of folders, so a resumed run repeats no draw and no bag id.
    folders = len(bags_in(*run.drives.values(), run.quarantine, run.discarded))
    rng = np.random.default_rng(None if seed is None else (seed, folders))
    sampler = make(
        env, run.drives, driven, simulated=simulated, rng=rng, policies=policies, person=person
    )
    if sampler.steps:
        log.info("resuming at step %d", sampler.steps)
    return sampler


@contextmanager
def sampler_in(
    run: RunDir, env: CarEnv, config: Config, *, trains: bool, policy: object = None
) -> Iterator[Sampler]:
    """Hold the run in the sampler node's place. Only one that ``trains`` changes its config.

    Where the opened ``policy`` that is to drive is a file, its rollouts go into its record.
    """
    if simulated := env.car.is_simulated:
        run.refuse_real_drives()
    with run.held_by("sampler"):
        if trains or not run.has_config:
            run.adopt(with_choice(run, config), drives=True)
        seed = None if env.state is None else config.seed
        policies = FixedPolicy(ids=ids_of(run, policy))
        sampler = resume_sampler(run, env, seed, simulated=simulated, policies=policies)
        sampler.is_mock = lambda: env.car.is_simulated
        with closing(sampler.recorder):
            yield sampler
