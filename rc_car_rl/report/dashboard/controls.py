"""The page's buttons, as calls to the car's services. A stop is insisted on; a go is never late."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future

from rc_car_rl.car import topics
from rc_car_rl.car.switches import SPEED_CAP
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.report.dashboard.live import Live, number_in
from rc_car_rl.report.dashboard.situation import SEVERAL_GATES

PATIENCE_S, AGAIN_EVERY_S = 3.0, 0.25
LATE_AFTER_S = 3.0

_STOPS = "estop", "disarm"

# Calls a service, with the parameters to set if it takes any. The result is whether that worked
# and the reply. A call that finds nobody is dropped, and never gets a result.
Call = Callable[[str, dict[str, float] | None], Future[tuple[bool, str]]]


class NoAnswer(RcCarError):
    """It is not known whether the car did as it was told."""


class Controls:
    """``seen_s`` is the ``time_s`` of the state that the person was looking at."""

    def __init__(self, live: Live, call: Call) -> None:
        self._live, self._call = live, call
        self._stopped_s = self._capped_s = -math.inf
        self._cap: dict[str, float] = {}

    async def press(self, verb: str, seen_s: float | None) -> str:
        """Returns the reply. Raises RcCarError where there is none, or it is a refusal."""
        service = topics.VERBS[verb]
        if verb in _STOPS:
            self._stopped_s = self._live.now_s()
            return await self._ask(service, insists=True)
        self._refuse_if_unsafe(seen_s)
        if seen_s is not None and seen_s <= self._stopped_s and verb not in ("keep", "discard"):
            raise RcCarError("somebody has stopped the car since; look again first")
        if verb in topics.SWITCHES and not self._live.gate:
            raise RcCarError("the safety_gate is silent")
        try:
            return await self._ask(service)
        except NoAnswer:
            # A gate that was only held up would otherwise act on it at any later time.
            if verb in ("arm", "continue"):
                await self.press("disarm", None)
                raise RcCarError("that got no answer, so the gate is disarmed") from None
            raise

    async def cap_speed(self, speed_mps: float, seen_s: float | None) -> str:
        self._refuse_if_unsafe(seen_s)
        await self._ask(topics.GATE_SET, cap := {SPEED_CAP: speed_mps}, insists=True)
        self._cap, self._capped_s = cap, self._live.now_s()
        return f"the speed cap is {speed_mps:g} m/s"

    async def set_goal(self, parameters: dict[str, float], seen_s: float | None) -> str:
        self._refuse_if_unsafe(seen_s)
        await self._ask(topics.SAMPLER_SET, parameters, insists=True)
        return "the goal is set"

    def keep_the_cap(self) -> None:
        """Gives a restarted gate the cap that it had, whoever set that. To be called often."""
        gate, now_s = self._live.gate, self._live.now_s()
        if not gate or now_s - self._capped_s <= 1:  # its status may be from before the change
            return
        if cap_mps := number_in(gate.get(SPEED_CAP)):
            self._cap = {SPEED_CAP: cap_mps}
        elif self._cap:
            self._capped_s = now_s
            self._call(topics.GATE_SET, self._cap)

    def _refuse_if_unsafe(self, seen_s: float | None) -> None:
        if self._live.gates > 1:  # a call would reach them all
            raise RcCarError(SEVERAL_GATES)
        # Over bad Wi-Fi a request can arrive long after its sender has walked up to the car.
        if seen_s is not None and not 0 <= self._live.now_s() - seen_s <= LATE_AFTER_S:
            raise RcCarError("that took too long to get here, so it was not done")

    async def _ask(
        self, service: str, parameters: dict[str, float] | None = None, *, insists: bool = False
    ) -> str:
        """A call can get lost, so one that is harmless to repeat ``insists``."""
        calls: list[asyncio.Future[tuple[bool, str]]] = []
        turn_s = AGAIN_EVERY_S if insists else PATIENCE_S
        try:
            for _ in range(round(PATIENCE_S / turn_s)):
                calls.append(asyncio.wrap_future(self._call(service, parameters)))
                done, _ = await asyncio.wait(calls, timeout=turn_s, return_when="FIRST_COMPLETED")
                if done:
                    success, message = done.pop().result()
                    if not success:
                        raise RcCarError(message)
                    return message
        finally:
            for call in calls:
                call.cancel()
        raise NoAnswer(f"nobody answers {service}")
