"""Draws what a lens sees of the world, which never moves."""

import atexit
import threading
import weakref
from functools import cache, partial
from typing import Any

import cv2
import mujoco
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.sim.mujoco import cannot_draw
from rc_car_rl.sim.mujoco.lenses import Lens
from rc_car_rl.sim.simulator import Grid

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
        self._new_view = partial(_View, model, width, height, focal_px)
        self._key = weakref.ref(self)
        self._view()
        _free_views_at_exit()

    def draw(self, position_m: Grid, forward: Grid, up: Grid) -> NDArray[np.uint8]:
        flat = self._view().draw(position_m, forward, up)
        return np.asarray(cv2.remap(flat, self._sources, None, cv2.INTER_LINEAR))

    def _view(self) -> "_View":
        """Return this thread's view. Those of dropped worlds are freed here, between two frames."""
        views = _THREAD.views
        if self._key not in views:
            for key in [key for key in views if key() is None]:
                del views[key]
            views[self._key] = self._new_view()
        return views[self._key]


class _View:
    """A flat picture of the world, in an OpenGL context of its own."""

    def __init__(self, model: Any, width: int, height: int, focal_px: float) -> None:
        try:
            self._gl = mujoco.GLContext(width, height)
            self._gl.make_current()
            self._uploaded = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:  # each OpenGL library fails in its own way
            raise cannot_draw(error) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._uploaded)
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._upside_down = np.empty((height, width, 3), np.uint8)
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
        mujoco.mjr_readPixels(self._upside_down, None, self._viewport, self._uploaded)
        return self._upside_down[::-1].copy()

    def __del__(self) -> None:
        """MuJoCo deletes its textures from whichever context is current, so this one must be."""
        if hasattr(self, "_uploaded"):
            self._gl.make_current()
            self._uploaded.free()
            self._gl.free()


class _ThreadsViews(threading.local):
    """Only the thread that draws with an OpenGL context can use or free it, so each has its own."""

    def __init__(self) -> None:
        self.views: dict[weakref.ref[Optics], _View] = {}


_THREAD = _ThreadsViews()


@cache
def _free_views_at_exit() -> None:
    """Call this once a view exists, to come before MuJoCo closes the display that they need."""
    atexit.register(lambda: _THREAD.views.clear())
