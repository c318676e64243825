"""`setup`."""

import os
import select
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, exit_stopped, printable, show
from rc_car_rl.cli.on_car import check_lines
from rc_car_rl.core.config.load import given_values, load_config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.executables import require_ros
from rc_car_rl.setup.answers import Answers, choice_for
from rc_car_rl.setup.bench import IN_PERSON, NO, YES

_NAMING_A_PROFILE = "car", "car.profile", "car.profile.base"


def setup(
    out: Annotated[Path, Option(metavar="FILE", help="The config to write.")] = Path("my_car.yaml"),
    answers: Annotated[
        Path | None, Option(metavar="FILE", help="Answers to its questions, for a script.")
    ] = None,
    donkey: Annotated[
        Path | None,
        Option(metavar="FILE", help="A Donkeycar's myconfig.py. Default: the one in ~/mycar."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the config of a car whose drivers are running. It moves the car, on your word."""
    require_ros()
    from rc_car_rl.ros.setup_bench import RosBench
    from rc_car_rl.setup.moves import Stopped
    from rc_car_rl.setup.progress import Progress
    from rc_car_rl.setup.stages import OPEN_HEADING, Setup, folder_for

    if os.path.lexists(out):
        raise RcCarError(f"{out} exists; give --out a new name, or remove it first")
    if not (answers or sys.stdin.isatty()):
        raise RcCarError("setup needs a terminal, as with ssh -t, or else a file of --answers")
    load_config(config_file, overrides or [])
    owner = _AtTheKeyboard(Answers(answers) if answers else None)
    progress = Progress.read(folder_for(out))
    progress.give(_given(config_file, overrides or []))
    if progress.done:
        owner.tell(f"Carrying on. To start afresh, remove {folder_for(out)}.")
    owner.tell(
        f"Looking for the car. {'Enter or ' if sys.stdin.isatty() else ''}Ctrl-C stops a move."
    )
    try:
        with closing(RosBench()) as bench:
            checks = Setup(bench, owner, out, progress, donkey).run()
    except (KeyboardInterrupt, Stopped):
        exit_stopped(str(Stopped()))
    found, config = progress.found, shlex.quote(f"config:={out}")
    troubles = [check for check in checks if check.status != "ok"]
    is_ok = all(check.status != "fail" for check in checks)
    lines = [*check_lines(troubles), "", OPEN_HEADING, *found.open_points, ""]
    lines += [
        f"Wrote {out}. {'To drive' if is_ok else 'Mend what failed, and then drive'}:",
        f"  ros2 launch rc_car_rl car.launch.xml {config} trainer:=true",
    ]
    result = {
        "ok": is_ok,
        "path": str(out),
        "config": progress.keys(),
        "evidence": found.evidence,
        "unknown": found.unknown,
        "checks": [check._asdict() for check in checks],
    }
    show(result, lines, as_json)
    if not is_ok:
        raise Exit(1)


def _given(file: Path | None, overrides: list[str]) -> dict[str, Any]:
    """Return the user's keys. Changing one key of a profile does not name the default one."""
    values = given_values(file, overrides)
    naming = [text for text in overrides if text.partition("=")[0].strip() in _NAMING_A_PROFILE]
    if not given_values(file, naming).get("car", {}).get("profile"):
        (values.get("car", {}).get("profile") or {}).pop("base", None)
    return values


class _AtTheKeyboard:
    """The file answers first. What it leaves open is asked on standard input."""

    def __init__(self, answers: Answers | None) -> None:
        self._answers = answers

    def tell(self, text: str) -> None:
        console.print(printable(text))

    def ask(self, key: str, question: str, choices: Sequence[str]) -> str:
        # Only a move starts on a bare Enter, since its question has just said what will happen.
        is_go = key == "go"
        words = f"{question} [{'Enter, or no' if is_go else ', '.join(choices)}] "
        if self._answers and (choice := self._answers.answer(key, choices)):
            self.tell(words + choice)
            return choice
        if not sys.stdin.isatty():
            if key == IN_PERSON:
                self.tell(f"{words}Only a person at a terminal may say so.")
                return NO
            raise RcCarError(f"the answers have no {key}, for: {words.strip()}")
        while True:
            while self.says_stop():  # What was typed before the question is no answer to it.
                pass
            console.print(printable(words), style="bold", end="")
            if not (line := sys.stdin.readline()):
                raise KeyboardInterrupt
            if choice := YES if is_go and not line.strip() else choice_for(line, choices):
                return choice

    def says_stop(self) -> bool:
        if not (sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]):
            return False
        if not sys.stdin.readline():
            raise KeyboardInterrupt
        return True
