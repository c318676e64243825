"""The driver's questions to the car's operator, and the services that answer them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.messages import String, named
from rc_car_rl.ros.link import LATCHED, NEWEST, Link

_STATUS_EVERY_S = 0.2
# Each service has the questions that it answers, whether its answer is yes, and its reply.
_ANSWERS = {
    "continue": (("wedged", "ready", "retry"), True, "going on"),
    "keep": (("keep",), True, "keeping the rollout"),
    "discard": (("keep",), False, "discarding the rollout"),
}


class Questions:
    """The status repeats the question, since a latched one outlasts a sampler that is killed."""

    def __init__(self, link: Link, gate_reasons: Callable[[], list[str]]) -> None:
        self._link, self._gate_reasons = link, gate_reasons
        self._requests = link.outbox(topics.OPERATOR_REQUEST, LATCHED)
        self._status = link.outbox(topics.SAMPLER_STATUS, NEWEST)
        self._question, self._status_due_s = "", 0.0
        self.answer: bool | None = None
        self.facts: Callable[[], dict[str, float]] = dict  # for the status
        for verb, service in topics.ANSWERS.items():
            link.serve(service, partial(self._on_answer, verb))
        link.chores.append(self._publish_status)

    def asked(self) -> str:
        """Return the question that awaits an answer, or nothing."""
        return self._question

    @contextmanager
    def asking(self, question: str) -> Iterator[None]:
        self._question, self.answer = question, None
        self._requests.send(String(question))
        try:
            yield
        finally:
            self._question = ""
            self._requests.send(String(""))

    def poll(self) -> bool | None:
        """Return the answer so far, for a caller that isn't waiting on the car meanwhile."""
        self._link.wait([], 0)
        if self.answer is not None:  # its reply goes out in the next wait, and there may be none
            self._link.wait([], 0)
        return self.answer

    def refusal(self) -> str:
        """Return why the car can't be told to go on just now, or nothing where it can."""
        if reasons.ESTOP in self._gate_reasons():
            return "the e-stop is latched; release it and arm, and then continue"
        return ""

    def _on_answer(self, verb: str) -> tuple[bool, str]:
        questions, answer, reply = _ANSWERS[verb]
        if verb == "continue" and (refusal := self.refusal()):
            return False, refusal
        if self._question not in questions:
            what = " for that" if self._question else ""
            return False, f"the car was not waiting{what}"
        self._question, self.answer = "", answer
        return True, reply

    def _publish_status(self) -> None:
        if (now_s := time.monotonic()) >= self._status_due_s:
            self._status_due_s = now_s + _STATUS_EVERY_S
            if self._status.publisher.get_subscription_count():
                self._status.send(named(time.time_ns(), self.facts(), self._question))
