"""Cameras whose messages are no plain pictures, in `ingest`, `inspect` and `profile suggest`."""

import struct

import cv2
import numpy as np
import pytest
from mcap.writer import Writer

from commands import printed
from foreign import write_mcap
from imports import episodes_in, reason_for, settled, take
from known import CAMERA, drive, edited


def text(words):
    data = words.encode() + b"\0"
    return struct.pack("<I", len(data)) + data + bytes(-len(data) % 4)


HEAD, PACKET = b"\0\1\0\0" + bytes(8) + text("camera"), struct.pack("<I", 600) + b"\1" * 600
CAMERAS = {
    "hevc_nvenc": (
        "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
        "cdr",
        HEAD + bytes(8) + text("hevc_nvenc") + PACKET,
    ),
    "vp9": ("foxglove_msgs/msg/CompressedVideo", "cdr", HEAD + PACKET + text("vp9")),
    "theora": ("theora_image_transport/msg/Packet", "cdr", HEAD + PACKET),
    "h264": ("sensor_msgs/msg/CompressedImage", "cdr", HEAD + text("h264") + PACKET),
    "protobuf": ("foxglove.CompressedImage", "protobuf", b"\x12\x01\x00"),
}


@pytest.mark.parametrize("codec", CAMERAS)
def test_each_command_names_the_codec(tmp_path, codec):
    with (bag := tmp_path / "a.mcap").open("wb") as stream:
        writer, channels = Writer(stream), {}
        writer.start()
        for topic, kind, time_ns, data in drive():
            kind, encoding, data = CAMERAS[codec] if topic == CAMERA else (kind, "cdr", data)
            if topic not in channels:
                schema = writer.register_schema(kind, "", b"")
                channels[topic] = writer.register_channel(topic, encoding, schema)
            writer.add_message(channels[topic], time_ns, data, time_ns)
        writer.finish()
    skipped = reason_for(bag, tmp_path / "run")
    for words in (skipped, printed("inspect", bag), printed("profile", "suggest", settled(bag))):
        words = " ".join(words.replace("#", "").split()).lower()
        assert codec in words and "the camera too" not in words


@pytest.mark.parametrize("named", ["bayer_bggr8; png compressed ", "bayer_bggr8"])
def test_a_compressed_mosaic_is_read_back_in_colour(tmp_path, named):
    mosaic = np.tile(np.array([[20, 40], [40, 220]], np.uint8), (24, 32))

    def change(frame, _):
        frame.format = named
        frame.data = cv2.imencode(".png", mosaic)[1].ravel()

    bag = write_mcap(tmp_path / "a.mcap", edited(drive(), "Image", change))
    take(bag, tmp_path / "run", "observation.colour=true")
    (episode,) = episodes_in(tmp_path / "run")
    assert (episode.images == (220, 40, 20)).all()
