"""Marking a crash that nothing recorded, and finding where the car is clear of it."""

from collections.abc import Sequence

import numpy as np

from rc_car_rl.bags.reader import decode_bag, naming
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car.detect import STANDING_MPS
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.observation import SPEED
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edits import Edit, MarkedCrash, Point, add_edits
from rc_car_rl.run.entry import Entry

# Shares of what is usual before the crash: how much the picture changes in a step, and how far
# it is from the picture at the crash.
_STILL, _SAME_VIEW = 0.4, 0.8
_SCRAPING = 3  # how many times as long as usual a car that was stuck may take to get clear


def mark_crash(run: RunDir, config: Config, entry: Entry, steps: int) -> None:
    """End the episode in a crash after ``steps``. What follows becomes an episode of its own."""
    if not 1 <= steps <= entry.steps:
        raise RcCarError(
            f"{entry.name} has {entry.steps} steps, so a crash can come after 1 to {entry.steps} "
            f"of them, and not after {steps}"
        )
    # A mark must fall in the same place whether or not the model sees colour.
    grey = config.observation.model_copy(update={"colour": False})
    with naming(entry.bag):
        episode, frames = decode_bag(entry.bag, grey), _frame_numbers(entry)

    def point(step: int) -> Point:
        metres = float(np.abs(episode.states[1 : step + 1, SPEED]).sum()) * entry.summary.step_s
        return Point(step=step, metres=metres, frame=frames[step] if frames else None)

    at = entry.piece.first + steps
    clear = first_clear(episode, at, max(1, round(config.reset.settle_s / entry.summary.step_s)))
    crash = MarkedCrash(at=point(at), clear=point(clear) if clear < len(episode) else None)
    add_edits(run, [Edit.of(entry, crash=crash)])


def unmark(run: RunDir, entry: Entry) -> None:
    """Undo the mark that ends the episode, so that it is joined again with what follows."""
    if not entry.is_marked:
        raise RcCarError(
            f"{entry.name} doesn't end in a marked crash; --end changes an end that was recorded"
        )
    add_edits(run, [Edit.of(entry, unmark=entry.piece.first + entry.steps)])


def first_clear(episode: Episode, crash: int, settle_steps: int) -> int:
    """Return the first step that is driven clear of a crash, or else the episode's length.

    A car that is stuck may spin its wheels, and a tub has only the throttle, so the picture must
    move too. Each stall that comes while the view is still that of the crash is part of it, and so
    is the scraping that follows.
    """
    images = np.array([episode.picture(n) for n in range(len(episode) + 1)], np.int16)
    changes = np.abs(np.diff(images, axis=0)).mean(axis=(1, 2, 3))
    unlike = np.abs(images - images[crash]).mean(axis=(1, 2, 3))
    moves = (
        (episode.applied[:, 1] >= STANDING_MPS)
        & (episode.states[1:, SPEED] >= STANDING_MPS)
        & (changes >= _STILL * np.median(changes[:crash]))
    )
    is_away = unlike >= _SAME_VIEW * np.median(unlike[:crash])
    steps = range(crash, len(episode))
    away = next((step for step in steps if is_away[step : step + 2].all()), len(episode))
    clear = crash + settle_steps
    for step in steps:
        if step > max(clear, away):
            break
        if not moves[step]:
            freed = step + 1
            clear = int(np.clip(away, freed + settle_steps, freed + _SCRAPING * settle_steps))
    return min(clear, len(episode))


def _frame_numbers(entry: Entry) -> Sequence[int]:
    """Return the number of each observation's frame in the recording that the bag was cut from."""
    if not (source := entry.summary.source):
        return ()
    numbers = [step.source_frame for step in open_own_bag(entry.bag).steps()]
    # Before format 6, a bag held only the first and the last.
    evenly = np.linspace(*source.frames, len(numbers)).tolist()
    return [round(even if n is None else n) for n, even in zip(numbers, evenly, strict=True)]
