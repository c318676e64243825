"""The trainer node: learns from the run's bags as they finish, and publishes policies."""

import time

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import message_class
from rc_car_rl.ros.link import LATCHED
from rc_car_rl.ros.node import Setup
from rc_car_rl.training.trainer import open_trainer

_INGEST_EVERY_S = 0.5

_Bytes = message_class(topics.TYPES[topics.POLICY])
_Layout = message_class("std_msgs/msg/MultiArrayLayout")


def work(setup: Setup) -> None:
    link = setup.link
    policies = link.outbox(topics.POLICY, LATCHED)

    def publish(policy: bytes) -> None:
        policies.send(_Bytes(_Layout([], 0), np.frombuffer(policy, np.uint8)))

    with open_trainer(setup.run, setup.config, publish) as trainer:
        ingest_due_s = 0.0
        while not link.stop.is_set():
            if time.monotonic() >= ingest_due_s:
                trainer.ingest(link.stop)
                ingest_due_s = time.monotonic() + _INGEST_EVERY_S
            has_work = trainer.has_started and trainer.updates_owed > 0
            if has_work:
                trainer.update()
            link.wait([], 0 if has_work else _INGEST_EVERY_S)
    policies.flush()
