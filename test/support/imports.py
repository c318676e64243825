"""Ingesting in tests, and small drives whose every number is known."""

import os
from functools import cache

import numpy as np

from foreign import START_NS, drive_mock, jpeg, logged
from rc_car_rl import Dataset, load_config
from rc_car_rl.car.messages import message_class
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir

Float, Int = message_class("std_msgs/msg/Float32"), message_class("std_msgs/msg/Int32")
CAMERA = "camera/image_raw/compressed"

mock_drive = cache(drive_mock)


def settled(path):
    """As if it had been written long ago, so that ingest doesn't wait to see if it grows."""
    for part in (path, *(path.rglob("*") if path.is_dir() else ())):
        os.utime(part, (1.7e9, 1.7e9))
    return path


def take(source, out, *overrides, profile=None, rate=None, vouch=False, **options):
    reading = ReadOptions(
        load_config(None, overrides), profile and load_profile(profile), rate, vouch
    )
    paths = source if isinstance(source, list) else [source]
    return ingest(find_recordings(map(settled, paths)), RunDir(out), reading, **options)


def episodes_in(out):
    """In the order in which they were driven."""
    data = Dataset(out)
    entries = list(data._pools.entries())
    order = np.argsort([entry.summary.source.frames[0] for entry in entries], kind="stable")
    episodes = list(data.episodes())
    return [episodes[index] for index in order]


def reason_for(source, out, *overrides, **options):
    ((_, reason),) = take(source, out, *overrides, **options).skipped
    return reason


def shades(episode):
    return episode.images.mean(axis=(1, 2, 3)).round().astype(int).tolist()


@cache
def _frame(number):
    return jpeg(np.full((24, 32), number % 256, np.uint8))


def scripted(ticks=100, namespace="/rccar", **scripts):
    """At 20 Hz. A frame is as bright as its tick, and the rest follows it by a millisecond.

    Each script gives a topic's value at a tick, or None. Two underscores stand for a slash.
    """
    scripts = {
        "camera": lambda tick: True,
        "cmd__steer": lambda tick: 0.5,
        "cmd__motor": lambda tick: 0.3,
        "encoder__both": lambda tick: 1.0,
        "collision__all": lambda tick: 0,
        **scripts,
    }
    messages = []
    for tick in range(ticks):
        time_ns = START_NS + to_ns(tick / 20)
        for name, script in scripts.items():
            if script is None or (value := script(tick)) is None:
                continue
            if name == "camera":
                messages.append(logged(f"{namespace}/{CAMERA}", time_ns, _frame(tick)))
            else:
                message = (Float if isinstance(value, float) else Int)(value)
                topic = f"{namespace}/{name.replace('__', '/')}"
                messages.append(logged(topic, time_ns + 1_000_000, message))
    return messages
