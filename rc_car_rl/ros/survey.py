"""Listens to a car for `doctor`. It publishes none of the car's topics."""

import time
from typing import Any

from rclpy.qos import ReliabilityPolicy

from rc_car_rl.car import topics
from rc_car_rl.car.decode import camera_topics
from rc_car_rl.car.messages import frame_delay_s, unpack
from rc_car_rl.car.reasons import reasons_in
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.doctor.checks import Endpoint, Survey, TopicSurvey
from rc_car_rl.ros.link import (
    CHORES_EVERY_S,
    DISCOVERY_S,
    SENSOR,
    Inbox,
    Link,
    listening_qos,
    ros_type,
)

_BODIES_KEPT, _FRAMES_KEPT = 100, 1


def survey_car(link: Link, config: Config, seconds: float) -> Survey:
    link.use_car(config.car)
    codec = link.codec
    types = {stream.topic: stream.type for stream in config.car.profile.streams().values()}
    types |= dict.fromkeys(config.joystick.topics, topics.JOY) | {topics.GATE_APPLIED: topics.NAMED}
    found, inboxes = {topic: TopicSurvey() for topic in types}, {}
    for topic, type_name in types.items():
        try:
            ros_type(type_name)
        except RcCarError as error:
            found[topic].type_problem = str(error)
            continue
        if topic not in codec.written:  # a mock's gate stops for a new listener there
            stream = codec.heard.get(topic)
            inboxes[topic] = link.inbox(
                topic, listening_qos(stream) if stream else SENSOR, type_name
            )
    # Discovery gets all its time, since a second writer of commands may be found last.
    _listen(link, inboxes, {topic: TopicSurvey() for topic in types}, DISCOVERY_S)
    _listen(link, inboxes, found, seconds)
    node, graph = link.node, {}
    for topic, heard in found.items():
        heard.publishers = _endpoints(node.get_publishers_info_by_topic(link.name_of(topic)))
        if topic in codec.written:
            heard.subscribers = _endpoints(
                node.get_subscriptions_info_by_topic(link.name_of(topic))
            )
    for name, _ in node.get_topic_names_and_types():
        if publishers := _endpoints(node.get_publishers_info_by_topic(name)):
            graph[name] = [endpoint.type for endpoint in publishers]
    answers = found[topics.GATE_APPLIED].bodies
    gate_reasons = reasons_in(unpack(topics.GATE_APPLIED, answers[-1])) if answers else None
    return Survey(seconds, found, graph, gate_reasons)


def _listen(
    link: Link, inboxes: dict[str, Inbox], found: dict[str, TopicSurvey], seconds: float
) -> None:
    start_ns, end_s = time.time_ns(), time.monotonic() + seconds
    while time.monotonic() < end_s:
        link.wait([], min(CHORES_EVERY_S, end_s - time.monotonic()))
        for topic, inbox in inboxes.items():
            heard, is_camera = found[topic], topic in camera_topics(link.codec)
            for data, arrival_ns in inbox.take():
                heard.times_s.append((arrival_ns - start_ns) / SECOND_NS)
                heard.bodies.append(data)
                heard.total_bytes += len(data)
                if is_camera and (delay_s := frame_delay_s(data, arrival_ns)) is not None:
                    heard.delays_s.append(delay_s)
            del heard.bodies[: -(_FRAMES_KEPT if is_camera else _BODIES_KEPT)]


def _endpoints(endpoints: list[Any]) -> list[Endpoint]:
    reliable = ReliabilityPolicy.RELIABLE
    return [
        Endpoint(e.node_name, e.topic_type, e.qos_profile.reliability == reliable)
        for e in endpoints
    ]
