"""Writing a trainer's policies into its run, and handing the promoted ones to the cars."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.errors import ConfigError, PolicyError
from rc_car_rl.core.files import stamp_of, write_whole
from rc_car_rl.model.file import Policy, load_policy, pack_policy, policy_of
from rc_car_rl.run.decisions import Verdict, note
from rc_car_rl.run.directory import RunDir, versions_in
from rc_car_rl.training.checkpoint import save_checkpoint
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.promotion import Ruling, newest_comparable

log = logging.getLogger(__name__)

OnPolicy = Callable[[bytes], None]


class Publisher:
    """Numbers and saves a learner's policies, and calls ``on_policy`` with each promoted one."""

    def __init__(self, run: RunDir, config: Config, learner: Learner, on_policy: OnPolicy) -> None:
        self._run, self._config, self._learner, self._on_policy = run, config, learner, on_policy
        self.version = max([run.newest_version(), *versions_in(run.held_back)])  # the last given
        self._last_action = run.own_config(config).action
        self._checked_stamps: object = None

    def save(self, ruling: Ruling, steps: int, holdout: dict[str, float]) -> bytes:
        """Write the learner's policy as the next version, and a checkpoint. Return the policy."""
        self.version += 1
        policy = policy_of(
            self._learner.averaged,
            self._config,
            version=self.version,
            updates=self._learner.updates,
            steps=steps,
            action=self._action(),
            holdout=holdout,
            fits_any_car=self._learner.fits_any_car,
        )
        data, file = pack_policy(policy), self._run.policy_file(self.version)
        # In this order, a kill between the two repeats some updates and loses no policy.
        write_whole(file if ruling.is_promoted else self._run.held_back / file.name, data)
        save_checkpoint(self._learner, self._run.checkpoint, self.version)
        return data

    def announce(self, policy: bytes, ruling: Ruling) -> None:
        """Log the ruling on the policy that was just saved, and hand it on if it is promoted."""
        verdict: Verdict = "promoted" if ruling.is_promoted else "held_back"
        note(self._run.decisions, self.version, policy, verdict, ruling.reason)
        if ruling.is_promoted:
            with suppress(FileNotFoundError):  # a sampler would prefer the fetched one to this
                self._run.fleet_policy.replace(self._run.outdated_fleet_policy)
            self._on_policy(policy)

    def offer_newest(self) -> None:
        """Hand on the newest promoted policy, if it fits the run as it is now."""
        with suppress(PolicyError):  # ``keep_newest_usable`` will make another
            self._load_newest().info.check_fits(self._run.load_config(None, []), "action")
            if file := self._run.promoted_policy():
                self._on_policy(file.read_bytes())

    def keep_newest_usable(self, publish: Callable[[], bool]) -> None:
        """Replace a newest policy that is lost, damaged, or made for other speeds or steering.

        A car with no policy stands still, so no new bags would ever lead to another.
        """
        run, newest = self._run, self._run.newest_version()
        stamps = stamp_of(run.config_file), stamp_of(run.policy_file(newest))
        if stamps == self._checked_stamps or not (newest or run.checkpoint.exists()):
            return
        self._checked_stamps = stamps
        self.version = max(self.version, newest)
        action = self._action()
        try:
            policy = self._load_newest()
        except PolicyError as error:
            log.warning("making the newest policy afresh: %s", error)
            model = self._learner.averaged
            if not publish() and (better := newest_comparable(model, run, self._config)):
                self._promote_again(better, action)
        else:
            if policy.info.action != action and run.promoted_policy():
                self._promote_again(policy, action)

    def _promote_again(self, policy: Policy, action: ActionConfig) -> None:
        """Publish this policy's weights, since the learner's may be held back or withdrawn."""
        self.version += 1
        facts = policy.info.model_dump(include={"updates", "steps", "holdout"})
        again = policy_of(policy.model, self._config, version=self.version, action=action, **facts)
        data = pack_policy(again)
        write_whole(self._run.policy_file(self.version), data)
        reason = f"it has the weights of policy {policy.info.version}, and the run's present action"
        log.info("policy %d: %s", self.version, reason)
        self.announce(data, Ruling(True, reason))

    def _load_newest(self) -> Policy:
        last = self._run.policy_file(self.version)
        if not (last.exists() or (self._run.held_back / last.name).exists()):
            raise PolicyError(f"{last} is missing")
        policy = load_policy(newest_policy_file(self._run))
        policy.info.check_fits(self._config, "observation", "step_s")
        return policy

    def _action(self) -> ActionConfig:
        """Return the run's ``action`` as it is now, since a sampler or a person may change it."""
        try:
            self._last_action = self._run.load_config(None, []).action
        except ConfigError as error:
            log.warning("keeping the action as it was: %s", error)
        return self._last_action


def newest_policy_file(run: RunDir) -> Path:
    """Return the newest promoted policy, which is a withdrawn one only where all of them are."""
    return run.promoted_policy() or run.policy_file(run.newest_version())
