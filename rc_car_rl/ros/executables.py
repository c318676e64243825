"""The executables. Importing this needs no ROS."""

import gc
import json
import logging
import os
import sys
import traceback
from importlib.util import find_spec

from rc_car_rl.core.errors import RcCarError, in_words, naming_what_is_missing
from rc_car_rl.core.signals import stop_on_signal

# A node's last line starts with this where it can't go on, and ``demo`` looks for it.
ERROR_PREFIX = "error: "
LOOPBACK = "127.0.0.1"

_COMMON: dict[str, str | float | bool] = {
    "run_dir": "",
    "config": "",
    "set": "",
    "stop_with_parent": False,
}
_MOCKABLE = {**_COMMON, "mock": False, "own_domain": False}
PARAMETERS = {
    "mock_car": {**_MOCKABLE, "speed": 1.0, "mux_config": ""},
    "safety_gate": _MOCKABLE,
    "sampler": {**_MOCKABLE, "policy": ""},
    "trainer": {**_MOCKABLE, "preload": ""},
    "uploader": {**_COMMON, "to": ""},
    "serial_car": {**_COMMON, "port": "/dev/ttyACM0", "low_battery_v": 0.0},
    "pwm_car": _COMMON,
    "dashboard": {
        **_COMMON,
        "own_domain": False,
        "host": LOOPBACK,
        "port": 0,
        "camera_height_m": 0.0,
    },
}


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise RcCarError(
            'this needs rclpy: source your ROS 2 installation, or pip install ".[ros]" in a '
            "clone of rc_car_rl. `rc-car-rl learn` runs the same loop without ROS."
        )


def run(name: str, parent_id: int | None = None) -> int:
    """Run the node of that name, and return its exit code.

    With ``parent_id``, it notices even a parent that died before this process could look.
    """
    parent_id = parent_id or os.getppid()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rc_car_rl").setLevel(logging.INFO)
    gc.disable()  # until the node is imported: collections would take a tenth of that time
    # Imports take seconds, so signals are caught first.
    with stop_on_signal() as stop:
        try:
            require_ros()
            from rc_car_rl.ros.node import run_node

            with naming_what_is_missing():
                run_node(name, stop, parent_id)
        except (RcCarError, OSError) as error:
            print(ERROR_PREFIX + in_words(error), file=sys.stderr)
            return 1
        except Exception:
            # Python's own code, 1, would keep car.launch.xml from respawning the gate.
            traceback.print_exc()
            return os.EX_SOFTWARE
    return 0


def mock_car() -> int:
    return run("mock_car")


def safety_gate() -> int:
    return run("safety_gate")


def sampler() -> int:
    return run("sampler")


def trainer() -> int:
    return run("trainer")


def uploader() -> int:
    return run("uploader")


def serial_car() -> int:
    return run("serial_car")


def pwm_car() -> int:
    return run("pwm_car")


def dashboard() -> int:
    return run("dashboard")


def launch_facts() -> int:
    """Print, for car.launch.xml, the facts of the car that a run, a config and changes give."""
    from rc_car_rl.ros import node_config

    try:
        if len(sys.argv) != 4:
            raise RcCarError("car.launch.xml runs this, with its run_dir, config and set")
        print(json.dumps(node_config.launch_facts(node_config.config_of(*sys.argv[1:]))))
    except (RcCarError, OSError) as error:
        print(ERROR_PREFIX + in_words(error), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(run(sys.argv.pop(1), int(sys.argv.pop(1))))
