"""Part of car.launch.xml, which can respawn the gate but can't tell a refusal from a death."""

from pathlib import Path

from launch.actions import RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited

from launch import Action, LaunchContext, LaunchDescription

# A node exits with this after an error line. A bug or a signal gives another code.
REFUSED = 1


def _on_exit(event: ProcessExited, context: LaunchContext) -> Action | None:
    if Path(event.cmd[0]).name == "safety_gate" and event.returncode == REFUSED:
        return Shutdown(reason="the gate refuses to run")
    return None


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([RegisterEventHandler(OnProcessExit(on_exit=_on_exit))])
