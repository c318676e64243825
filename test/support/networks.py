"""Policies in which every weight matters, and inputs for them."""

import numpy as np
import torch

from folders import SAMPLES
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.observation import input_specs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import View
from rc_car_rl.model.file import StudentPolicy, untrained_policy
from rc_car_rl.model.student import Student
from rc_car_rl.policy.file_info import StudentInfo
from rc_car_rl.run.directory import POLICY_KIND


def shaken_policy(config, seed):
    """Return a policy with noise on each weight, since many start at zero, and an askew camera."""
    policy, rng = untrained_policy(config), np.random.default_rng(seed)
    _shake(policy.model, seed)
    with torch.no_grad():
        for member in policy.model.members:
            member.heads.bias += 3  # or a takeover is too unlikely to compare
    turns = dict(zip(("tilt_rad", "pan_rad"), rng.uniform(-0.2, 0.2, 2), strict=True))
    signs = dict(zip(("right_sign", "down_sign"), rng.choice((-1, 1), 2), strict=True))
    view = View.of_width(rng.uniform(50, 150), rng.random(), delay_s=0.1, **turns, **signs)
    steering = Steering(rng.uniform(2, 5), 0.05, rng.uniform(-0.05, 0.05))
    policy.model.calibrate(Calibration(view, steering, 100 * (seed % 2 == 0)))
    for encoder in policy.model.scan_encoders:
        encoder.calibrate(steering, 100)
    return policy


def shaken_student(config, seed):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        student = Student(config.student, config.observation, config.action)
    _shake(student, seed)
    settings = config.model_dump(include={"step_s", "observation", "action", "student"})
    return StudentPolicy(
        StudentInfo(**settings, version=1, updates=0, steps=0, holdout={}), student
    )


def stored_policies():
    files = sorted(SAMPLES.rglob("*.safetensors"))
    return [file for file in files if POLICY_KIND.encode() in file.read_bytes()]


def any_inputs(info, count, rng):
    """Return what a network may be shown, as [count, ...]."""
    frames = (info.student if isinstance(info, StudentInfo) else info.model).frames
    inputs = {
        "state": rng.uniform((0, -3, -1, -0.4, -1), (0, 3, 2, 0.4, 1), (count, 5)).astype("f4"),
        "goal": rng.uniform((0.3, -3), (1.2, 3), (count, 2)).astype("f4"),
    }
    for name, spec in input_specs(info.observation.for_the_network).items():
        shape = count, frames, *spec.shape
        if name == "image":
            inputs[name] = rng.integers(256, size=shape, dtype=np.uint8)
        elif name == "scan":
            ranges_m = rng.uniform(-0.5, 5, shape[:-1]).clip(0)
            inputs[name] = np.stack((ranges_m, rng.random(shape[:-1]) < 0.7), -1).astype("f4")
    return inputs


@torch.no_grad()
def _shake(module, seed):
    generator = torch.Generator().manual_seed(seed)
    for weight in module.parameters():
        spread = 0.03 if weight.ndim == 1 else 0.6 / weight[0].numel() ** 0.5
        weight += spread * torch.randn(weight.shape, generator=generator)
