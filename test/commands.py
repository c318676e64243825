"""Running `rc-car-rl` as a user does."""

import json
import subprocess
import sys

from drives import QUICK

RC_CAR_RL = [sys.executable, "-m", "rc_car_rl"]
QUICK_FLAGS = [word for override in QUICK for word in ("--set", override)]


def rc_car_rl(*arguments, without=()):
    """``without`` names modules that are to seem not installed."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({list(without)}));"
        "from rc_car_rl.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script] if without else RC_CAR_RL
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def as_json(*arguments, without=()):
    result = rc_car_rl(*arguments, "--json", without=without)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
