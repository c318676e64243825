"""The `dashboard` command. It imports the server and ROS late."""

import json
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.ros.executables import LOOPBACK
from rc_car_rl.run.directory import RunDir


def dashboard(
    run_dir: Annotated[Path, Argument(metavar="RUN")],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="To listen on. 0.0.0.0 lets a phone reach it.")
    ] = LOOPBACK,
    port: Annotated[
        int, Option(metavar="N", help="Default: the first free one from 8770.", show_default=False)
    ] = 0,
    offline: Annotated[bool, Option("--offline", help="Show the run, and stay off ROS.")] = False,
    camera_height_m: Annotated[
        float | None,
        Option("--camera-height", metavar="M", help="For drawing paths. Default: camera.height_m."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Watch and work the car, and go through a run's rollouts, in a browser. Ctrl-C ends it."""
    run = RunDir(run_dir)
    if not (run.config_file.is_file() or run.has_bags or (config_file and run.path.is_dir())):
        raise RcCarError(f"{run.path} is not a run; `rc-car-rl learn --out RUN` makes one")
    if camera_height_m is not None and not 0 < camera_height_m <= 10:
        raise ConfigError(f"--camera-height must be above 0 and at most 10, not {camera_height_m}")
    config = run.load_config(config_file, overrides or [])
    is_live = not offline and find_spec("rclpy") is not None

    def on_start(url: str, token: str) -> None:
        if not (is_live or offline):
            console.print("There is no rclpy, so it shows the run and no live car.")
        if as_json:
            print(json.dumps({"url": url, "token": token, "live": is_live}), flush=True)

    with stop_on_signal() as stop:
        if not is_live:
            from rc_car_rl.dashboard.server import serving

            with serving(run, config, host, port, None) as started:
                on_start(*started)
                stop.wait()
            return
        from rc_car_rl.ros.dashboard import serve
        from rc_car_rl.ros.link import Link
        from rc_car_rl.ros.which_car import find_car

        find_car(run.path, config.sim.ros_domain, to_go=True)
        try:
            link = Link("dashboard", stop=stop)
        except ConfigError as error:
            raise ConfigError(f"{error}. --offline does without ROS.") from None
        with closing(link):
            link.use_car(config.car)
            serve(link, run, config, host, port, camera_height_m or 0.0, on_start)
