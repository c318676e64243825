"""Simulators as a user might write them, and installing them as entry points."""

import math
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

HALF_M, NOSE_M = 2.0, 0.25


def put_on_the_path(monkeypatch, site):
    """Let this process and those that it starts find what ``site`` holds, and this module."""
    monkeypatch.syspath_prepend(site)
    folders = str(site), str(Path(__file__).parent), os.environ.get("PYTHONPATH")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, folders)))


def install(monkeypatch, site, package="mine", **simulators):
    """Install a package whose entry points are ``name="module:function"``."""
    (metadata := site / f"{package}-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in simulators.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[rc_car_rl.simulators]", *lines]))
    put_on_the_path(monkeypatch, site)
    return metadata


class Box:
    """A square room far from the origin. It can't be copied, and gives nothing in a plain form."""

    wheelbase_m, max_steer_rad = np.float32(0.25), 0.3

    def __init__(self, seed):
        self.seed, self.lock = seed, threading.Lock()
        self.middle = np.array((100.0, -50.0))
        self.buffer = np.zeros((31, 47, 4), np.uint8)

    def place(self, seed):
        x, y, yaw = np.random.default_rng(seed).uniform(-1, 1, 3)
        self.pose = np.array((*self.middle + np.array((x, y)), 3 * yaw + 4 * math.tau))
        self.speed_mps = np.float32(0)

    def advance(self, steer_rad, speed_mps, duration_s):
        assert abs(steer_rad) <= self.max_steer_rad
        yaw, turn = self.pose[2], math.tan(steer_rad) / self.wheelbase_m
        way = np.array((math.cos(yaw), math.sin(yaw), turn)) * speed_mps * duration_s
        touched = np.abs((self.pose + way)[:2] - self.middle).max() > HALF_M - NOSE_M
        self.pose += 0 if touched else way
        self.speed_mps = np.float32(0 if touched else speed_mps)
        return touched

    def picture(self):
        self.buffer[..., :3] = (40 * self.ranges_m(np.linspace(0.5, -0.5, 47)))[:, None]
        return self.buffer[::-1, :, :3]

    def ranges_m(self, angles_rad):
        ways = np.stack((np.cos(self.pose[2] + angles_rad), np.sin(self.pose[2] + angles_rad)), 1)
        to_walls_m = HALF_M - np.sign(ways) * (self.pose[:2] - self.middle)
        return (to_walls_m / np.maximum(np.abs(ways), 1e-9)).min(axis=1)


class BoxWithLidar(Box):
    def scan(self):
        return self.ranges_m(np.linspace(0, math.tau, 37, endpoint=False)).tolist()


class Gusty(Box):
    """No drive is like another."""

    def advance(self, steer_rad, speed_mps, duration_s):
        self.pose[2] += random.SystemRandom().uniform(-0.2, 0.2) * speed_mps * duration_s
        return super().advance(steer_rad, speed_mps, duration_s)


class Failing(Box):
    """It loses its pose once it has driven for $FAIL_AFTER_S."""

    driven_s = 0.0

    def advance(self, steer_rad, speed_mps, duration_s):
        self.driven_s += duration_s
        if self.driven_s > float(os.environ["FAIL_AFTER_S"]):
            self.pose[0] = math.nan
        return super().advance(steer_rad, speed_mps, duration_s)


class WithEngine(Box):
    """It greets, as engines do, and holds a subprocess until it is closed."""

    def __init__(self, seed):
        super().__init__(seed)
        print("Hello from the engine")
        self.engine = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
        ENGINES.append(self.engine)

    def picture(self):
        if not self.buffer.any():
            print("Hello from the renderer, which starts late")
        return super().picture()

    def close(self):
        self.engine.communicate(b"\n")


ENGINES = []
