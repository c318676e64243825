"""A user's own simulator: finding its entry point, and checking all that it gives."""

import logging
import math
import reprlib
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import BUILT_IN_BACKENDS, Config
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.observation import MAX_SPEED_MPS
from rc_car_rl.sim.simulator import (
    CastsRays,
    DrawsAnySize,
    Foresees,
    Futures,
    Grid,
    HasLidar,
    PlacesByGenerator,
    Pose,
    ReportsMotion,
    RestoresStates,
    Simulator,
    StagesAccidents,
)

log = logging.getLogger(__name__)

GROUP = "rc_car_rl.simulators"
# A shorter move is under one tick of most engines, so it is added to the next.
_SHORTEST_S = 0.002


class SimulatorError(RcCarError):
    """A user's simulator failed, or gave something that it must not."""


def open_plugin(config: Config) -> Simulator:
    """Return the simulator that ``sim.backend`` names, after one trial of each of its senses."""
    name = config.sim.backend
    point = _entry_point(name)
    if config.sim.map:
        raise ConfigError(
            f"the simulator {name} has its own world, so it can't drive the map {config.sim.map}. "
            "Leave out --map and sim.map; only `report` takes them, to draw the walls"
        )
    with redirect_stdout(sys.stderr):  # An engine's greeting would spoil the output of --json.
        make = _guarded(name, f"importing {point.value}", point.load)
        own = _guarded(name, f"{point.value}(seed)", lambda: make(config.seed))
        simulator = _Checked(name, own)
        weakref.finalize(simulator, _close, name, own)
        simulator.place(config.seed)  # It need not have any reading before this.
        parts = _guarded(name, "reading its members", lambda: _optional_parts(own))
        # A class of its own has just this object's capabilities, and gives ``require`` its name.
        simulator.__class__ = type(name, (*parts, _Checked), {})
        simulator.try_out(config.step_s)
    return simulator


def _entry_point(name: str) -> EntryPoint:
    installed = entry_points(group=GROUP)
    found = [point for point in installed if point.name == name]
    if not found:
        raise ConfigError(
            f"sim.backend is {name}, but no installed package has a simulator of that name in "
            f"{GROUP} (built in: {', '.join(BUILT_IN_BACKENDS)}; "
            f"installed: {', '.join(sorted(installed.names)) or 'none'})"
        )
    if len(found) > 1:
        packages = sorted(point.dist.name if point.dist else point.value for point in found)
        raise ConfigError(
            f"the packages {' and '.join(packages)} each have a simulator named {name}; "
            "uninstall or rename all but one"
        )
    return found[0]


def _guarded(name: str, doing: str, work: Callable[[], Any]) -> Any:
    """Run someone else's code. Its failure becomes one line, which says where it was raised."""
    try:
        return work()
    except (Exception, SystemExit) as error:
        places = [
            f" ({Path(frame.filename).name}, line {frame.lineno})"
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename != __file__ and "importlib" not in frame.filename
        ]
        words = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
        raise SimulatorError(
            f"the simulator {name}: {doing} raised {words}{''.join(places[-1:])}"
        ) from error


def _close(name: str, own: Any) -> None:
    try:
        _guarded(name, "close()", lambda: own.close() if hasattr(own, "close") else None)
    except SimulatorError as error:
        log.warning("%s", error)


class _Checked:
    """The required members of a user's object, as plain values that are known to be sound."""

    def __init__(self, name: str, own: Any) -> None:
        self._name, self._own = name, own
        self._owed_s = 0.0

    def try_out(self, step_s: float) -> None:
        """Read the car's size, and use each member once, so that a mistake shows at the start."""
        self.wheelbase_m = self._size("wheelbase_m")
        self.max_steer_rad = self._size("max_steer_rad")
        if self.max_steer_rad >= math.pi / 2:
            raise self._wrong("max_steer_rad", "in radians, and below pi / 2", self.max_steer_rad)
        for member in ("length_m", "width_m"):
            if self._read(member, optional=True) is not None:
                setattr(self, member, self._size(member))
        self.advance(0.0, 0.0, step_s)
        _ = self.pose, self.speed_mps, self.picture()

    @property
    def pose(self) -> Pose:
        wanted = "three finite numbers, (x, y, yaw)"
        x, y, yaw = self._finite("pose", self._read("pose"), (3,), wanted).tolist()
        return x, y, math.remainder(yaw, math.tau)

    @property
    def speed_mps(self) -> float:
        speed_mps = self._number("speed_mps")
        if abs(speed_mps) > MAX_SPEED_MPS:
            raise self._wrong("speed_mps", f"within {MAX_SPEED_MPS:g} of 0", speed_mps)
        return speed_mps

    def place(self, seed: int) -> None:
        self.call("place", seed)

    def advance(self, steer_rad: float, speed_mps: float, duration_s: float) -> bool:
        duration_s, self._owed_s = round(duration_s + self._owed_s, 6), 0.0
        if duration_s < _SHORTEST_S:
            self._owed_s = duration_s
            return False
        touched = self.call("advance", steer_rad, speed_mps, duration_s)
        if (array := _as_array(touched)).shape or array.dtype.kind not in "biu":
            raise self._wrong("advance()", "True or False: whether the car touched", touched)
        return bool(array)

    def picture(self) -> NDArray[np.uint8]:
        picture = self.call("picture")
        pixels = _as_array(picture)
        if not (pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size):
            raise self._wrong("picture()", "uint8 RGB of the shape [height, width, 3]", picture)
        return np.ascontiguousarray(pixels)

    def call(self, member: str, *arguments: Any) -> Any:
        method = self._read(member)
        return _guarded(self._name, f"{member}()", lambda: method(*arguments))

    def _read(self, member: str, *, optional: bool = False) -> Any:
        own = self._own
        # A property that raises AttributeError has failed, and is not missing.
        default = () if hasattr(type(own), member) else (_MISSING,)
        value = _guarded(self._name, member, lambda: getattr(own, member, *default))
        if value is _MISSING and not optional:
            raise SimulatorError(
                f"the simulator {self._name}: its {type(own).__name__} has no {member}; "
                "see docs/simulators.md"
            )
        return None if value is _MISSING else value

    def _number(self, member: str) -> float:
        return float(self._finite(member, self._read(member), (), "a finite number"))

    def _size(self, member: str) -> float:
        if (size := self._number(member)) <= 0:
            raise self._wrong(member, "above 0", size)
        return size

    def _finite(self, member: str, value: Any, shape: tuple[int, ...], wanted: str) -> Grid:
        array = _as_array(value)
        if not (array.shape == shape and array.dtype.kind in "biuf" and np.isfinite(array).all()):
            raise self._wrong(member, wanted, value)
        return array.astype(float)

    def _ranges(self, member: str, *arguments: Any) -> Grid:
        value = self.call(member, *arguments)
        ranges_m = _as_array(value)
        if not (ranges_m.ndim == 1 and ranges_m.size and ranges_m.dtype.kind in "iuf"):
            raise self._wrong(f"{member}()", "one row of ranges in metres", value)
        if not ranges_m.min() >= 0:  # The least is NaN where any is.
            wanted = "ranges of 0 or more, with inf for no return"
            raise self._wrong(f"{member}()", wanted, float(ranges_m.min()))
        return ranges_m.astype(float)

    def _wrong(self, member: str, wanted: str, value: Any) -> SimulatorError:
        verb = "return" if member.endswith("()") else "be"
        return SimulatorError(
            f"the simulator {self._name}: {member} must {verb} {wanted}, not {_described(value)}"
        )


