"""Recordings as other tools write them: drives of the mock, and bags and tubs of every kind."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml
import zstandard
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1

from rc_car_rl import load_config
from rc_car_rl.car import layout, topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.sim.body import MPS_PER_MOTOR
from rc_car_rl.sim.mock import Mock

START_NS = to_ns(1_700_000_000)
STORE, ROS1_STORE = layout.typestore({}), layout.typestore({}, ros1=True)


class Logged(NamedTuple):
    topic: str
    type: str
    time_ns: int
    data: bytes


class MockDrive(NamedTuple):
    messages: list[Logged]
    crashes_ns: list[int]  # when the car, driving forward, hit something
    config: Any


def logged(topic, time_ns, message):
    kind = message.__msgtype__
    return Logged(topic, kind, time_ns, bytes(STORE.serialize_cdr(message, kind)))


def jpeg(pixels, time_ns=0):
    data = cv2.imencode(".jpg", pixels)[1].ravel()
    return message_class(topics.COMPRESSED_IMAGE)(Header(stamp(time_ns), ""), "jpeg", data)


def drive_mock(
    profile="rccar", *overrides, seconds=20, shape=(36, 64, 1), hz=50, fps=25, delay_s=0, care=0
):
    """All that `ros2 bag record -a` would hear of a car that steers at random and backs up.

    ``care`` is the share of the time that it steers for the most room instead.
    """
    config = load_config(None, [f"car.profile={profile}", *overrides])
    mock, codec = Mock(config), codec_of(config.car.profile)
    rng, lock_rad = np.random.default_rng(config.seed), config.car.max_steer_rad
    messages, crashes_ns, on_the_way = [], [], []
    plan, until_s, frames = [Command(0.0, 0.0)], 0.0, 0
    command, advance = plan[0], mock.body.advance

    def advance_and_notice(duration_s):
        nonlocal plan, until_s
        impact_mps = advance(duration_s)
        if impact_mps > 0 and command.speed_mps > 0 and not plan:
            crashes_ns.append(now_ns)
            back = Command(rng.uniform(-0.8, 0.8) * lock_rad, -0.8, -0.8 / MPS_PER_MOTOR)
            plan, until_s = [Command(0.0, 0.0), back, back, Command(0.0, 0.0)], now_s + 0.1
        return impact_mps

    def log(topic, body):
        name = topics.full_name(config.car.namespace, topic)
        messages.append(Logged(name, codec.types[topic], now_ns, codec.pack(topic, body)))

    mock.body.advance = advance_and_notice
    for tick in range(round(seconds * hz)):
        now_s, now_ns = tick / hz, START_NS + to_ns(tick / hz)
        mock.advance(1 / hz)
        if now_s * fps >= frames:
            frames += 1
            log(codec.sensors.camera.topic, mock.frame(now_ns, shape))
        for topic, body in mock.sensors(now_ns).items():
            now_ns += 1000
            if topic not in (topics.MOCK_POSE, codec.profile.executed_topic):  # which is late here
                log(topic, body)
        if now_s >= until_s and plan:
            command, until_s = plan.pop(0), now_s + 0.8
        elif now_s >= until_s:
            steer, speed_mps = rng.uniform(-1, 1), rng.uniform(0.8, 1.4)
            if rng.random() < care:
                looks = np.linspace(-0.9, 0.9, 13)
                steer = np.clip(np.minimum(mock.body.distances_m(looks), 3) @ looks / 3, -1, 1)
            command = Command(float(steer) * lock_rad, speed_mps, speed_mps / MPS_PER_MOTOR)
            until_s = now_s + (0.1 if care else rng.uniform(0.3, 0.9))
        values = codec.drive_values(config.car.profile.commands, command, lock_rad)
        for topic, data in codec.encode(values, now_ns).items():
            now_ns += 1000
            log(topic, data)
            on_the_way.append((now_s + delay_s, topic, data))
        while on_the_way and on_the_way[0][0] <= now_s + 1e-9:
            mock.command(*on_the_way.pop(0)[1:])
    return MockDrive(messages, crashes_ns, config)


def write_mcap(file, messages, compression="zstd", *, ros1=False, **options):
    """With ``ros1`` it is as `mcap convert` makes it of a ROS 1 bag."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        writer = McapWriter(stream, compression=CompressionType[compression.upper()], **options)
        writer.start(profile="ros1" if ros1 else "ros2")
        channels = {}
        for topic, kind, time_ns, data in messages:
            if topic not in channels:
                known = kind in STORE.types
                text = STORE.generate_msgdef(kind, ros_version=2)[0] if known else ""
                name, language = (
                    (kind.replace("/msg", ""), "ros1msg") if ros1 else (kind, "ros2msg")
                )
                schema = writer.register_schema(name, language, text.encode())
                channels[topic] = writer.register_channel(
                    topic, "ros1" if ros1 else "cdr", schema, {"offered_qos_profiles": ""}
                )
            data = bytes(STORE.cdr_to_ros1(data, kind)) if ros1 else data
            writer.add_message(channels[topic], time_ns, data, time_ns)
        writer.finish()
    return file


