"""The sampler's second thread, which loads the run's policies so that no step waits for one."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.qos import DurabilityPolicy, QoSProfile

from rc_car_rl.car import topics
from rc_car_rl.car.messages import unpack
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.ros.link import Link
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import has_decided_on, policies_stamp

log = logging.getLogger(__name__)

_EVERY_S = 0.1
_RETRY_S = 2.0
# A fleet's policy is on the topic before the uploader has fetched it.
_FETCHED_WITHIN_S = 20.0
_FROM_SEVERAL_TRAINERS = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@contextmanager
def watching_policies(link: Link, run: RunDir, policies: PolicySwitch) -> Iterator[None]:
    done = threading.Event()
    foreign = _ForeignPolicyWarning(link, run)

    def watch() -> None:
        seen, retry_s = None, 0.0
        while not done.wait(_EVERY_S):
            state = policies_stamp(run)
            if state != seen or (policies.why_stand and time.monotonic() > retry_s):
                policies.look()
                seen, retry_s = state, time.monotonic() + _RETRY_S
            foreign.check()

    thread = threading.Thread(target=watch, name="policies")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class _ForeignPolicyWarning:
    """Anyone may publish on the policy topic, so it is heard only to say why that has no effect."""

    def __init__(self, link: Link, run: RunDir) -> None:
        self._run, self._topic = run, link.name_of(topics.POLICY)
        self._inbox = link.inbox(topics.POLICY, _FROM_SEVERAL_TRAINERS)
        self._suspect, self._due_s = b"", math.inf
        self._has_said = False

    def check(self) -> None:
        if self._has_said:
            return
        for message, _ in self._inbox.take():
            policy = unpack(topics.POLICY, message).data.tobytes()
            if self._due_s == math.inf and not has_decided_on(self._run, policy):
                wait_s = _FETCHED_WITHIN_S if self._run.has_had("uploader") else _RETRY_S
                self._suspect, self._due_s = policy, time.monotonic() + wait_s
        if time.monotonic() > self._due_s:
            self._due_s = math.inf
            self._has_said = not has_decided_on(self._run, self._suspect)
            if self._has_said:
                log.warning(
                    "ignoring a policy on %s: it is not from the trainer of %s, and its uploader "
                    "has not fetched it. To follow another run's trainer, give that run as "
                    "upload_to, or as sampler.policy to drive its newest policy",
                    *(self._topic, self._run.path),
                )
