"""The crash detectors' misses and false alarms on MuJoCo, against the true contacts.

The mock sends each shipped profile's messages at 100 Hz, and the gate's own code hears them. The
car steers at random from a fresh start until its first touch or alarm. The peer is the ray caster,
whose crashes all stop the car dead.
"""

import argparse
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from machine import describe
from rc_car_rl import load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.core.config.profile_file import SHIPPED
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.body import MPS_PER_MOTOR
from rc_car_rl.sim.mock import Mock

TICK_S = 0.01
# An alarm belongs to a touch if it comes within this long of its start.
IN_TIME_S = 1.5
# The lidar's detector is meant to fire just before a touch, so the car drives on to show one.
EARLY_S = 0.25
LONGEST_DRIVE_S = 30.0
# Each is a back end, a world, a speed, and the share of the steering lock that is used. Gentle
# steering in a corridor meets the walls at shallow angles.
COURSES = (
    ("mujoco", "office", 1.2, 1.0),
    ("mujoco", "hallway", 1.2, 0.2),
    ("mujoco", "hallway", 0.6, 0.2),
    ("raycast", "hallway", 1.2, 0.2),
)


@dataclass
class Tally:
    delays_s: list[float] = field(default_factory=list)
    missed: int = 0
    missed_but_stopped: int = 0  # the rest are scrapes, after which the car drove on
    false_alarms: Counter[str] = field(default_factory=Counter)
    driven_s: float = 0.0


class Rig:
    def __init__(self, config: Config) -> None:
        self._config, self._codec = config, codec_of(config.car.profile)
        self.mock = Mock(config)
        self._watch = Watch(self._codec, config)
        self.mock.touches.on_contact = lambda contact: setattr(self, "touched", True)
        self.now_s, self.touched = 0.0, False

    def tick(self, steer_rad: float, speed_mps: float) -> set[str]:
        """Hold a command for one message, and return the detectors that are raised."""
        codec, config = self._codec, self._config
        command = Command(steer_rad, speed_mps, speed_mps / MPS_PER_MOTOR)
        values = codec.drive_values(config.car.profile.commands, command, config.car.max_steer_rad)
        for topic, data in codec.encode(values, to_ns(self.now_s)).items():
            self.mock.command(topic, data)
        self._watch.drive(command)
        self.mock.advance(TICK_S)
        self.now_s += TICK_S
        for topic, body in self.mock.sensors(to_ns(self.now_s)).items():
            self._watch.hear(topic, body, to_ns(self.now_s))
        return self._watch.take_hits()


def drive_once(
    rig: Rig, config: Config, lock: float, rng: np.random.Generator, tally: Tally
) -> None:
    """Drive from a fresh start until the first touch or alarm has been judged."""
    rig.mock.put_back()
    for _ in range(round(0.5 / TICK_S)):
        rig.tick(0.0, 0.0)
    rig.touched, start_s, touch_s, alarm_s = False, rig.now_s, math.inf, math.inf
    alarm: set[str] = set()
    steer_rad, places = 0.0, []
    for tick in range(round(LONGEST_DRIVE_S / TICK_S)):
        if tick % round(config.step_s / TICK_S) == 0:
            steer_rad = rng.uniform(-lock, lock) * config.action.max_steer_rad
        if (hits := rig.tick(steer_rad, config.goal.speed_mps)) and not alarm:
            alarm, alarm_s = hits, rig.now_s
        touch_s = min(touch_s, rig.now_s) if rig.touched else touch_s
        places.append(rig.mock.body.pose[:2])
        if alarm and rig.touched:
            tally.delays_s.append(alarm_s - touch_s)
        elif rig.now_s > alarm_s + EARLY_S:
            tally.false_alarms.update([" and ".join(sorted(alarm))])
        elif rig.now_s > touch_s + IN_TIME_S:
            tally.missed += 1
            tally.missed_but_stopped += math.dist(places[-1], places[-round(0.5 / TICK_S)]) < 0.1
        else:
            continue
        break
    tally.driven_s += rig.now_s - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drives", type=int, default=100, help="for each profile")
    parser.add_argument("--profiles", nargs="+", default=list(SHIPPED))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    print(describe())
    for backend, world, speed_mps, lock in COURSES:
        print(f"{backend}'s {world} at {speed_mps} m/s, with {lock:.0%} of the steering")
        keys = f"sim.backend={backend}", f"sim.world={world}", f"goal.speed_mps={speed_mps}"
        for profile in arguments.profiles:
            config = load_config(None, [*keys, f"car.profile={profile}", *arguments.set])
            rig, rng, tally = Rig(config), np.random.default_rng(config.seed), Tally()
            for _ in range(arguments.drives):
                drive_once(rig, config, lock, rng, tally)
            late = sum(delay_s > config.step_s for delay_s in tally.delays_s)
            print(
                f"  {profile}: of {tally.missed + len(tally.delays_s)} touches, {late} were over a "
                f"step late and {tally.missed} missed, {tally.missed_but_stopped} with the car "
                f"held; false alarms in {tally.driven_s / 60:.0f} minutes: "
                f"{dict(tally.false_alarms) or 0}",
                flush=True,
            )


if __name__ == "__main__":
    main()
