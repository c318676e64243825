"""A car whose wiring is fixed, whatever the profile that drives it believes."""

from contextlib import closing
from itertools import count

import numpy as np
import yaml

from drives import quick_config
from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import applied_message
from rc_car_rl.core.car import SECOND_NS, Command, Message, Status
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.sim.body import MPS_PER_MOTOR
from rc_car_rl.sim.mock import Mock

_DAYS = count(20_000)  # each drive is on a later one


class WiredCar:
    """The mock, with the profile ``wiring``."""

    state = lens = None

    def __init__(self, config, wiring):
        self.config, self.profile = config, config.car.profile
        self._codec = codec_of(self.profile)
        self._mock = Mock(quick_config(f"car.profile={wiring}"))
        self._now_ns, self._command = next(_DAYS) * 86_400 * SECOND_NS, Command(0.0, 0.0, 0.0)

    def now_ns(self):
        return self._now_ns

    def sleep_until(self, time_ns):
        if time_ns > self._now_ns:
            self._mock.advance((time_ns - self._now_ns) / SECOND_NS)
            self._now_ns = time_ns

    def drive(self, command):
        steer_rad, speed_mps, motor = command
        motor = motor if speed_mps is None else speed_mps / MPS_PER_MOTOR
        self._command = Command(steer_rad, speed_mps, motor)
        sent = Command(steer_rad, motor * MPS_PER_MOTOR, motor)
        values = self._codec.drive_values(
            self.profile.commands, sent, self.config.car.max_steer_rad
        )
        for topic, data in self._codec.encode(values, self._now_ns).items():
            self._mock.command(topic, data)

    def sense(self, at_ns):
        self.sleep_until(at_ns)
        config, now = self.config, self._now_ns
        bodies = self._mock.sensors(now)
        bodies[self.profile.sensors.camera.topic] = self._mock.frame(now, config.observation.shape)
        bodies[topics.GATE_APPLIED] = applied_message(now, self._command)
        messages = [
            Message(topic, now, self._codec.pack(topic, body))
            for topic, body in bodies.items()
            if topic != topics.MOCK_POSE
        ]
        return decode_step(messages, self._codec, config.observation, config.car.max_steer_rad)

    def status(self):
        return Status([], False, self._mock.body.speed_mps)

    def call_operator(self, request):
        self._mock.put_back()

    def restart(self, rng):
        pass

    def close(self):
        pass


def config_with(profile, *overrides):
    """``profile`` is a shipped one's name, or the keys that differ from the rccar's."""
    keys = profile if isinstance(profile, str) else {"base": "rccar", **profile}
    text = yaml.safe_dump(keys, default_flow_style=True, width=np.inf).splitlines()[0]
    return quick_config(f"car.profile={text}", "trainer.holdout_share=0", *overrides)


def drive_wired(run, profile="rccar", *overrides, wiring="rccar", steps=24, is_mock=False):
    """Add about so many steps to the run. Return the episodes as they were seen live."""
    config = config_with(profile, *overrides)
    run.adopt(config, drives=True)
    env = CarEnv(WiredCar(config, wiring), config)
    sampler, episodes = resume_sampler(run, env, config.seed, simulated=is_mock), []
    with closing(sampler.recorder):
        while sum(map(len, episodes)) < steps:
            episodes.append(sampler.drive().episode)
    return episodes
