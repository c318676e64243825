"""A driver with perfect sight on the ray caster, in rooms that a test draws."""

from functools import cache

import numpy as np

from drives import untrained_policy
from rc_car_rl import load_config
from rc_car_rl.core.observation import SPEED
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import RANGE_BINS, View, bin_of
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.policy.predictor import Seen
from rc_car_rl.policy.task import Outlook
from rc_car_rl.sim.world import WALL_CM, World

STEERING, COLUMNS = Steering(1 / 0.33, 0.07), 64


def room(length_m, width_m, *boxes):
    """Each box is (x0, y0, x1, y1), in metres."""
    heights = np.zeros((round(width_m * 20), round(length_m * 20)), np.uint8)
    for x0, y0, x1, y1 in np.rint(np.multiply(boxes, 20)).astype(int).reshape(-1, 4):
        heights[y0:y1, x0:x1] = WALL_CM
    return World(heights, 0.05)


def sure_of(ranges_m):
    bins = np.clip(bin_of(np.asarray(ranges_m)), 0, RANGE_BINS).astype(int)
    return np.eye(RANGE_BINS + 1, dtype=np.float32)[bins]


@cache
def _model_info():
    return untrained_policy(load_config()).info


class Sighted:
    """A predictor that is told the true ranges, unless ``ranges`` is given something else."""

    takes_any_horizon, steering = True, STEERING

    def __init__(self, env, view_deg=100):
        self.info = _model_info().model_copy(update={"action": env.config.action})
        self.view = View.of_width(view_deg, ahead_m=0.0)
        self.ranges = lambda: sure_of(env.simulator.distances_m(self.view.bearings_rad(COLUMNS)))
        self._step_s = env.config.step_s

    def see(self, inputs, dropout_samples=0, seed=0):
        self._speed_mps = inputs["state"][0, SPEED]
        return Seen(self._foresee, self.ranges()[None])

    def _foresee(self, tried):
        metres = tried[..., 1] * self._step_s
        turns = metres * STEERING.curvature(tried[..., 0])
        headings, none = turns.cumsum(-1), np.zeros_like(turns)
        along = np.stack((np.cos(headings - turns / 2), np.sin(headings - turns / 2)), -1)
        cues = {"collision": none, "takeover": none, "speed": tried[..., 1], "heading": headings}
        return Outlook(none[None, ..., 0], cues, (metres[..., None] * along).cumsum(-2))


def sighted_car(world, *keys, view_deg=100):
    """Return an environment in that world, its predictor, and its driver."""
    env = SimEnv(load_config(None, keys))
    env.simulator.world = world
    predictor = Sighted(env, view_deg)
    return env, predictor, PlanningDriver(predictor, env.config)


def driven(env, driver, start, steps, **options):
    return run_episode(
        env, driver, np.random.default_rng(0), max_steps=steps, state=start, **options
    )
