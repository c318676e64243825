"""A heavy frame is kept as what the driver saw and a small JPEG, and its step reads back equal."""

from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.highlevel import AnyReader

from drives import quick_config
from rc_car_rl import CarEnv, SimCar, read_episode
from rc_car_rl.bags.crashes import _as_heard
from rc_car_rl.bags.format import METADATA_FILE, mcap_of
from rc_car_rl.bags.heavy_frames import MAX_JPEG_BYTES, most_frame_bytes, with_light_frames
from rc_car_rl.bags.recover import recover
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.car import frames, topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.car.sight.camera_watch import grey_of
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.dashboard.bag_frames import BagFrames
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.instruments import frame_message
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.toolkit.training_frames import _frames_in

CONFIG = quick_config("minutes=0.025")
RAW = load_profile({"base": "rccar", "sensors": {"camera": {"topic": "cam", "type": topics.IMAGE}}})
RAW_CODEC, JPEG_CODEC = codec_of(RAW), codec_of(CONFIG.car.profile)
SMALL_MESSAGES = SimCar(CONFIG).sense(1).messages[:-1]


def noise_in(encoding, width, height, padding=0, seed=0):
    channels, kind, _ = frames._RAW[encoding]
    step = width * channels * int(kind[1]) + padding
    rows = height * frames._PLANAR.get(encoding, 2) // 2
    data = np.random.default_rng(seed).integers(256, size=rows * step, dtype=np.uint8)
    return message_class(topics.IMAGE)(
        Header(stamp(7), "c"), height, width, encoding, 0, step, data
    )


def compressed(suffix, pixels):
    data = cv2.imencode(suffix, pixels)[1]
    return message_class(topics.COMPRESSED_IMAGE)(Header(stamp(7), "c"), suffix[1:], data)


def serialised(frame, codec):
    return Message(topic := codec.sensors.camera.topic, 7, codec.pack(topic, frame))


def check_reads_back_within_its_bound(frame, codec, observation):
    live = [*SMALL_MESSAGES, serialised(frame, codec)]
    image = decode_step(live, codec, observation, 0.4).inputs["image"]
    kept = with_light_frames(live, image, codec)
    kept = [m._replace(body=codec.pack(m.topic, m.body)) for m in kept]
    assert np.array_equal(decode_step(kept, codec, observation, 0.4).inputs["image"], image)
    size = sum(len(message.body) for message in kept[len(SMALL_MESSAGES) :])
    assert size < most_frame_bytes(image.size) + 200  # the headers


@pytest.mark.parametrize("encoding", sorted(frames._RAW))
def test_pure_noise_in_each_raw_encoding_reads_back_equal_and_small(encoding):
    check_reads_back_within_its_bound(noise_in(encoding, 320, 240), RAW_CODEC, CONFIG.observation)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.sampled_from(["rgb8", "bgra8", "mono16", "bayer_gbrg8", "yuyv", "png", "jpg"]),
    st.sampled_from([(2, 2), (160, 120), (330, 202), (200, 700), (40000, 2), (1280, 720)]),
    st.integers(0, 9),
    st.builds(ObservationConfig, width=st.integers(16, 200), height=st.integers(16, 150)),
    st.booleans(),
)
def test_any_frame_reads_back_equal_for_any_observation(encoding, size, padding, wanted, colour):
    if encoding in ("png", "jpg"):
        pixels = noise_in("rgb8", *size).data.reshape(*size[::-1], 3)
        frame, codec = compressed(f".{encoding}", pixels), JPEG_CODEC
    else:
        frame, codec = noise_in(encoding, *size, padding), RAW_CODEC
    check_reads_back_within_its_bound(frame, codec, wanted.model_copy(update={"colour": colour}))


def test_a_light_frame_and_one_that_is_no_picture_are_kept_as_they_came():
    light = [serialised(compressed(".jpg", np.zeros((480, 640, 3), np.uint8)), JPEG_CODEC)]
    assert with_light_frames(light, np.zeros((36, 64, 3), np.uint8), JPEG_CODEC) == light
    depth = noise_in("mono16", 320, 240)
    depth.encoding = "16UC1"
    unread = [serialised(depth, RAW_CODEC)]
    assert with_light_frames(unread, None, RAW_CODEC) == unread


def test_beside_a_lidar_a_frozen_camera_still_repeats_and_a_live_one_does_not():
    def kept(seed):
        live = [serialised(noise_in("rgb8", 320, 240, seed=seed), RAW_CODEC)]
        (jpeg,) = with_light_frames(live, None, RAW_CODEC)
        assert len(jpeg.body.data) <= MAX_JPEG_BYTES
        return jpeg.body.data.tobytes()

    assert kept(1) == kept(1) != kept(2)


class RawCar(SimCar):
    def __init__(self, config):
        super().__init__(config)
        self.profile, self.views = RAW, []

    def sense(self, at_ns):
        *messages, _ = super().sense(at_ns).messages
        self.views.append(cv2.resize(self.body.view((120, 160, 3)), (640, 480)))
        frame = frame_message(self.views[-1], topics.IMAGE, self.now_ns())
        messages.append(Message("cam", self.now_ns(), RAW_CODEC.pack("cam", frame)))
        return decode_step(messages, RAW_CODEC, self.config.observation, 0.4)


@pytest.fixture
def driven(tmp_path):
    """A raw camera's bag, its live episode, and the camera's last picture."""
    run, car = RunDir(tmp_path), RawCar(CONFIG)
    sampler = resume_sampler(run, CarEnv(car, CONFIG), 0, simulated=True)
    with closing(sampler.recorder):
        episode = sampler.drive().episode
    return bags_in(run.bags)[0], episode, car.views[-1]


def test_a_raw_cameras_bag_is_small_standard_and_equal_even_after_recovery(driven):
    bag, live, _ = driven
    assert mcap_of(bag).stat().st_size < 45_000 * (len(live) + 1)
    assert np.array_equal(read_episode(bag).images, live.images)
    with AnyReader([bag]) as reader:
        kinds = {name: topic.msgtype for name, topic in reader.topics.items()}
    assert kinds["/recorded/rccar/cam/compressed"] == topics.COMPRESSED_IMAGE
    assert (kinds["/rccar/rollout/image"], "/recorded/rccar/cam" in kinds) == (topics.IMAGE, False)
    (bag / METADATA_FILE).unlink()
    recover(bag)
    assert np.array_equal(read_episode(bag).images, live.images)


def test_whatever_reads_frames_later_gets_the_picture(driven):
    bag, live, view = driven
    other = quick_config("observation.width=160", "observation.height=120").observation
    image = read_episode(bag, CONFIG.model_copy(update={"observation": other})).images[-1]
    true = cv2.resize(view, (160, 120), interpolation=cv2.INTER_AREA)
    assert np.abs(image.astype(int) - true).mean() < 3
    with closing(BagFrames(bag)) as viewer:
        shown = cv2.imdecode(np.frombuffer(viewer.frame(len(live)), np.uint8), cv2.IMREAD_COLOR)
    assert np.abs(shown[..., ::-1].astype(int) - view).mean() < 3
    assert np.isfinite(read_trace(bag).frame_lags_s).all()
    assert _frames_in(bag) == MockFrames(topics.IMAGE, (480, 640, 3))
    heard = [_as_heard(message, RAW_CODEC) for message in open_own_bag(bag).messages]
    last = [RAW_CODEC.unpack("cam", m.body) for m in heard if m.topic == "cam"][-1]
    true = grey_of(frame_message(view, topics.IMAGE, 0))
    assert np.abs(grey_of(last).astype(int) - true).mean() < 3
