"""Draws what a lens sees of the world, which never moves."""

import atexit
import weakref
from contextlib import suppress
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
_CONTEXTS: dict[weakref.ref[Any], tuple[Any, Any]] = {}


class Optics:
    """OpenGL draws a flat picture that covers the lens's view, and each pixel is read from that."""

    def __init__(self, model: Any, lens: Lens) -> None:
        slopes = lens.slopes()
        focal_px = lens.focal_px * (1 if lens.is_fisheye else _FINER)
        size = np.ceil(2 * focal_px * slopes.max(axis=(0, 1))).astype(int) + 2
        self._sources = (slopes * focal_px + (size - 1) / 2).astype(np.float32)
        width, height = size.tolist()
        _free_contexts(also_in_use=False)
        try:
            self._gl = mujoco.GLContext(width, height)
            self._gl.make_current()
            self._uploaded = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:  # each OpenGL library fails in its own way
            raise cannot_draw(error) from None
        _CONTEXTS[weakref.ref(self)] = self._gl, self._uploaded
        # This comes after MuJoCo's own hook, which closes EGL, and so runs before it.
        atexit.register(_free_contexts, also_in_use=True)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._uploaded)
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._flat = np.empty((height, width, 3), np.uint8)
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        shown = mujoco.MjvOption()
        shown.geomgroup[1:] = shown.sitegroup[:] = shown.tendongroup[:] = 0
        self._scene = scene = mujoco.MjvScene(model, maxgeom=100)
        everything, effects = mujoco.mjtCatBit.mjCAT_ALL, mujoco.mjtRndFlag
        mujoco.mjv_updateScene(model, data, shown, None, mujoco.MjvCamera(), everything, scene)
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
        self._gl.make_current()
        mujoco.mjr_render(self._viewport, self._scene, self._uploaded)
        mujoco.mjr_readPixels(self._flat, None, self._viewport, self._uploaded)
        return np.asarray(cv2.remap(self._flat[::-1].copy(), self._sources, None, cv2.INTER_LINEAR))


def _free_contexts(*, also_in_use: bool) -> None:
    """MuJoCo deletes from whichever context is current, so this can't be left to the collector."""
    for owner in [owner for owner in _CONTEXTS if also_in_use or not owner()]:
        gl, uploaded = _CONTEXTS.pop(owner)
        with suppress(Exception):  # It is still current in another thread.
            gl.make_current()
            uploaded.free()
            gl.free()
