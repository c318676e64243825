"""The trainer node: learns from the run's bags as they finish, and publishes policies."""

import logging
import re
import shlex
import time

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import message_class
from rc_car_rl.core.config.fields import NAMESPACE_PATTERN
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import expanded
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.ros.link import LATCHED, Link, Outbox
from rc_car_rl.ros.node import NodeSetup
from rc_car_rl.training.trainer import open_trainer

log = logging.getLogger(__name__)

_INGEST_EVERY_S = 0.5

_Bytes = message_class(topics.TYPES[topics.POLICY])
_Layout = message_class("std_msgs/msg/MultiArrayLayout")


def work(setup: NodeSetup) -> None:
    link = setup.link
    policy_topics = _PolicyTopics(link)
    is_mock = bool(setup.guard)
    with open_trainer(setup.run, setup.config, policy_topics.publish, simulated=is_mock) as trainer:
        _preload(setup)
        ingest_due_s = 0.0
        while not link.stop.is_set():
            if time.monotonic() >= ingest_due_s:
                trainer.ingest(link.stop)
                for namespace in trainer.catalog.cars:
                    policy_topics.add(namespace)
                ingest_due_s = time.monotonic() + _INGEST_EVERY_S
            has_work = trainer.has_started and trainer.updates_owed > 0
            if has_work:
                trainer.update()
            link.wait([], 0 if has_work else _INGEST_EVERY_S)
    policy_topics.flush()


def _preload(setup: NodeSetup) -> None:
    """Ingest the ``preload`` folders. A bad one must not keep the trainer from the cars' bags."""
    try:
        if paths := [expanded(word) for word in shlex.split(setup.parameters["preload"])]:
            reading = ReadOptions(setup.config)
            report = ingest(find_recordings(paths), setup.run, reading, stop=setup.link.stop)
            for line in report.lines():
                log.info("preload: %s", line)
    except (RcCarError, ValueError) as error:
        log.warning("not preloading: %s", error)


class _PolicyTopics:
    """The policy topics: the config's own, and one for each car whose bags have arrived."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._outboxes: dict[str, Outbox] = {}
        self._newest = None
        self.add(link.namespace)

    def add(self, namespace: str) -> None:
        name = topics.full_name(namespace, topics.POLICY)
        if name not in self._outboxes and re.fullmatch(NAMESPACE_PATTERN, namespace):
            self._outboxes[name] = outbox = self._link.outbox(topics.POLICY, LATCHED, name)
            if self._newest:
                outbox.send(self._newest)

    def publish(self, policy: bytes) -> None:
        self._newest = _Bytes(_Layout([], 0), np.frombuffer(policy, np.uint8))
        for outbox in self._outboxes.values():
            outbox.send(self._newest)

    def flush(self) -> None:
        for outbox in self._outboxes.values():
            outbox.flush()