def fill_sqlite(database, messages):
    """In the layout of Humble and before, which has no type definitions."""
    database.executescript(
        "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,"
        " serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL);"
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL,"
        " timestamp INTEGER NOT NULL, data BLOB NOT NULL);"
        "CREATE INDEX timestamp_idx ON messages (timestamp ASC);"
    )
    ids = {}
    for topic, kind, time_ns, data in messages:
        if topic not in ids:
            ids[topic] = len(ids) + 1
            database.execute("INSERT INTO topics VALUES (?,?,?,'cdr','')", (len(ids), topic, kind))
        database.execute("INSERT INTO messages VALUES (NULL,?,?,?)", (ids[topic], time_ns, data))
    database.commit()


def write_sqlite(file, messages):
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA synchronous = OFF")
        fill_sqlite(database, messages)
    return file


def write_ros1(file, messages, compression=None, chunk_size=1 << 20):
    file.parent.mkdir(parents=True, exist_ok=True)
    writer, connections = rosbag1.Writer(file), {}
    writer.chunk_threshold = chunk_size
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    with writer:
        for topic, kind, time_ns, data in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=ROS1_STORE)
            writer.write(connections[topic], time_ns, STORE.cdr_to_ros1(data, kind))
    return file


def write_rosbag2(folder, messages, suffix="mcap", *, parts=1, zstd=None):
    """``zstd`` is "file" or "message". The metadata is of no use, as after a crash or a move."""
    if zstd == "message":
        messages = [m._replace(data=zstandard.compress(m.data)) for m in messages]
    size = -(-len(messages) // parts)
    for part in range(parts):
        file = folder / f"drive_{part}.{suffix}"
        (write_mcap if suffix == "mcap" else write_sqlite)(file, messages[part * size :][:size])
        if zstd == "file":
            Path(f"{file}.zstd").write_bytes(zstandard.compress(file.read_bytes()))
            file.unlink()
    wrong = {"version": 99, "relative_file_paths": ["../elsewhere.db3"], "message_count": 7}
    (folder / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": wrong}))
    return folder


def tub_record(index, **changes):
    """At 20 Hz. Its angle is a thousandth of its index."""
    return {
        "_index": index,
        "_timestamp_ms": 1_700_000_000_000 + 50 * index,
        "cam/image_array": f"{index}_cam.jpg",
        "user/angle": index / 1000,
        "user/throttle": 0.3,
        "user/mode": "user",
        **changes,
    }


def write_tub(folder, records, version=2, deleted=()):
    """Each image is as bright as its record's index."""
    images = folder / "images" if version == 2 else folder
    images.mkdir(parents=True, exist_ok=True)
    for record in records:
        shade = np.full((24, 32, 3), record["_index"] % 256, np.uint8)
        cv2.imwrite(str(images / f"{record['_index']}_cam.jpg"), shade)
    if version == 1:
        for record in records:
            old = {key: value for key, value in record.items() if not key.startswith("_")}
            (folder / f"record_{record['_index']}.json").write_text(json.dumps(old))
        (folder / "meta.json").write_text("{}")
        (folder / "exclude.json").write_text(json.dumps(list(deleted)))
        return folder
    paths = [f"catalog_{number}.catalog" for number in range(-(-len(records) // 100))]
    for number, name in enumerate(paths):
        lines = [json.dumps(record) + "\n" for record in records[100 * number :][:100]]
        (folder / name).write_text("".join(lines))
    state = {"paths": paths, "max_len": 100, "deleted_indexes": list(deleted)}
    lines = [["cam/image_array"], ["image_array"], {}, {"created_at": 1.7e9}, state]
    (folder / "manifest.json").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder
