"""Where the episodes are in an aligned drive."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rc_car_rl.car.detect import STANDING_MPS
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import IDLE_S, End
from rc_car_rl.importing.align import AlignedSteps
from rc_car_rl.importing.drive import Times, Values

_LONGEST_BRAKING_S = 1.5


@dataclass(frozen=True)
class Cut:
    """An episode whose frames are yet to be read. The arrays are as in ``AlignedSteps``."""

    ticks_ns: Times
    frames: Times
    motion: Values
    actions: Values
    end: End
    reason: str
    human: bool
    labelled: bool

    def __len__(self) -> int:
        return len(self.actions)


def cuts_in(steps: AlignedSteps, config: Config, *, vouched: bool) -> Iterator[Cut]:
    """Yield the episodes. Each starts with a step forward, clear of the last crash."""
    watched = steps.watched | vouched
    forward = steps.known & ~steps.reverses & (steps.actions[:, 1] >= STANDING_MPS)
    rolls = abs(steps.motion[1:, 1]) >= STANDING_MPS
    settled = steps.clear_ns >= max(to_ns(config.reset.settle_s), 1)
    idle_steps = max(1, round(IDLE_S / config.step_s))
    backs_up = steps.reverses & ~(steps.actions[:, 1] >= STANDING_MPS)  # more than a dab of brake

    def slides_into_a_crash(first: int) -> bool:
        """Return whether a crash follows while the car still rolls, since reverse also brakes."""
        longest = max(1, round(_LONGEST_BRAKING_S / config.step_s))
        for step in range(first + 1, min(len(forward), first + 1 + longest)):
            if steps.hit[step] or steps.motion[step, 1] < STANDING_MPS or not steps.known[step]:
                return bool(steps.hit[step])
        return False

    def end_of(start: int) -> tuple[int, End, str]:
        """Return the tick at which the episode from ``start`` ends, how, and why."""
        moved = start  # the tick after its last step with any motion
        for step in range(start, min(len(forward), start + config.max_rollout_steps)):
            if steps.hit[step]:
                at_rest = moved < step and not forward[step]
                return (moved, "timeout", "parked") if at_rest else (step + 1, "collision", "")
            if not steps.known[step]:
                if steps.is_last and step == len(forward) - 1:
                    return moved, "shutdown", "the recording ends"
                return moved, "fault", "a gap"
            if watched[step] != watched[start]:
                return moved, "fault", "its collision signal comes or goes"
            if steps.human[step + 1] != steps.human[start] and not steps.hit[step + 1]:
                taken = steps.human[step + 1]
                return (moved, "takeover", "") if taken else (moved, "timeout", "handed back")
            if backs_up[step] and not slides_into_a_crash(step):
                return moved, "timeout", "a backup"
            if forward[step] or rolls[step] or steps.reverses[step]:
                moved = step + 1
            elif step + 1 - moved >= idle_steps:
                return moved, "timeout", "parked"
        return moved, "timeout", ""

    step, has_moved = 0, True
    while step < len(forward):
        if not settled[step] and not steps.reverses[step]:
            has_moved = False  # It may still be pushing against what it hit.
        elif not has_moved:
            has_moved = abs(steps.motion[step, 1]) >= STANDING_MPS
        if not (forward[step] and settled[step] and has_moved):
            step += 1
            continue
        last, end, reason = end_of(step)
        if last > step:
            ticks = slice(step, last + 1)
            yield Cut(
                steps.ticks_ns[ticks],
                steps.frames[ticks],
                steps.motion[ticks],
                _actions(steps, step, last, end),
                end,
                reason,
                bool(steps.human[step]),
                bool(watched[step]),
            )
        step = max(last, step + 1)
        has_moved = end != "collision"


def _actions(steps: AlignedSteps, start: int, last: int, end: End) -> Values:
    """Return an episode's actions. A stop or a backup at its crash becomes the action before."""
    actions = steps.actions[start:last].copy()
    for index in range(max(1, len(actions) - 2), len(actions)) if end == "collision" else ():
        stops = index == len(actions) - 1 and not actions[index, 1] >= STANDING_MPS
        if stops or steps.reverses[start + index] or np.isnan(actions[index]).any():
            actions[index] = actions[index - 1]
    return actions
