"""The page's buttons, as calls to the car's services.

A stop is repeated until it is confirmed, and a request to go is refused when it comes late.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from rc_car_rl.car import topics
from rc_car_rl.car.switches import SPEED_CAP
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.dashboard.live import Live, number_in
from rc_car_rl.dashboard.situation import SEVERAL_GATES

PATIENCE_S, AGAIN_EVERY_S = 3.0, 0.25
LATE_AFTER_S = 3.0
# By then the sampler's status has told whether it took the answer before.
ANSWER_AGAIN_EVERY_S = 1.0
# The other gates get this long once one has replied. The page gives a try at an e-stop 2 s.
OTHERS_PATIENCE_S = 1.0
_LOOK_EVERY_S = 0.005

_STOPS = "estop", "disarm"


@dataclass
class Call:
    """A call to every node that serves ``service``. The node's thread adds each one's reply."""

    service: str
    parameters: dict[str, float] | None = None
    replies: list[tuple[bool, str]] = field(default_factory=list)  # whether it worked, and words
    is_wanted: bool = True  # once it is not, it must not be sent

    @property
    def is_stop(self) -> bool:
        return self.service in (topics.VERBS[verb] for verb in _STOPS)


class NoAnswer(RcCarError):
    """It is not known whether the car did as it was told."""


class Controls:
    """Works the car. ``seen_s`` is the ``time_s`` of the state that the person was looking at."""

    def __init__(self, live: Live, send: Callable[[Call], None]) -> None:
        self._live, self._send = live, send
        self._stopped_s = -math.inf

    async def press(self, verb: str, seen_s: float | None) -> str:
        """Return the car's reply. Raise RcCarError where there is none, or it is a refusal."""
        service = topics.VERBS[verb]
        if verb in _STOPS:
            self._stopped_s = self._live.now_s()
            return await self._stop(service)
        self._refuse_if_unsafe(seen_s)
        if seen_s is not None and seen_s <= self._stopped_s and verb not in ("keep", "discard"):
            raise RcCarError("somebody has stopped the car since; look again first")
        if verb in topics.SWITCHES and not self._live.gate:
            raise RcCarError("the safety_gate is silent")
        try:
            return await (self._answer if verb in topics.ANSWERS else self._ask)(service)
        except NoAnswer:
            # A gate that was only held up would otherwise act on it at any later time.
            if verb in ("arm", "continue"):
                await self.press("disarm", None)
                raise RcCarError("that got no answer, so the gate is disarmed") from None
            raise

    async def cap_speed(self, speed_mps: float, seen_s: float | None) -> str:
        self._refuse_if_unsafe(seen_s)
        await self._ask(topics.GATE_SET, {SPEED_CAP: speed_mps}, AGAIN_EVERY_S)
        top_mps = number_in((self._live.gate or {}).get("max_speed_mps"))
        if top_mps is None:
            return "the speed cap is set"
        if speed_mps > top_mps:
            return f"the speed cap is {top_mps:g} m/s, the most that the config allows"
        return f"the speed cap is {speed_mps:g} m/s"

    async def set_goal(self, parameters: dict[str, float], seen_s: float | None) -> str:
        self._refuse_if_unsafe(seen_s)
        await self._ask(topics.SAMPLER_SET, parameters, AGAIN_EVERY_S)
        return "the goal is set"

    def _refuse_if_unsafe(self, seen_s: float | None) -> None:
        if self._live.gate_count > 1:  # a call would reach them all
            raise RcCarError(SEVERAL_GATES)
        # Over bad Wi-Fi a request can arrive long after its sender has walked up to the car.
        if seen_s is not None and not 0 <= self._live.now_s() - seen_s <= LATE_AFTER_S:
            raise RcCarError("that took too long to get here, so it was not done")

    async def _stop(self, service: str) -> str:
        """Send a stop, which is done only once every gate in the namespace has confirmed it."""
        replies = await self._replies(service, None, AGAIN_EVERY_S)
        message = _message_in(replies, service)
        gates = self._live.gate_count
        if len(replies) < gates:
            raise NoAnswer(
                f"only {len(replies)} of {gates} gates confirmed it; "
                "one that was killed counts for 20 s"
            )
        return message if len(replies) == 1 else f"{message}: all {len(replies)} gates confirmed it"

    async def _answer(self, service: str) -> str:
        """Answer the sampler's question for as long as it stands, and never the next one.

        The answer is repeated, since a new sampler can miss a call or fail to reply.
        """
        if not (question := self._live.question):
            return await self._ask(service)
        stopped_s = self._stopped_s

        def is_taken() -> bool:
            return self._live.question not in (question, None)

        replies = await self._replies(
            service, None, ANSWER_AGAIN_EVERY_S, lambda: is_taken() or self._stopped_s > stopped_s
        )
        if not replies and is_taken() and self._stopped_s == stopped_s:
            return "the car is no longer waiting"
        return _message_in(replies, service)

    async def _ask(
        self, service: str, parameters: dict[str, float] | None = None, again_s: float = math.inf
    ) -> str:
        return _message_in(await self._replies(service, parameters, again_s), service)

    async def _replies(
        self,
        service: str,
        parameters: dict[str, float] | None,
        again_s: float,
        is_over: Callable[[], bool] = lambda: False,
    ) -> list[tuple[bool, str]]:
        """Return the replies to a call, which is made every ``again_s`` since one can get lost.

        A reply doesn't say whose it is, so only those to one and the same call are counted.
        """
        calls: list[Call] = []
        clock = asyncio.get_running_loop().time
        due_s, give_up_s = clock(), clock() + PATIENCE_S
        try:
            while True:
                if clock() >= due_s:
                    due_s = clock() + again_s
                    calls.append(Call(service, parameters))
                    self._send(calls[-1])
                await asyncio.sleep(_LOOK_EVERY_S)
                if replies := max((call.replies.copy() for call in calls), key=len):
                    if not calls[0].is_stop or len(replies) >= self._live.gate_count:
                        return replies
                    give_up_s = min(give_up_s, clock() + OTHERS_PATIENCE_S)
                if clock() > give_up_s or is_over():
                    return replies
        finally:
            for call in calls:
                call.is_wanted = False


def _message_in(replies: list[tuple[bool, str]], service: str) -> str:
    if not replies:
        raise NoAnswer(f"nobody answers {service}")
    for success, message in replies:
        if not success:
            raise RcCarError(message)
    return replies[0][1]
