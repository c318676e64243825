"""Publishes the newest plan, the remembered map and the reason for the car's speed."""

import time
from collections.abc import Callable

from rc_car_rl.core.car import Clock
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Pace
from rc_car_rl.core.view import View
from rc_car_rl.dashboard.plan_messages import TOPICS, message_on
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.policy.driver import DriverDecision
from rc_car_rl.ros.link import NEWEST, Link

_REPEAT_EVERY_S = 0.25


class PlanView:
    """It publishes as a chore, after the command has gone out, and only while someone listens.

    ``view`` gives the measured view of the policy at the wheel, and ``question`` what the car asks
    of a person.
    """

    def __init__(
        self,
        link: Link,
        clock: Clock,
        config: Config,
        sampler: Sampler,
        view: Callable[[], View | None],
        question: Callable[[], str],
    ) -> None:
        self._clock, self._config, self._sampler = clock, config, sampler
        self._view, self._question = view, question
        self._outboxes = {topic: link.outbox(topic, NEWEST) for topic in TOPICS}
        self._shown: DriverDecision | None = None
        self._shown_s = 0.0

    def publish(self) -> None:
        decision = self._sampler.last_decision
        if not decision or (decision is self._shown and not self._is_due_again(decision)):
            return
        self._shown, self._shown_s = decision, time.monotonic()
        for topic, outbox in self._outboxes.items():
            if outbox.publisher.get_subscription_count():
                now_ns = self._clock.now_ns()
                if message := message_on(topic, decision, self._view(), self._config, now_ns):
                    outbox.send(message)

    def _is_due_again(self, decision: DriverDecision) -> bool:
        """Whoever is called to a stuck car wants to see what it believes is in its way."""
        is_waiting = decision.intent.pace is Pace.STUCK and self._question() == "wedged"
        return is_waiting and time.monotonic() - self._shown_s >= _REPEAT_EVERY_S
