"""Drives of mock cars whose names, units and signs `profile suggest` can't know."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np

from foreign import MockDrive, drive_mock, write_mcap
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.profile_file import load_profile, shipped
from rc_car_rl.suggest.profile import suggest_profile

TWINS = {"rad": "deg", "rad/s": "deg/s", "m/s": "km/h", "m/s2": "g", "g": "m/s2"}
CHANNELS = [
    *(f"commands.{role}" for role in ("steer", "drive")),
    *(f"sensors.{role}" for role in ("speed", "heading", "steer", "motor", "acceleration")),
]
EXACT = ("topic", "type", "field", "unit", "sign", "scale", "offset", "up", "upside_down")


class Scrambled(NamedTuple):
    drive: MockDrive
    truth: Profile  # with the bag's names, in full
    delay_s: float


@cache
def scrambled(base, seed, *overrides, seconds=20, **options):
    """A drive of a shipped car with other names, units, signs and mountings, drawn by the seed."""
    rng, keys = np.random.default_rng(seed), shipped(base).model_dump(mode="json")
    for key in CHANNELS:
        section, role = key.split(".")
        if not (channel := keys[section][role]):
            continue
        if rng.random() < 0.5:
            channel["unit"] = TWINS.get(channel["unit"], channel["unit"])
        if role == "acceleration":
            channel["up"] = str(rng.choice(["x", "y", "z", "-x", "-y", "-z"]))
        else:
            channel["sign"] = int(rng.choice([-1, 1]))
        if section == "commands" and keys["teleop"]:
            keys["teleop"][role] |= {"unit": channel["unit"], "sign": channel["sign"]}
    if scan := keys["sensors"]["scan"]:
        scan |= {"yaw_rad": rng.integers(-1, 3) * np.pi / 2, "upside_down": rng.random() < 0.5}
    delay_s = 0.04 * int(rng.integers(7))
    drive = drive_mock(
        json.dumps(keys), f"seed={seed}", *overrides, seconds=seconds, delay_s=delay_s, **options
    )
    heard = dict.fromkeys(message.topic for message in drive.messages)
    names = {topic: f"/n{rng.integers(2)}/t{rng.integers(10**9)}" for topic in heard}
    for section in ("commands", "sensors", "teleop"):
        for stream in (keys[section] or {}).values():
            if isinstance(stream, dict):
                name = topics.full_name(keys["namespace"], stream["topic"])
                stream["topic"] = names.get(name, name)
    messages = [message._replace(topic=names[message.topic]) for message in drive.messages]
    return Scrambled(drive._replace(messages=messages), load_profile(keys), delay_s)


def suggested(messages, folder, *overrides):
    return suggest_profile(
        write_mcap(folder / "drive.mcap", messages), load_config(None, overrides)
    )


def loaded(suggestion, folder):
    (file := folder / "car.yaml").write_text(suggestion.yaml)
    codec_of(profile := load_profile(str(file)))
    return profile


def readings(profile, role, messages):
    channel = getattr(profile.sensors, role)
    name, codec = topics.full_name(profile.namespace, channel.topic), codec_of(profile)
    values = np.array([codec.value(channel, m.data) for m in messages if m.topic == name])
    return np.exp(1j * values) if role == "heading" else values


def mistakes(profile, car):
    """The keys in which a profile differs from the car's own."""
    wrong, streams = [], profile.streams()
    for key, true in car.truth.streams().items():
        if key not in (*CHANNELS, "sensors.camera", "sensors.scan"):
            continue
        if not (ours := streams.get(key)):
            wrong.append(key)
        elif key in ("sensors.heading", "sensors.speed"):  # which the rccar says on several topics
            role = key.removeprefix("sensors.")
            one, two = (readings(p, role, car.drive.messages) for p in (profile, car.truth))
            if np.quantile(abs(one - two), 0.9) > 0.05:
                wrong.append(f"{key}.{'sign' if ours.unit == true.unit else 'unit'}")
        else:
            name = topics.full_name(profile.namespace, ours.topic)
            ours = ours.model_copy(update={"topic": name})
            wrong += [f"{key}.{k}" for k in EXACT if getattr(ours, k, 0) != getattr(true, k, 0)]
            one, two = (np.exp(1j * getattr(stream, "yaw_rad", 0)) for stream in (ours, true))
            wrong += [f"{key}.yaw_rad"] * bool(abs(one - two) > 0.01)
    return wrong + ["command_delay_s"] * (abs(profile.command_delay_s - car.delay_s) > 0.031)
