"""Worlds from ROS map_server maps, read by map_server's rules."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.fields import AnyCase, Share
from rc_car_rl.core.yaml_file import read_mapping, validate
from rc_car_rl.sim.hall import hall
from rc_car_rl.sim.hallway import hallway
from rc_car_rl.sim.world import WALL_CM, World

MAX_MAP_CELLS = 8192 * 8192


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
    if config.sim.map:
        return load_map(Path(config.sim.map))
    return (hall if config.sim.lane else hallway)(config.seed)


def load_map(path: Path) -> World:
    """Only cells that map_server would call free can be driven on; unknown ones are walls."""
    if path.suffix.lower() in Image.registered_extensions():
        raise ConfigError(f"{path} is an image; give the map's YAML file, which names it")
    values = {str(key).lower(): value for key, value in read_mapping(path).items()}
    spec = validate(MapFile, values, str(path))
    free = _free_cells(*_read_image(path.parent / spec.image), spec)
    heights = np.where(free[::-1], np.uint8(0), np.uint8(WALL_CM))
    return World(heights, spec.resolution, spec.origin)


def _read_image(path: Path) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Each pixel's sum of red, green and blue (0 to 765), and its opacity where it has one."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_MAP_CELLS:
                raise Image.DecompressionBombError
            if image.mode.startswith("I"):
                return np.rint(np.asarray(image) * (765 / 65535)).astype(np.uint16), None
            has_alpha = "A" in image.mode or "transparency" in image.info
            pixels = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise ConfigError(f"{path}: over the limit of {MAX_MAP_CELLS} cells") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ConfigError(f"can't read the map's image {path}: {error}") from None
    return pixels[..., :3].sum(axis=2, dtype=np.uint16), pixels[..., 3] if has_alpha else None


def _free_cells(total: NDArray[Any], alpha: NDArray[Any] | None, spec: MapFile) -> NDArray[Any]:
    channels = 3
    if alpha is not None and spec.mode == "trinary":
        total, channels = total + alpha, 4
    # The rule is worked out once for each possible sum, then looked up.
    shade = np.arange(255 * channels + 1) / (255 * channels)
    occupancy = shade if spec.negate else 1 - shade
    if spec.mode == "raw":
        is_free = np.rint(shade * 255) == 0
    else:
        is_free = (occupancy < spec.free_thresh) & (occupancy <= spec.occupied_thresh)
    free: NDArray[Any] = is_free[total]
    if alpha is not None and spec.mode == "scale":
        free &= alpha == 255
    return free
