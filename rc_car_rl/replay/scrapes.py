"""Steps in which the car touched something too lightly for its crash detectors."""

import cv2
import numpy as np

from rc_car_rl.core.episode import Episode
from rc_car_rl.core.odometry import Moves, Steering, moves_of
from rc_car_rl.core.view import Values
from rc_car_rl.replay.pool import Pool

_SCATTERS = 6.0
_LEAST_RAD = 0.04
_SHARE_OF_THE_TURN = 0.25  # tyres slip in a bend
_THUMBNAIL = 16, 9  # small enough to average a sensor's noise away
_ROLLING_M = 0.08
_STILL_SHARE, _LIVELY_PERCENTILE = 0.05, 90


class Scrapes:
    """It goes through each episode once, when one of its steps is first asked about."""

    def __init__(self, steering: Steering, step_s: float) -> None:
        self._steering, self._step_s = steering, step_s
        self._by_content: dict[str, Values] = {}

    def near(self, pool: Pool, steps: Values, later: Values) -> Values:
        """Return [steps, later]: whether the step so many after each scraped, in its episode."""
        episodes = pool.episodes_of(steps)
        places = (steps - pool.starts[episodes])[:, None] + later
        found = [
            self._of(pool, episode).take(at, mode="clip")
            for episode, at in zip(episodes, places, strict=True)
        ]
        return np.array(found)

    def _of(self, pool: Pool, index: int) -> Values:
        content = pool.entries[index].content
        if content not in self._by_content:
            self._by_content[content] = scrapes_in(
                pool.episode(index), self._steering, self._step_s
            )
        return self._by_content[content]


def scrapes_in(episode: Episode, steering: Steering, step_s: float) -> Values:
    """Return, for each step, whether the heading or the picture went against the command."""
    moves = moves_of(episode.states, steering, step_s)
    return np.asarray(_turned_wrongly(moves, steering) | _stood_still(episode.images, moves))


def _turned_wrongly(moves: Moves, steering: Steering) -> Values:
    """A wall turns a car that scrapes along it."""
    allowed_rad = max(_SCATTERS * steering.scatter_rad, _LEAST_RAD)
    allowed = allowed_rad + _SHARE_OF_THE_TURN * abs(moves.commanded_rad)
    return np.asarray(abs(moves.turns_rad - moves.commanded_rad) > allowed)


def _stood_still(images: Values, moves: Moves) -> Values:
    """Wheels that spin against a wall leave the picture as it was."""
    is_rolling = np.asarray(abs(moves.metres) > _ROLLING_M)
    if not is_rolling.any():
        return is_rolling
    small = np.array(
        [cv2.resize(i, _THUMBNAIL, interpolation=cv2.INTER_AREA) for i in images], "f4"
    )
    changes = abs(np.diff(small, axis=0)).reshape(len(is_rolling), -1).mean(1)
    lively = np.percentile(changes[is_rolling], _LIVELY_PERCENTILE)
    return np.asarray(is_rolling & (changes < _STILL_SHARE * lively))
