"""Part of the other launch files: ends the launch with certain nodes.

XML can't tell a refusal from a death, and on Humble it has no ``on_exit``.
"""

from pathlib import Path

from launch.actions import RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited

from launch import Action, LaunchContext, LaunchDescription

# A node exits with this after an error line. A bug or a signal gives another code.
REFUSED = 1


def _on_exit(event: ProcessExited, context: LaunchContext) -> Action | None:
    name, given = Path(event.cmd[0]).name, context.launch_configurations
    if context.is_shutdown:
        return None
    if name in given["end_with_exit_of"].split():
        return Shutdown(reason=f"{name} has ended")
    if name in given["end_with_refusal_of"].split() and event.returncode == REFUSED:
        return Shutdown(reason=f"{name} refuses to run")
    return None


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([RegisterEventHandler(OnProcessExit(on_exit=_on_exit))])
