"""What the commands that drive share: the car on ROS, its limits, and pictures of the drive."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rc_car_rl.cli.options import refuse_to_replace
from rc_car_rl.core.config.load import load_config, load_config_on
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError, PolicyError
from rc_car_rl.driving.cores import plan_on_one_core
from rc_car_rl.ros.executables import require_ros
from rc_car_rl.run.directory import RunDir

if TYPE_CHECKING:
    from rc_car_rl.ros.ros_car import RosCar
    from rc_car_rl.toolkit.any_env import Render


def run_for(command: str, out: Path | None) -> RunDir:
    return RunDir(out or Path("runs", time.strftime(f"{command}-%Y%m%d-%H%M%S")))


def simulator_config(policies: list[Any], config_file: Path | None, flags: list[str]) -> Config:
    """Load a config. Unless it names a back end, it takes that of the first opened policy's run.

    A run on the ray caster gives nothing, so that the hallway stays the default. A run's car that
    has no odometry is taken too, unless the config names a car.
    """
    from rc_car_rl.driving.open_policy import PolicyFile
    from rc_car_rl.toolkit.training_frames import run_of

    files = (policy for policy in policies if isinstance(policy, PolicyFile))
    run = next(filter(None, map(run_of, files)), None)
    own = run.own_config(Config()) if run else Config()

    def load(flags: list[str]) -> Config:
        if own.sim.backend == "raycast":
            return load_config(config_file, flags)
        return load_config_on(own.sim, config_file, flags)

    config = load(flags)
    if own.car.profile.sensors.speed or config.car.profile != Config().car.profile:
        return config
    if any(flag.startswith("car.profile") for flag in flags):
        return config
    return load([f"car.profile={own.car.profile.model_dump_json()}", *flags])


@contextmanager
def car_if(
    wanted: bool, policy: Any, config: Config, stop: threading.Event
) -> Iterator["RosCar | None"]:
    """Yield the car if it is wanted. An opened policy that doesn't fit is refused before that."""
    if not wanted:
        yield None
        return
    require_ros()
    from rc_car_rl.driving.open_policy import PolicyFile, trained_driver
    from rc_car_rl.ros.borrowed import borrowed_car
    from rc_car_rl.ros.which_car import find_car

    if policy == "expert":
        raise ConfigError("expert is for the simulator, not for --car")
    if isinstance(policy, PolicyFile):
        plan_on_one_core()
        predictor = policy.predictor(config)
        try:
            trained_driver(predictor, config)
        except PolicyError as error:
            raise PolicyError(
                f"can't drive {policy.path}: {error}. Give its run's --config."
            ) from None
    find_car(None, config.sim.ros_domain)
    with borrowed_car(config, stop) as car:
        yield car


@contextmanager
def pictures(video: Path | None, window: bool, fps: float) -> Iterator["Render"]:
    if video and window:
        raise ConfigError("give --video or --window, not both")
    if not video:
        yield "window" if window else None
        return
    if video.suffix.lower() != ".mp4":
        raise ConfigError(f"--video must be a file whose name ends in .mp4, not {video}")
    refuse_to_replace(video, "--video")
    from rc_car_rl.toolkit.mp4 import mp4_writer

    with mp4_writer(video, fps) as add:
        yield lambda picture: add(picture[..., ::-1].copy())
