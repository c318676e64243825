"""Just driving: the sampler keeps its totals, and the last seconds before a crash or a takeover."""

import math
import sys
from collections import deque
from functools import partial
from itertools import count
from typing import Any

from rc_car_rl.bags.held_messages import HeldMessages
from rc_car_rl.bags.stints import StintCounter
from rc_car_rl.car.codec import codec_of
from rc_car_rl.core.errors import Interruption, PersonIsDriving, PolicyError
from rc_car_rl.driving.rollout import Rollout, run_episode
from rc_car_rl.driving.rollout_log import log_drive
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.policy.driver import DriverDecision, PerCarDriver
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.totals import Totals, totals_of

CLIP_S = 30.0
_SAVE_EVERY_S = 5.0

_Clip = deque[HeldMessages]  # of each of a rollout's newest observations


class DeployedSampler(Sampler):
    """It drives its policy as it is, for as long as that takes it. A person's drives are kept."""

    def __init__(self, run: RunDir, *arguments: Any, **keywords: Any) -> None:
        self._run, self._totals = run, totals_of(run)
        super().__init__(*arguments, **keywords)
        # A run that has had its minutes has finished learning, and may now drive for any time.
        self._steps_to_go = super()._steps_left if super()._steps_left > 0 else math.inf
        # No bag grows with the rollout, so nothing calls for a stop, which would also cut a clip.
        self._env.config = self._env.config.model_copy(update={"max_rollout_steps": sys.maxsize})

    @property
    def _steps_left(self) -> float:
        return self._steps_to_go

    def drive(self) -> Rollout:
        """Drive until something ends the rollout, and return as much of it as a clip holds."""
        try:
            rollout = self._just_drive()
        except PersonIsDriving:
            return self.follow_person()
        self._remember(rollout)
        return rollout

    def _just_drive(self) -> Rollout:
        env, step_s = self._env, self._config.step_s
        clip_steps, codec = round(CLIP_S / step_s), codec_of(env.car.profile)
        clip: _Clip = deque(maxlen=clip_steps + 1)
        numbers = count()
        counter = StintCounter(step_s, env.car.profile.wheelbase_m)
        save_every = max(round(_SAVE_EVERY_S / step_s), 1)

        def on_step(so_far: Rollout) -> None:
            if not len(so_far):
                self._rescues += so_far.env_infos[0]["rescues"]
            else:
                self._steps_to_go -= 1
            counter.add(step := so_far.step(len(so_far)))
            clip.append(held := HeldMessages(env.reading.messages))
            self.recorder.later(partial(held.pack, step.inputs.get("image"), codec))
            if len(so_far) > clip_steps:
                so_far.forget_first_step()
            if next(numbers) % save_every == 0 and len(so_far):
                self._save(self._totals.plus(counter.stints(), simulated=self.simulated))
            self._check_recorder(can_wait=bool(so_far.states))
            self._check_policy(so_far)
            if self.finished:
                raise Interruption("shutdown", "its minutes are over")

        self.last_bag = None
        self._check_room()
        driver = PerCarDriver(partial(self._decide, self._learning(PerCarDriver(self._by_policy))))
        rollout = run_episode(env, driver, self._rng, max_steps=math.inf, on_step=on_step)
        if stints := counter.stints(rollout.end, rollout.reason):
            self._totals = self._totals.plus(stints, simulated=self.simulated)
            self._save(self._totals)
            if stints[-1].crashes or stints[-1].takeovers:
                self._write(rollout, clip)
            log_drive(stints, rollout, self.last_bag)
        self._check_room()
        return rollout

    def _by_policy(self, *arguments: Any) -> DriverDecision:
        if not (driver := self._policies.driver):
            raise PolicyError("there is no policy to drive with")
        return driver.decide(*arguments)

    def _save(self, totals: Totals) -> None:
        self.recorder.later(partial(totals.save, self._run))

    def _write(self, rollout: Rollout, clip: _Clip) -> None:
        start = self._start("train", rollout, human=False).model_copy(update={"is_clip": True})
        self.last_bag = self._folders["train"] / start.id
        self.recorder.begin(self.last_bag, start, clip[0].first_ns - 1)
        for index, messages in enumerate(clip):
            self.recorder.add(rollout.step(index), messages)
        self._finish(start, rollout)
