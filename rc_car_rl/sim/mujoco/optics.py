"""Draws what a lens sees of the world, which never moves."""

from typing import Any

import cv2
import mujoco
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.sim.mujoco import cannot_draw
from rc_car_rl.sim.mujoco.lenses import Lens
from rc_car_rl.sim.rays import Grid

LARGEST_PX = 400

_NEAR_M, _FAR_M = 0.02, 200.0
# A flat lens is drawn finer than its frame, and a fisheye's edges are so already.
_FINER = 1.5


class Optics:
    """OpenGL draws a flat picture that covers the lens's view, and each pixel is read from that."""

    def __init__(self, model: Any, lens: Lens) -> None:
        slopes = lens.slopes()
        focal_px = lens.focal_px * (1 if lens.is_fisheye else _FINER)
        size = np.ceil(2 * focal_px * slopes.max(axis=(0, 1))).astype(int) + 2
        self._sources = (slopes * focal_px + (size - 1) / 2).astype(np.float32)
        width, height = size.tolist()
        try:
            self._renderer = mujoco.Renderer(model, height, width, max_geom=100)
        except Exception as error:  # each OpenGL library fails in its own way
            raise cannot_draw(error) from None
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        shown = mujoco.MjvOption()
        shown.geomgroup[1:] = shown.sitegroup[:] = shown.tendongroup[:] = 0
        self._renderer.update_scene(data, scene_option=shown)
        scene, effects = self._renderer.scene, mujoco.mjtRndFlag
        for effect in effects.mjRND_SHADOW, effects.mjRND_REFLECTION, effects.mjRND_SKYBOX:
            scene.flags[effect] = False
        self._eyes = list(scene.camera)
        for eye in self._eyes:
            eye.frustum_near, eye.frustum_far, eye.frustum_center = _NEAR_M, _FAR_M, 0
            eye.frustum_top = _NEAR_M * height / 2 / focal_px
            eye.frustum_bottom = -eye.frustum_top

    def draw(self, position_m: Grid, forward: Grid, up: Grid) -> NDArray[np.uint8]:
        for eye in self._eyes:
            eye.pos, eye.forward, eye.up = position_m, forward, up
        flat = self._renderer.render()
        return np.asarray(cv2.remap(flat, self._sources, None, cv2.INTER_LINEAR))
