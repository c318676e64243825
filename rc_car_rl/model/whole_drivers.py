"""Drivers that are wholly in torch, and so can be exported: one observation in, one action out."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import HEADING, SPEED, STEER
from rc_car_rl.core.sectors import DIRECTIONS, RANGE, RETURN
from rc_car_rl.core.view import FURTHEST_M, RANGES_M, working_size
from rc_car_rl.model.file import Policy, StudentPolicy
from rc_car_rl.model.motion import Track
from rc_car_rl.model.network import Sight, chance
from rc_car_rl.policy.planner import Planner
from rc_car_rl.policy.sequences import bounds

_REMEMBERED_FRAMES = 8
_REMEMBERED_WITHIN_M = 2.0  # A further range is too rough to keep.
_DOUBT_M, _CLOSE_M, _DANGER_OF_CLOSENESS = 0.05, 0.2, 0.3
_DANGER_OF_THE_UNSEEN = 0.25
_FURTHEST_DISCOUNT = 1.5


class Planning(nn.Module):
    """It drives the cheapest of the planner's fixed sequences.

    A model with ranges rates them by the things that it has lately seen. Those are kept as points,
    where ``PlanningDriver`` has a map.
    """

    candidates: Tensor

    def __init__(self, policy: Policy, config: Config) -> None:
        super().__init__()
        self.model, self._config = policy.model, config
        model, observation = policy.info.model, policy.info.observation
        self._sensor = "image" if observation.has_camera else "scan"
        self.outputs = ["action", "risk", "path_m"]
        self.memory_shape: tuple[int, ...] = ()
        if policy.model.calibration:
            self.outputs += ["ranges_m", "next_memory"]
            columns = working_size(observation.height, observation.width)[1]
            self.memory_shape = _REMEMBERED_FRAMES, columns, 3
        planner = Planner(config, model.horizon, may_stretch=model.takes_any_horizon)
        self.register_buffer("candidates", torch.tensor(planner.fixed_candidates()))

    def forward(
        self, seen: Tensor, state: Tensor, goal: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        model, task, tried = self.model, self._config.planner, self.candidates
        sight = model.see({self._sensor: seen[None], "state": state[None]})
        prediction = model.predict(sight, tried[None])
        track, kinds = Track(*(values[0] for values in prediction.track)), model.config.all_cues
        cues = {
            name: (chance(said) if kinds[name].loss == "cross_entropy" else said).mean(0)[0]
            for name, said in prediction.cues.items()
        }
        dangers = model.danger(prediction)[:, 0]
        danger = dangers.mean(0)
        doubt = ((dangers - danger) ** 2).mean(0).sqrt()
        if memory is not None:
            ranges_m, things = self._ranged(sight, state)
            cues["collision"], danger = self._among(torch.cat((*memory, things)), track)
            danger = danger + _DANGER_OF_THE_UNSEEN * self._unseen(track)
        elif self._sensor == "scan":
            cues["collision"], danger = self._among(self._scanned(seen[-1]), track)
        costs = task.collision_cost * (danger + task.pessimism * doubt)
        best = (costs + self._other_costs(cues, doubt, state, goal)).argmin()[None]
        poses = torch.stack(track[:3], -1)[best][0]
        found = tried[best][0, 0, : self._config.action.size], cues["collision"][best][0]
        if memory is None:
            return *found, poses[:, :2]
        near = torch.cat((things[:, :2], (ranges_m < _REMEMBERED_WITHIN_M).float()[:, None]), 1)
        kept = _seen_from(poses[0], torch.cat((memory[1:], near[None])))
        return *found, poses[:, :2], ranges_m, kept

    def _other_costs(
        self, cues: dict[str, Tensor], doubt: Tensor, state: Tensor, goal: Tensor
    ) -> Tensor:
        """Return those of ``policy/task.py``, but for a crash's and that of circling."""
        task, tried = self._config.planner, self.candidates
        locks = torch.cat((state[STEER].expand(len(tried), 1), tried[..., 0]), 1)
        locks = locks / self._config.action.max_steer_rad
        off_course_rad = cues["heading"] - (goal[1] - state[HEADING])
        by_step: Tensor = (
            task.steer_cost * locks[:, 1:] ** 2
            + task.swerve_cost * (locks[:, 1:] - locks[:, :-1]) ** 2
            + task.takeover_cost * cues["takeover"]
            + task.speed_cost * (cues["speed"] - goal[0]) ** 2
            + task.unsure_cost * doubt[:, None] * cues["speed"]
            + task.heading_cost * (off_course_rad / 2).sin().abs()
            + sum(c.cost * (cues[name] - c.goal) ** 2 for name, c in task.cues.items() if c.cost)
        )
        return by_step.mean(1)

    def _ranged(self, sight: Sight, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return each column's median range, and its thing as (ahead_m, left_m, 1 if there is one).

        Things are where they are now, from the rear axle. The frame is a little older.
        """
        assert self.model.calibration and sight.ranges is not None
        view, steering, _ = self.model.calibration
        bins = (sight.ranges.exp().mean(0)[0].cumsum(1)[:, :-1] < 0.5).long().sum(1)
        ranges_m = state.new_tensor(np.append(RANGES_M, FURTHEST_M))[bins]
        bearings_rad = state.new_tensor(view.bearings_rad(len(bins)))
        places = view.ahead_m + ranges_m * bearings_rad.cos(), ranges_m * bearings_rad.sin()
        things = torch.stack((*places, (bins < len(RANGES_M)).float()), 1)
        since_m = state[SPEED] * view.delay_s
        turn_rad = since_m * steering.turn_per_m * state[STEER].tan()
        return (ranges_m, _seen_from(torch.stack((since_m, 0 * since_m, turn_rad)), things))

    def _scanned(self, scan: Tensor) -> Tensor:
        places_m = scan[:, RANGE, None] * scan.new_tensor(DIRECTIONS)
        places_m = places_m + scan.new_tensor((self._config.wheelbase_m / 2, 0))
        return torch.cat((places_m, scan[:, RETURN, None]), 1)

    def _among(self, things: Tensor, track: Track) -> tuple[Tensor, Tensor]:
        """Return the chance of a crash by each step, and the danger. The body is two discs."""
        car, margin_m = self._config.car, self._config.planner.margin_m
        centre_m, apart_m = self._config.wheelbase_m / 2, max(car.length_m - car.width_m, 0) / 2
        discs_m = things.new_tensor([(centre_m + apart_m, 0), (centre_m - apart_m, 0)])
        places_m = torch.stack(track.places(discs_m), -1)
        # This is the square of each distance, as one product of matrices.
        squares = (things[:, :2] ** 2).sum(1) + 1e3 * (1 - things[:, 2])
        squares = (squares - 2 * places_m @ things[:, :2].T).amin(-1) + (places_m**2).sum(-1)
        gaps_m = squares.amin(-1).clamp(min=0).sqrt() - car.width_m / 2
        touch = ((margin_m - gaps_m) / _DOUBT_M + 0.5).clamp(0, 1)
        horizon = touch.shape[1]
        crashed = (touch[:, None] * touch.new_tensor(np.tri(horizon))).amax(-1)
        closeness = torch.exp(-gaps_m.clamp(min=0) / _CLOSE_M)
        weights = np.exp(-np.linspace(0, _FURTHEST_DISCOUNT, horizon))
        by_step = crashed + _DANGER_OF_CLOSENESS * closeness * (1 - crashed)
        return crashed, by_step @ touch.new_tensor(weights / weights.sum())

    def _unseen(self, track: Track) -> Tensor:
        """Return the share of each path that lies outside the camera's view."""
        assert self.model.calibration
        used_rad = self.model.calibration.view.used_rad
        return (track.y_m.abs() > math.tan(used_rad) * track.x_m).float().mean(1)


def _seen_from(pose: Tensor, things: Tensor) -> Tensor:
    """Return [..., (ahead_m, left_m, any)] from where the car is at (x, y, yaw)."""
    x_m, y_m, cos, sin = (
        things[..., 0] - pose[0],
        things[..., 1] - pose[1],
        pose[2].cos(),
        pose[2].sin(),
    )
    return torch.stack((cos * x_m + sin * y_m, cos * y_m - sin * x_m, things[..., 2]), -1)


class Imitating(nn.Module):
    limits: Tensor

    def __init__(self, policy: StudentPolicy) -> None:
        super().__init__()
        self.student, action = policy.model, policy.info.action
        self.outputs = ["action", "std", *(["next_memory"] if policy.model.memory else [])]
        self.memory_shape = (policy.model.config.hidden,) if policy.model.memory else ()
        self.register_buffer("limits", torch.tensor(bounds(action)[:, : action.size]))

    def forward(
        self, image: Tensor, state: Tensor, goal: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        inputs = {"image": image[None, None], "state": state[None, None], "goal": goal[None, None]}
        mean, std, after = self.student(inputs, None if memory is None else memory[None, None])
        found = mean[0, 0].clamp(self.limits[0], self.limits[1]), std[0, 0]
        return found if after is None else (*found, after[0, 0])
