"""An Ackermann car's drive whose every number is known, and ways to spoil a bag."""

import math
import re
import shlex
from functools import cache

import numpy as np

from commands import printed
from foreign import START_NS, STORE, jpeg, logged
from imports import episodes_in, settled, shades
from rc_car_rl.car import layout
from rc_car_rl.car.messages import stamp
from rc_car_rl.core.car import to_ns

CAMERA, TICKS = "/image_raw/compressed", 160
STEER = np.repeat(np.random.default_rng(0).uniform(-0.3, 0.3, TICKS // 10), 10).round(3)


def message(topic, kind, time_ns, **fields):
    """Two underscores in a field's name stand for a dot."""
    body = layout.blank(STORE, kind)
    for path, value in fields.items():
        layout.set_field(body, path.replace("__", "."), value)
    if hasattr(body, "header"):
        body.header.stamp = stamp(time_ns)
    return logged(topic, time_ns, body)


@cache
def drive(*, speed=lambda tick: 1.0, twist=lambda speed, yaw: (speed, 0.0), heading=1, yaw=0.0):
    """At 20 Hz, with no crash. A frame is as bright as its tick, so shows nothing of the motion."""
    messages = []
    for tick, steer in enumerate(STEER.tolist()):
        time_ns, mps = START_NS + to_ns(tick / 20), speed(tick)
        x, y = twist(mps, yaw)
        messages += [
            message(
                "/drive",
                "ackermann_msgs/msg/AckermannDriveStamped",
                time_ns,
                drive__steering_angle=steer,
                drive__speed=mps,
            ),
            message(
                "/odom",
                "nav_msgs/msg/Odometry",
                time_ns,
                twist__twist__linear__x=x,
                twist__twist__linear__y=y,
                pose__pose__orientation__z=math.sin(heading * yaw / 2),
                pose__pose__orientation__w=math.cos(yaw / 2),
            ),
            logged(CAMERA, time_ns, jpeg(np.full((24, 32), tick, np.uint8), time_ns)),
        ]
        yaw += mps * math.tan(steer) / 0.33 / 20
    return messages


def steering_error(episode):
    """The largest, between a step's steering and what was steered after its frame was taken."""
    true = [STEER[tick : tick + 5].mean() for tick in shades(episode)[:-1]]
    return abs(episode.applied[:, 0] - true).max()


def edited(messages, kind, change):
    """``change`` takes each message whose type has ``kind`` in its name, and its log time."""

    def edit(one):
        body = STORE.deserialize_cdr(one.data, one.type)
        change(body, one.time_ns)
        return logged(one.topic, one.time_ns, body)

    return [edit(one) if kind in one.type else one for one in messages]


def restamped(messages, stamp_of, kind="Image"):
    return edited(messages, kind, lambda m, ns: setattr(m.header, "stamp", stamp(stamp_of(ns))))


def relogged(messages, time_of, kind=""):
    moved = [m._replace(time_ns=time_of(m.time_ns)) if kind in m.type else m for m in messages]
    return sorted(moved, key=lambda m: m.time_ns)


def ingested(source, out, *flags):
    """The episodes that the command gives."""
    printed("ingest", settled(source), "--out", out, *flags)
    return episodes_in(out)


def said(report):
    return "\n".join(words for _, words in report.notes + report.skipped)


def flags_in(words):
    """Each piece of advice, as a shell would pass it on."""
    return [shlex.split(flag) for flag in re.findall(r"--profile '[^']*'|--trust-\w+", words)]