_MISSING = object()


def _as_array(value: Any) -> NDArray[Any]:
    """Return the value as an array, or one of objects where NumPy can make nothing of it."""
    try:
        return np.asarray(value)
    except Exception:  # someone else's __array__
        return np.array(None)


def _described(value: Any) -> str:
    array = _as_array(value)
    if array.size > 6 or array.ndim > 1 or not array.size:
        return f"{array.dtype} of the shape {list(array.shape)}"
    shown = value if array.dtype == object else array.tolist()
    return " ".join(reprlib.repr(shown).split())


class _Lidar(_Checked):
    def try_out(self, step_s: float) -> None:
        super().try_out(step_s)
        self.scan()

    def scan(self) -> Grid:
        return self._ranges("scan")


class _Restoring(_Checked):
    def restore(self, pose: Pose, speed_mps: float, steer_rad: float) -> None:
        self.call("restore", pose, speed_mps, steer_rad)


class _Foreseeing(_Checked):
    def foresee(self, sequences: Grid, step_s: float) -> Futures:
        parts = self.call("foresee", sequences, step_s)
        if not (isinstance(parts, tuple | list) and len(parts) == len(Futures._fields)):
            raise self._wrong("foresee()", f"({', '.join(Futures._fields)})", parts)
        arrays = []
        for field, part in zip(Futures._fields, parts, strict=True):
            shape = (*sequences.shape[:2], 2) if field == "position_m" else sequences.shape[:2]
            wanted = f"a finite {field} of the shape {list(shape)}"
            arrays.append(self._finite("foresee()", part, shape, wanted))
        return Futures(*arrays)


class _Staging(_Checked):
    def flip(self) -> None:
        self.call("flip")

    def wedge(self, rng: np.random.Generator) -> float:
        return float(self._finite("wedge()", self.call("wedge", rng), (), "the crash's speed"))


class _Motion(_Checked):
    @property
    def wheel_angle_rad(self) -> float:
        return self._number("wheel_angle_rad")

    @property
    def impact_mps(self) -> float:
        return self._number("impact_mps")

    @property
    def flipped(self) -> bool:
        return bool(self._number("flipped"))


class _AnySize(_Checked):
    def picture_as(self, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
        picture = self.call("picture_as", shape)
        pixels = _as_array(picture)
        if pixels.dtype != np.uint8 or pixels.shape != shape:
            raise self._wrong("picture_as()", f"uint8 of the shape {list(shape)}", picture)
        return pixels.copy()


class _Rays(_Checked):
    @property
    def radius_m(self) -> float:
        return self._size("radius_m")

    def distances_m(self, angles_rad: Grid) -> Grid:
        ranges_m = self._ranges("distances_m", angles_rad)
        if ranges_m.shape != angles_rad.shape:
            raise self._wrong("distances_m()", f"{len(angles_rad)} ranges", ranges_m)
        return ranges_m


class _Placing(_Checked):
    def place_by(self, rng: np.random.Generator) -> None:
        self.call("place_by", rng)


_PARTS: dict[Any, type[_Checked]] = {
    HasLidar: _Lidar,
    RestoresStates: _Restoring,
    Foresees: _Foreseeing,
    StagesAccidents: _Staging,
    ReportsMotion: _Motion,
    DrawsAnySize: _AnySize,
    CastsRays: _Rays,
    PlacesByGenerator: _Placing,
}


def _optional_parts(own: Any) -> list[type[_Checked]]:
    """Return the part for each capability of which the object has every member.

    From Python 3.12 on, ``isinstance`` would miss those of a proxy, which ``__getattr__`` gives.
    """
    return [
        part
        for capability, part in _PARTS.items()
        if all(getattr(own, name, None) is not None for name in vars(capability) if name[0] != "_")
    ]
