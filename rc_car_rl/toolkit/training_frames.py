"""From a policy's file to its run, and to the kind of frame that it trained on there."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from rc_car_rl.bags.format import is_finished, read_summary
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car import topics
from rc_car_rl.car.decode import newest_frame
from rc_car_rl.car.frames import size_of
from rc_car_rl.core.errors import BagError
from rc_car_rl.driving.open_policy import PolicyFile
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.mock_frames import MockFrames

_DEEPEST = 3  # as in RUN/policies/held_back/


def run_of(policy: PolicyFile) -> RunDir | None:
    """Return the run that the policy's file lies in, if there is one."""
    for run in map(RunDir, policy.path.resolve().parents[:_DEEPEST]):
        if run.config_file.is_file() and (run.has_bags or run.policies.is_dir()):
            return run
    return None


def mock_frames_of(policy: Any) -> MockFrames | None:
    """Return the mock's frames, if the newest training bag in an opened policy's run has those."""
    if not (isinstance(policy, PolicyFile) and (run := run_of(policy))):
        return None
    for bag in filter(is_finished, reversed(bags_in(*run.learns_from))):
        with suppress(BagError, OSError, ValueError, StopIteration):  # another bag can tell
            if (summary := read_summary(bag)).kind == "train":
                return _frames_in(bag) if summary.simulated and not summary.source else None
    return None


def _frames_in(bag: Path) -> MockFrames | None:
    step = next(open_own_bag(bag).steps())
    camera = step.codec.sensors.camera
    if not camera or newest_frame(step.messages, step.codec).topic == topics.SIM_CAMERA:
        return None
    frame = step.frame()
    width, height = size_of(frame)
    if hasattr(frame, "encoding"):
        is_grey = frame.encoding == "mono8"
    else:
        with Image.open(io.BytesIO(frame.data), formats=("JPEG", "PNG")) as image:
            is_grey = image.mode == "L"
    return MockFrames(camera.type, (height, width, 1 if is_grey else 3))
