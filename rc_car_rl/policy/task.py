"""What a sequence of actions costs: the task's weighting of the predicted cues and the goal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import Task

Values = NDArray[Any]


@dataclass(frozen=True)
class Outlook:
    """What would follow each candidate of each car."""

    danger: Values  # [opinions, cars, candidates]
    cues: dict[str, Values]  # [cars, candidates, horizon], as the mean of the opinions
    paths_m: Values  # [cars, candidates, horizon, (ahead, left)]
    beyond: Values | float = 0.0  # [cars, candidates]: the part of the danger past the horizon
    circling: Values | float = 0.0  # [cars, candidates], as ``Ground.circling`` gives it

    @cached_property
    def doubt(self) -> Values:
        """Return how far the opinions of each danger differ, as [cars, candidates]."""
        return np.asarray(self.danger.std(0) if len(self.danger) > 1 else 0 * self.danger[0])


def costs(task: Task, outlook: Outlook, lock_shares: Values, goals: Values) -> Values:
    """Return each sequence's cost, as [cars, candidates].

    ``lock_shares`` is the steering now and then at each step, and ``goals`` is
    [cars, (speed_mps, turn_rad)].
    """
    cues, doubt = outlook.cues, outlook.doubt
    goal_mps, turn_rad = goals.T[..., None, None]
    by_step = (
        # Without a price on steering, the safest plan is to circle for ever.
        task.steer_cost * lock_shares[..., 1:] ** 2
        + task.swerve_cost * (lock_shares[..., 1:] - lock_shares[..., :-1]) ** 2
        + task.takeover_cost * cues["takeover"]
        + task.speed_cost * (cues["speed"] - goal_mps) ** 2
    )
    if task.unsure_cost:
        by_step = by_step + task.unsure_cost * doubt[..., None] * cues["speed"]
    if task.heading_cost:
        by_step = by_step + task.heading_cost * np.abs(np.sin((cues["heading"] - turn_rad) / 2))
    for name, cue in task.cues.items():
        if cue.cost and name in cues:
            by_step = by_step + cue.cost * (cues[name] - cue.goal) ** 2
    danger = outlook.danger.mean(axis=0) + task.pessimism * doubt
    whole = task.collision_cost * danger + task.circling_cost * outlook.circling
    return np.asarray(whole + by_step.mean(axis=-1))
