"""How soon mock.launch.xml, with its defaults, saves a policy. Needs a sourced colcon workspace."""

import shutil
import signal
import subprocess
import sys
import tempfile
import time

from machine import describe, verdict
from rc_car_rl.run.directory import RunDir

TARGET_S = 180


def main() -> None:
    if not shutil.which("ros2"):
        sys.exit("no ros2 command: source ROS 2 and the workspace that has rc_car_rl")
    with tempfile.TemporaryDirectory() as folder:
        run, start_s = RunDir(folder), time.monotonic()
        command = ["ros2", "launch", "--noninteractive", "rc_car_rl", "mock.launch.xml"]
        with subprocess.Popen([*command, f"run_dir:={folder}"]) as launch:
            try:
                while not run.newest_version():
                    if launch.poll() is not None or time.monotonic() - start_s > 2 * TARGET_S:
                        sys.exit("no policy was saved")
                    time.sleep(0.5)
                wall_s = time.monotonic() - start_s
            finally:
                launch.send_signal(signal.SIGINT)
        driving_s = sum(summary.steps * summary.step_s for summary in run.driven())
    print(describe())
    met = verdict(wall_s <= TARGET_S)
    print(f"first policy: {wall_s:.0f} s, of which {driving_s:.0f} s were training drives  {met}")


if __name__ == "__main__":
    main()
