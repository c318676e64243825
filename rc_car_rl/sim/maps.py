"""The config's world: a built-in one, or a ROS map that is read by map_server's rules."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from rc_car_rl.core.config.fields import AnyCase, Share
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.config.yaml_file import read_mapping, validate
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.sim.hall import hall
from rc_car_rl.sim.hallway import hallway
from rc_car_rl.sim.layout import Layout, raised
from rc_car_rl.sim.office import office, room
from rc_car_rl.sim.world import WALL_CM, World

MAX_MAP_CELLS = 8192 * 8192
# map_saver paints unknown cells in this grey, and JPEG or resizing moves it by a few levels.
_UNKNOWN_GREY, _GREY_SPREAD = 205, 5
_FURNISHED: dict[str | None, Callable[[int], Layout]] = {"office": office, "room": room}


class MapFile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    image: str = Field(min_length=1)
    resolution: float = Field(ge=0.001, le=10)
    origin: tuple[float, float, float]
    negate: bool
    occupied_thresh: Share
    free_thresh: Share
    mode: Annotated[Literal["trinary", "scale", "raw"], AnyCase] = "trinary"


def load_world(config: Config) -> World:
    """Return the map of the world that a built-in simulator drives in."""
    if config.sim.map:
        return load_map(Path(config.sim.map))
    if furnish := _FURNISHED.get(config.sim.world_name):
        return furnish(config.seed).floor_map
    return (hall if config.sim.lane else hallway)(config.seed)


def load_layout(config: Config) -> Layout:
    furnish = _FURNISHED.get(config.sim.world_name)
    return furnish(config.seed) if furnish else raised(load_world(config))


def load_map(path: Path) -> World:
    """Return the map's world, in which every cell that is not known to be free is a wall."""
    if path.suffix.lower() in Image.registered_extensions():
        raise ConfigError(f"{path} is an image; give the map's YAML file, which names it")
    values = {str(key).lower(): value for key, value in read_mapping(path).items()}
    spec = validate(MapFile, values, str(path))
    total, is_opaque = _read_image(path.parent / spec.image)
    free = _free_totals(total, spec)[total] & is_opaque
    heights = np.where(free[::-1], np.uint8(0), np.uint8(WALL_CM))
    return World(heights, spec.resolution, spec.origin)


def _read_image(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each pixel's sum of red, green and blue (0 to 765), and whether it is opaque."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_MAP_CELLS:
                raise Image.DecompressionBombError
            if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip
                grey = np.asarray(image).clip(0, 65535)
                total = np.rint(grey * (765 / 65535)).astype(np.uint16)
                return total, grey != image.info.get("transparency", -1)
            pixels = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise ConfigError(f"{path}: over the limit of {MAX_MAP_CELLS} cells") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ConfigError(f"can't read the map's image {path}: {error}") from None
    return pixels[..., :3].sum(axis=2, dtype=np.uint16), pixels[..., 3] == 255


def _free_totals(total: NDArray[Any], spec: MapFile) -> NDArray[Any]:
    """Return, for each possible sum of red, green and blue, whether such a pixel is free."""
    shade = np.arange(766) / 765
    if spec.mode == "raw":
        return np.asarray(np.rint(shade * 255) == 0)
    occupancy = shade if spec.negate else 1 - shade
    is_free: NDArray[Any] = (occupancy < spec.free_thresh) & (occupancy <= spec.occupied_thresh)
    # In scale mode the neighbouring greys are chances of about 20% that map_saver meant.
    spread = _GREY_SPREAD if spec.mode == "trinary" else 0
    is_unknown = np.abs(np.rint(255 * (1 - occupancy)) - _UNKNOWN_GREY) <= spread
    # A threshold that keeps this image's unknown grey out is followed to the letter.
    counts = np.bincount(total[is_unknown[total]], minlength=len(shade))
    if is_free[counts == counts.max()].all():
        is_free &= ~is_unknown
    return is_free
