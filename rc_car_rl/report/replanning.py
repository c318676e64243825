"""The plans behind the steps of an older bag, made again by the run's policy of that version."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Intent
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.driving.open_policy import one_thread, opened
from rc_car_rl.run.decisions import decisions_in, digest_of
from rc_car_rl.run.directory import RunDir

if TYPE_CHECKING:
    from rc_car_rl.model.model_driver import ModelDriver


class Replanner:
    def __init__(self, run: RunDir, config: Config) -> None:
        self._run, self._config = run, config
        decisions = decisions_in(run.decisions)
        self._taken = {said.sha256 for said in decisions if said.verdict == "taken"}
        # A trainer on another machine doesn't hear what the sampler took.
        self._trusts_all = not decisions or run.uploads.exists()
        self._driver = lru_cache(4)(self._load)

    def intent(self, episode: Episode, step: int) -> Intent:
        """An empty one where the run lacks the policy that drove."""
        if not (driver := self._driver(int(episode.policy_versions[step]))):
            return Intent()
        first = max(step + 1 - driver.frames, 0)
        history = [episode.observation(index) for index in range(first, step + 1)]
        with one_thread():
            (plan,) = driver.plan_for([history], [None], np.random.default_rng(0))
        return driver.intent_behind(plan)

    def _load(self, version: int) -> "ModelDriver | None":
        if self._config.sampler.policy or not (path := self._run.policy_file(version)).is_file():
            return None
        from rc_car_rl.model.file import Policy  # torch takes seconds
        from rc_car_rl.model.model_driver import ModelDriver

        with suppress(PolicyError):
            policy = (file := opened(path)).unpack()
            has_driven = self._trusts_all or digest_of(file.data) in self._taken
            if has_driven and isinstance(policy, Policy):
                return ModelDriver(policy, self._config)
        return None
