"""A short video: drives of random steering and of the policy, side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.driving.cores import one_thread
from rc_car_rl.driving.measures import ScoredDrive
from rc_car_rl.driving.open_policy import completed, driver_of
from rc_car_rl.driving.rollout import Rollout, run_episode
from rc_car_rl.report.pace_words import LABELS
from rc_car_rl.sim.backends import floor_map_of
from rc_car_rl.sim.world import World
from rc_car_rl.toolkit.any_env import rng_for
from rc_car_rl.toolkit.evaluate import scoring_env
from rc_car_rl.toolkit.mp4 import BLUE, DARK, RED, draw_crash_border, mp4_writer, text_panel
from rc_car_rl.toolkit.training_frames import mock_frames_of

_FRAMES, _FPS = 320, 16
_WIDTH, _VIEW_HEIGHT, _MAP_HEIGHT, _TITLE_HEIGHT = 480, 270, 290, 32
_PACE_WIDTH = 170
_CRASH_FRAMES = 3
_FLOOR = 240
_MARGIN_M = 0.5


class _Film(NamedTuple):
    drive: ScoredDrive
    views: list[NDArray[Any]]  # a JPEG at each pose, since hundreds are held


class _Chart(NamedTuple):
    """A picture from above, and what turns [n, (x, y)] in metres into its pixels."""

    picture: NDArray[Any]
    to_pixels: Callable[[NDArray[Any]], NDArray[Any]]


def write_video(
    file: Path, config: Config, policies: Mapping[str, Any], seeds: Sequence[int]
) -> None:
    """Film each opened policy from these starts in their order. Nothing is picked.

    They drive afresh, because only the simulator can draw its view, and it may not repeat a drive.
    """
    sides = {title: _films(policy, config, seeds) for title, policy in policies.items()}
    visited = np.concatenate([film.drive.path for films in sides.values() for film in films])
    chart = _chart_of(world) if (world := floor_map_of(config)) else _blank_chart(visited)
    panels = [
        _panel(chart, f"{title} (at {config.step_s * _FPS:g}x speed)", films)
        for title, films in sides.items()
    ]
    with mp4_writer(file, _FPS) as add:
        for _ in range(_FRAMES):
            add(np.hstack([next(panel) for panel in panels]))


def _films(policy: Any, config: Config, seeds: Sequence[int]) -> list[_Film]:
    """Drive as an evaluation does, until there is enough for the video."""
    env = scoring_env(completed(policy, config), mock_frames_of(policy))
    driver = driver_of(policy, env)
    films, views, left = [], [], _FRAMES

    def film(so_far: Rollout) -> None:
        view = cv2.cvtColor(env.picture(_VIEW_HEIGHT, _WIDTH), cv2.COLOR_RGB2BGR)
        views.append(cv2.imencode(".jpg", view)[1])

    for seed in seeds:
        with one_thread():
            seen = run_episode(env, driver, rng_for(seed), max_steps=left, seed=seed, on_step=film)
        drive = ScoredDrive(seed, seen.end, np.array(seen.states)[:, :3], intents=seen.intents)
        films.append(_Film(drive, views.copy()))
        if (left := left - len(views)) <= 0:
            break
        views.clear()
    return films


def _panel(chart: _Chart, title: str, films: Sequence[_Film]) -> Iterator[NDArray[Any]]:
    above = chart.picture.copy()
    metres, crashes = 0.0, 0
    for drive, views in cycle(films):
        points = np.rint(chart.to_pixels(drive.path)).astype(int).tolist()
        for step, step_m in enumerate((0.0, *drive.steps_m)):
            metres += max(step_m, 0)
            cv2.line(above, points[max(step - 1, 0)], points[step], BLUE, 1, cv2.LINE_AA)
            view = np.asarray(cv2.imdecode(views[step], cv2.IMREAD_COLOR))
            if step < len(drive.intents) and (pace := drive.intents[step].pace):
                view[-_TITLE_HEIGHT:, :_PACE_WIDTH] = text_panel(
                    LABELS[pace], _PACE_WIDTH, _TITLE_HEIGHT, baseline=22
                )
            crashed = drive.end == "collision" and step == len(points) - 1
            if crashed:
                crashes += 1
                cv2.drawMarker(above, points[step], RED, cv2.MARKER_TILTED_CROSS, 9, 2)
                draw_crash_border(view)
            text = f"{title}: {metres:.0f} m, {crashes} {'crash' if crashes == 1 else 'crashes'}"
            heading = text_panel(text, _WIDTH, _TITLE_HEIGHT, baseline=22)
            with_car = cv2.circle(above.copy(), points[step], 4, BLUE, -1, cv2.LINE_AA)
            frame = np.vstack((heading, view, with_car))
            frame[:, [0, -1]] = DARK
            yield from [frame] * (_CRASH_FRAMES if crashed else 1)


def _blank_chart(visited: NDArray[Any]) -> _Chart:
    """Return an empty floor that has room for [n, (x, y)]."""
    size = np.array((_WIDTH, _MAP_HEIGHT))
    low, high = visited.min(axis=0), visited.max(axis=0)
    scale = min(size / (high - low + 2 * _MARGIN_M))
    picture = np.full((*size[::-1], 3), _FLOOR, np.uint8)
    return _Chart(picture, lambda path: (path - (low + high) / 2) * (scale, -scale) + size / 2)


def _chart_of(world: World) -> _Chart:
    low, high = world.track_bounds
    scale = float(min((_WIDTH, _MAP_HEIGHT) / (high - low)))
    corner = (low + high) / 2 + np.array((-_WIDTH, _MAP_HEIGHT)) / 2 / scale
    # Walls are thickened first, or thin ones would vanish from a large map.
    reach = max(1, round(1 / scale))
    floor = np.where(world.painted, np.uint8(205), np.uint8(_FLOOR))
    shades = cv2.erode(np.where(world.heights_cm, np.uint8(70), floor), np.ones((reach, reach)))
    transform = np.array([[scale, 0, -scale * corner[0]], [0, -scale, scale * corner[1]]])
    grey = cv2.warpAffine(shades, transform, (_WIDTH, _MAP_HEIGHT), borderValue=(70,))
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    return _Chart(picture, lambda path: (world.to_cells(path) - corner) * (scale, -scale))
