"""The disk that an hour of driving takes with each kind of camera, and whether bags read back true.

The sampler drives the simulator, whose messages are replaced by a car's: serialised frames with
sensor noise, and the rccar's small topics at 100 Hz. The peer is the sampler of another checkout,
which runs this same file.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from machine import describe, verdict
from rc_car_rl import CarEnv, SimCar, load_config, read_episode
from rc_car_rl.bags import recorder
from rc_car_rl.car import topics
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import Header, applied_message, message_class, stamp
from rc_car_rl.core.car import STOP, Message, to_ns

if os.environ.get("IS_RELEASE"):  # Commit a705935 has these under other names.
    from rc_car_rl.car.dialect import dialect_of as codec_of  # type: ignore
    from rc_car_rl.training.run_dir import RunDir  # type: ignore
    from rc_car_rl.training.sampling import resume_sampler  # type: ignore
else:
    from rc_car_rl.car.codec import codec_of
    from rc_car_rl.driving.sampler import resume_sampler
    from rc_car_rl.run.directory import RunDir

TARGET_GB = 1.5
SMALL_HZ, GATE_HZ, SCAN_HZ, BEAMS = 100, 20, 40, 1081
PICTURES = 12  # A chunk of a bag holds one step, so repeating them saves no byte.


class Camera(NamedTuple):
    encoding: str
    width: int = 640
    height: int = 480
    noise: float = 4  # in grey levels; with infinity there is nothing else
    has_lidar: bool = False

    @property
    def name(self) -> str:
        noise = "pure noise" if self.noise == np.inf else f"noise {self.noise}"
        lidar = ", lidar" if self.has_lidar else ""
        return f"{self.encoding} {self.width}x{self.height}, {noise}{lidar}"


CAMERAS = (
    *(Camera("rgb8", noise=noise) for noise in (0, 4, 12, np.inf)),
    *(Camera(encoding) for encoding in ("yuv422_yuy2", "bayer_rggb8", "mono16")),
    *(Camera("bgr8", *size) for size in ((1280, 720), (1920, 1080))),
    *(Camera(encoding) for encoding in ("png", "jpeg 100", "jpeg 80")),
    Camera("rgb8", noise=12, has_lidar=True),
)


def frame_of(camera: Camera, rgb: Any, rng: np.random.Generator) -> Any:
    rgb = cv2.resize(rgb, (camera.width, camera.height), interpolation=cv2.INTER_CUBIC)
    if camera.noise == np.inf:
        rgb = rng.integers(256, size=rgb.shape, dtype=np.uint8)
    else:
        noise = camera.noise * rng.standard_normal(rgb.shape, np.float32)
        rgb = np.clip(rgb + noise, 0, 255).astype(np.uint8)
    kind, _, quality = camera.encoding.partition(" ")
    if kind in ("png", "jpeg"):
        settings = (cv2.IMWRITE_JPEG_QUALITY, int(quality)) if quality else ()
        data = cv2.imencode(f".{kind}", rgb[..., ::-1], settings)[1]
        return message_class(topics.COMPRESSED_IMAGE)(None, kind, data)
    if kind == "yuv422_yuy2":
        pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2)
    elif kind == "bayer_rggb8":
        pixels = rgb[..., 1].copy()
        pixels[::2, ::2], pixels[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    elif kind == "mono16":
        pixels = np.dstack((rng.integers(256, size=rgb.shape[:2], dtype=np.uint8), rgb[..., 1]))
    else:
        pixels = rgb[..., ::-1] if kind == "bgr8" else rgb
    row = pixels.size // camera.height
    fields = camera.height, camera.width, kind, 0, row, pixels.ravel()
    return message_class(topics.IMAGE)(None, *fields)


class CameraCar(SimCar):
    def __init__(self, config: Any, camera: Camera, files: list[Path]) -> None:
        super().__init__(config)
        self._chance = rng = np.random.default_rng(0)
        self._filmed = []
        for number in range(PICTURES):
            self.body.place(rng)
            file = files[number * len(files) // PICTURES] if files else None
            bgr = cv2.imread(str(file)) if file else None
            rgb = self.body.view((480, 640, 3)) if bgr is None else bgr[..., ::-1]
            self._filmed.append(frame_of(camera, rgb, rng))
        profile = self.profile
        assert profile.sensors.camera
        stream = profile.sensors.camera.model_copy(
            update={"topic": "image", "type": self._filmed[0].__msgtype__}
        )
        scan = profile.record[0].model_copy(update={"topic": "scan", "type": topics.SCAN})
        self.profile = profile.model_copy(
            update={
                "sensors": profile.sensors.model_copy(update={"camera": stream}),
                "record": (*profile.record, *([scan] if camera.has_lidar else [])),
            }
        )
        self._own_codec = codec_of(self.profile)
        self.decoding_s: list[float] = []

    def sense(self, at_ns: int) -> Any:
        config, codec = self.config, self._own_codec
        *own, _ = super().sense(at_ns).messages
        now_ns = self.now_ns()
        frame = self._filmed[len(self.decoding_s) % PICTURES]
        frame.header = Header(stamp(now_ns), "camera")
        sent = [*self._small_messages(now_ns), *own, Message("image", now_ns, frame)]
        messages = [Message(m.topic, m.time_ns, codec.pack(m.topic, m.body)) for m in sent]
        start_s = time.thread_time()
        reading = decode_step(messages, codec, config.observation, config.car.max_steer_rad)
        self.decoding_s.append(time.thread_time() - start_s)
        return reading

    def _small_messages(self, now_ns: int) -> list[Message]:
        step_s, rng = self.config.step_s, self._chance
        kinds = {topic: stream.type for topic, stream in self._own_codec.heard.items()}
        del kinds["image"]
        messages = []
        for topic, kind in (kinds | {topics.GATE_APPLIED: topics.NAMED}).items():
            rate_hz = {topics.SCAN: SCAN_HZ, topics.NAMED: GATE_HZ}.get(kind, SMALL_HZ)
            for early_s in rng.uniform(0, step_s, round(rate_hz * step_s)):
                time_ns = max(now_ns - to_ns(early_s), 1)
                messages.append(Message(topic, time_ns, noisy(kind, time_ns, rng)))
        return sorted(messages, key=lambda message: message.time_ns)


def noisy(kind: str, time_ns: int, rng: np.random.Generator) -> Any:
    """Return a message whose every measured number is noise, as a float32 from a board is."""
    make, numbers = message_class(kind), rng.standard_normal(4, np.float32).tolist()
    if kind == topics.NAMED:
        return applied_message(time_ns, STOP)
    if kind == topics.SCAN:  # as a Hokuyo's: millimetres, with 1 cm of noise, and intensities
        walls_m = 2 + np.sin(np.linspace(0, 9, BEAMS) + numbers[0]) + rng.normal(0, 0.01, BEAMS)
        arrays = walls_m.round(3), (3000 / walls_m + rng.normal(0, 30, BEAMS)).round()
        limits = -2.36, 2.36, 4.72 / BEAMS, 0.0, 1 / SCAN_HZ, 0.02, 30.0
        return make(Header(stamp(time_ns), "laser"), *limits, *np.float32(arrays))
    if kind == "geometry_msgs/msg/Accel":
        return make(*(noisy(topics.VECTOR, time_ns, rng) for _ in range(2)))
    counts = {topics.FLOAT: 1, topics.VECTOR: 3, topics.QUATERNION: 4}
    return make(0) if kind == topics.INT else make(*numbers[: counts[kind]])


def arrays_of(episode: Any) -> list[Any]:
    return [episode.images, episode.states, episode.applied, episode.asked]


def measure(camera: Camera, files: list[Path], steps: int) -> dict[str, float]:
    config = load_config(None, [f"minutes={steps / 240}"])
    car = CameraCar(config, camera, files)
    with tempfile.TemporaryDirectory() as folder:
        (run := RunDir(folder)).adopt(config, drives=True)
        sampler = resume_sampler(run, CarEnv(car, config), 0, simulated=True)
        live, others_s = [], time.process_time() - time.thread_time()
        with closing(sampler.recorder):
            while not sampler.finished:
                live.append(sampler.drive().episode)
        others_s = time.process_time() - time.thread_time() - others_s
        stored = [read_episode(bag, config) for bag in sorted(run.bags.iterdir())]
        size = sum(file.stat().st_size for file in run.bags.rglob("*") if file.is_file())
    pairs = (zip(*map(arrays_of, both), strict=True) for both in zip(live, stored, strict=True))
    return {
        "gb": size / (sampler.steps * config.step_s) * 3600 / 1e9,
        "is_equal": all(np.array_equal(*pair) for each in pairs for pair in each),
        "control_ms": 1000 * float(np.median(car.decoding_s)),
        "recorder_ms": 1000 * others_s / sampler.steps,
    }


def in_words(found: dict[str, float]) -> str:
    same = "equal" if found["is_equal"] else "DIFFERS"
    return "{gb:6.2f} {0:>7} {control_ms:7.2f} {recorder_ms:8.1f}".format(same, **found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="of JPEGs to film")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="of commit a705935")
    parser.add_argument("--steps", type=int, default=120, help="for each camera")
    arguments = parser.parse_args()
    files = sorted(arguments.pictures.rglob("*.jpg")) if arguments.pictures else []
    if arguments.pictures and not files:
        parser.exit(1, f"{arguments.pictures} has no .jpg file\n")
    cv2.setNumThreads(1)
    recorder._SYNC_EVERY_S = 0  # after each step, as at a car's pace
    ours = [measure(camera, files, arguments.steps) for camera in CAMERAS]
    if os.environ.get("IS_RELEASE"):
        print(json.dumps(ours))
        return
    theirs = [None] * len(ours)
    if arguments.release:
        there = os.environ | {"PYTHONPATH": str(arguments.release.absolute()), "IS_RELEASE": "1"}
        theirs = json.loads(subprocess.check_output([sys.executable, *sys.argv], env=there))
    print(describe())
    print("GB an hour; the episode read back; CPU ms a step, to decode it and to record it")
    columns = "  GB/h episode control recorder"
    print(f"{'camera':34}{columns}" + (f"   | a705935:{columns}" if arguments.release else ""))
    for camera, found, peer in zip(CAMERAS, ours, theirs, strict=True):
        print(
            f"{camera.name:34}{in_words(found)}" + (f"   | {'':8}{in_words(peer)}" if peer else "")
        )
    is_met = all(found["gb"] < TARGET_GB and found["is_equal"] for found in ours)
    print(f"every camera under {TARGET_GB} GB an hour, and equal: {verdict(is_met)}")


if __name__ == "__main__":
    main()
