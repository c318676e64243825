"""A picture of one observation, with its goal beside it, and a window to show it in."""

import math
import os
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.errors import ConfigError, Interruption
from rc_car_rl.core.scan_picture import scan_picture
from rc_car_rl.driving.rollout import Env
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.sim_env import VIEW_SHAPE
from rc_car_rl.sim.sim_car import SimCar

Picture = NDArray[np.uint8]  # [height, width, RGB]

_PANEL_WIDTH = 180
_LINE_HEIGHT = 24
_DARK, _GREY, _WHITE = 30, (130, 130, 130), (255, 255, 255)
_BLUE, _RED = (70, 160, 255), (220, 40, 40)


def picture_of(env: Env, observation: Any) -> Picture:
    inner = env.unwrapped
    if isinstance(inner, CarEnv):
        return _from_the_car(inner)
    if env.render_mode != "rgb_array":
        raise ConfigError('to be rendered, an environment needs render_mode="rgb_array"')
    view = np.asarray(env.render(), np.uint8)
    keys = observation if isinstance(observation, Mapping) else {}
    if (goal := keys.get("desired_goal", keys.get("goal"))) is None:
        return view
    goal, height = np.asarray(goal), len(view)
    if goal.dtype == np.uint8 and goal.ndim in (2, 3):
        return np.hstack((view, _enlarged(goal, round(height * goal.shape[1] / len(goal)), height)))
    lines = ["goal", *(f"{number:.3g}" for number in goal.ravel()[: height // _LINE_HEIGHT])]
    return np.hstack((view, _panel(height, lines)))


def _from_the_car(env: CarEnv) -> Picture:
    height, width, _ = VIEW_SHAPE
    seen, car = env.observation(), env.car
    if "image" not in seen:
        view = scan_picture(seen["scan"], height, width)
    elif isinstance(car, SimCar):
        view = car.body.view(VIEW_SHAPE)
    else:
        view = _enlarged(seen["image"], width, height)
    if seen["collision"][0]:
        cv2.rectangle(view, (0, 0), (width, height), _RED, 14)
    goal_mps, goal_rad = seen["goal"].tolist()
    speed_mps = seen["speed"][0]
    panel = _panel(height, [f"goal {goal_mps:.2f} m/s", f"now {speed_mps:.2f} m/s"])
    if env.config.planner.heading_cost or goal_rad:  # the way to the goal; up is straight ahead
        turn_rad = goal_rad - seen["heading"][0]
        middle = np.array((_PANEL_WIDTH // 2, 165))
        tip = middle - np.rint(65 * np.array((math.sin(turn_rad), math.cos(turn_rad)))).astype(int)
        cv2.circle(panel, middle.tolist(), 70, _GREY, 1, cv2.LINE_AA)
        cv2.arrowedLine(panel, middle.tolist(), tip.tolist(), _BLUE, 3, cv2.LINE_AA, tipLength=0.25)
    return np.hstack((view, panel))


def _enlarged(image: NDArray[Any], width: int, height: int) -> Picture:
    large = np.atleast_3d(cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST))
    return np.broadcast_to(large[..., :3], (height, width, 3)).astype(np.uint8, order="C")


def _panel(height: int, lines: list[str]) -> Picture:
    panel = np.full((height, _PANEL_WIDTH, 3), _DARK, np.uint8)
    for row, line in enumerate(lines, 1):
        corner = 12, row * _LINE_HEIGHT + 4
        cv2.putText(panel, line, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.6, _WHITE, 1, cv2.LINE_AA)
    return panel


class Window:
    """A window slows a simulation to real time. Closing it ends the rollout."""

    def __init__(self, env: Env) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # it would go to standard output
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        try:
            import pygame
        except ImportError:
            raise ConfigError('a window needs the window extra: pip install ".[window]"') from None
        try:
            pygame.display.init()
            if pygame.display.get_driver() == "offscreen":  # which SDL falls back on in silence
                raise pygame.error
        except pygame.error:
            pygame.display.quit()
            raise ConfigError("there is no display for a window; render to a video") from None
        self._pygame = pygame
        self._clock = pygame.time.Clock()
        inner = env.unwrapped
        self._fps = env.metadata.get("render_fps", 0)
        if isinstance(inner, CarEnv):  # a car on ROS keeps its own time, and must not be held up
            self._fps = 1 / inner.config.step_s if isinstance(inner.car, SimCar) else 0

    def __enter__(self) -> "Window":
        return self

    def __exit__(self, *_: object) -> None:
        self._pygame.display.quit()

    def show(self, picture: Picture) -> None:
        pygame = self._pygame
        if not (screen := pygame.display.get_surface()):
            screen = pygame.display.set_mode(picture.shape[1::-1])
            pygame.display.set_caption("rc_car_rl")
        self._clock.tick(self._fps)
        screen.blit(pygame.surfarray.make_surface(picture.swapaxes(0, 1)), (0, 0))
        pygame.display.flip()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise Interruption("shutdown", "the window was closed")
