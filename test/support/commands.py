"""Running `rc-car-rl` as a user does."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stdout

from typer.main import get_command

from drives import HEADLONG, QUICK
from rc_car_rl.cli.main import app

RC_CAR_RL = [sys.executable, "-m", "rc_car_rl"]
ON_THE_CAR = ["env", "TESTED_ON_THE_CAR=1"]  # before a command; see children/sitecustomize.py
_COMMAND = get_command(app)  # building it takes as long as most commands do
QUICK_FLAGS = [word for override in QUICK for word in ("--set", override)]
HEADLONG_FLAGS = [word for override in QUICK + HEADLONG for word in ("--set", override)]


def rc_car_rl(*arguments, without=(), program=RC_CAR_RL):
    """``without`` names modules that are to seem not installed."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({list(without)}));"
        "from rc_car_rl.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script] if without else program
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def printed(*arguments):
    """In this process, which is quicker. A user's mistake is raised."""
    with redirect_stdout(io.StringIO()) as output:
        _COMMAND(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


def result_of(*arguments):
    return json.loads(printed(*arguments, "--json"))


def as_json(*arguments, **options):
    result = rc_car_rl(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
