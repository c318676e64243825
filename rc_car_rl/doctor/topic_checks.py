"""`doctor` on the car's topics: who is there, with which type and QoS, at what rate."""

from collections.abc import Iterator

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.core.config.profile import Channel, Flag, Stream
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import Check, Endpoint, Survey, TopicSurvey
from rc_car_rl.doctor.stock_checks import check_stock

_NO_DRIVER = (
    "Start the car's driver. If it runs, check car.namespace, and that ROS_DOMAIN_ID is the same "
    "for both. Only this computer is heard, so name any other that runs it in ROS_STATIC_PEERS."
)
# The watchdog writes only zeros, for a gate that is frozen.
_GATE, _WATCHDOG = "safety_gate", "safety_watchdog"


def check_topics(survey: Survey, config: Config) -> Iterator[Check]:
    streams = config.car.profile.streams()
    seen = set()
    # A topic that has two jobs is checked once, for the one that matters more.
    for key, stream in sorted(streams.items(), key=lambda pair: _is_optional(pair[0], config)):
        if stream.topic in seen or key in ("commands.speed_loop_off", "commands.override"):
            continue
        seen.add(stream.topic)
        topic_survey = survey.topics[stream.topic]
        name = topics.full_name(config.car.namespace, stream.topic)
        if topic_survey.type_problem:
            yield Check(key, "fail", f"{name} is a {stream.type}", topic_survey.type_problem)
        elif key.startswith("commands"):
            yield _check_command(key, stream, name, topic_survey)
        elif not key.startswith("teleop"):
            check = _check_sensor(key, stream, name, survey, config)
            only_warns = check.status == "fail" and _is_optional(key, config)
            yield check._replace(status="warn") if only_warns else check
    yield from check_stock(survey, config)


def _is_optional(key: str, config: Config) -> bool:
    if key == "sensors.battery":
        return not config.gate.min_battery_v
    return key.startswith("record")


def _check_command(key: str, stream: Stream, name: str, topic_survey: TopicSurvey) -> Check:
    writers = [endpoint.node for endpoint in topic_survey.publishers if endpoint.node != _WATCHDOG]
    if others := [node for node in writers if node != _GATE]:
        fix = "Stop that node, or put a mux after both and name its teleop input in the profile."
        return Check(key, "fail", f"{others[0]} also writes {name}, past the gate", fix)
    if len(writers) > 1:
        return Check(key, "fail", f"{len(writers)} gates write {name}", "Stop all but one.")
    if not topic_survey.subscribers:
        fix = f"{_NO_DRIVER} Or set {key}.topic in the profile."
        return Check(key, "fail", f"nothing listens to {name}", fix)
    if wrong := _wrong_type(key, stream, name, topic_survey.subscribers):
        return wrong
    if stream.qos == "best_effort" and any(
        endpoint.reliable for endpoint in topic_survey.subscribers
    ):
        fix = f"Take qos out of {key} in the profile."
        return Check(key, "fail", f"the car needs {name} to be reliable", fix)
    return Check(key, "ok", f"{topic_survey.subscribers[0].node} listens to {name}")


def _check_sensor(key: str, stream: Stream, name: str, survey: Survey, config: Config) -> Check:
    topic_survey = survey.topics[stream.topic]
    if not topic_survey.publishers:
        named = {topics.full_name(config.car.namespace, topic) for topic in survey.topics}
        kinds = (
            (topics.IMAGE, topics.COMPRESSED_IMAGE) if key == "sensors.camera" else (stream.type,)
        )
        others = [
            f"{other} ({types[0]})"
            for other, types in survey.graph.items()
            if types[0] in kinds and other not in named
        ]
        fix = f"Set {key}.topic in the profile; ROS has {', '.join(others[:5])}."
        return Check(key, "fail", f"nothing publishes {name}", fix if others else _NO_DRIVER)
    if wrong := _wrong_type(key, stream, name, topic_survey.publishers):
        return wrong
    if stream.qos == "reliable" and not all(
        endpoint.reliable for endpoint in topic_survey.publishers
    ):
        fix = f"Set {key}.qos to best_effort in the profile."
        return Check(key, "fail", f"{name} is best effort, so a reliable listener hears none", fix)
    # The gate may write after the car's mux.
    nodes = [each.node for each in topic_survey.publishers if each.node not in (_GATE, _WATCHDOG)]
    if len(nodes) > 1:
        return Check(key, "warn", f"{' and '.join(nodes)} each publish {name}", "Stop all but one.")
    if isinstance(stream, Flag) and stream.only_on_change:
        return Check(key, "ok", f"{name} speaks only when it changes")
    return _check_rate(key, stream, name, survey, config)


def _check_rate(key: str, stream: Stream, name: str, survey: Survey, config: Config) -> Check:
    times_s = survey.topics[stream.topic].times_s
    if not times_s:
        fix = stream.hint or "Restart its driver, and check the cable."
        if isinstance(stream, Flag):
            fix += f" If it speaks only when it changes, set {key}.only_on_change."
        return Check(key, "fail", f"{name} has a publisher, but is silent", fix)
    gap_s = float(np.diff([0, *times_s, survey.seconds]).max())
    rate_hz = len(times_s) / survey.seconds
    detail = f"{name} at {rate_hz:.0f} Hz, with gaps of up to {gap_s:.2f} s"
    is_camera = key == "sensors.camera"
    fix = f"Raise its rate, or set {key}.stale_s above its gaps."
    if is_camera:
        fix = f"Raise its rate. If frames get lost, compress them or set {key}.qos to reliable."
    if gap_s > (stream.stale_s or config.car.stale_s):
        return Check(key, "fail", f"{detail}, which counts as stale", fix)
    if rate_hz < 2 / config.step_s and (is_camera or not stream.stale_s):
        return Check(key, "warn", f"{detail}, so steps will wait for it", fix)
    return Check(key, "ok", detail)


def _wrong_type(key: str, stream: Stream, name: str, endpoints: list[Endpoint]) -> Check | None:
    if any(endpoint.type == stream.type for endpoint in endpoints):
        return None
    fix = f"Set {key}.type to {endpoints[0].type} in the profile"
    fix += ", and its field to match." if isinstance(stream, Channel) else "."
    return Check(key, "fail", f"{name} is a {endpoints[0].type}, not a {stream.type}", fix)
