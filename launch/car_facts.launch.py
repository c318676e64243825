"""Part of car.launch.xml: sets the variables that say which nodes this car needs.

The Python of ``ros2 launch`` may lack our dependencies, so one of our executables reads the config.
"""

import json
import subprocess

from launch.actions import OpaqueFunction, SetLaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

from launch import Action, LaunchContext, LaunchDescription


def _set_facts(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    reader = ExecutableInPackage("launch_facts", "rc_car_rl").perform(context)
    command = [reader, given["run_dir"], given["config"], given["set"]]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise RuntimeError(answer.stderr.strip())
    facts = json.loads(answer.stdout) | {
        # Humble has no $(equals).
        "has_port": bool(given["port"]),
        "has_upload": bool(given["upload_to"]),
    }
    return [SetLaunchConfiguration(name, str(value)) for name, value in facts.items()]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([OpaqueFunction(function=_set_facts)])
