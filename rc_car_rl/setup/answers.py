"""The answers that a script gives `setup`, in a YAML file."""

from collections.abc import Sequence
from pathlib import Path

from rc_car_rl.core.config.yaml_file import read_mapping
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.setup.bench import NO, YES

KEYS = (
    *("car", "donkey", "commands", "camera", "own", "without", "scale", "on_blocks", "gamepad"),
    *("go", "release", "turned", "pointed", "stopped", "on_floor", "moved", "went", "bump", "hit"),
)
_SYNONYMS = {"true": YES, "false": NO}


class Answers:
    """A word answers its question each time. A list answers it in turn, and repeats its last."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._left: dict[str, list[str]] = {}
        for key, value in read_mapping(file).items():
            words = value if isinstance(value, list) else [value]
            if key.lower() not in KEYS:
                raise ConfigError(f"{file}: {key} is no question; they are {', '.join(KEYS)}")
            if key.lower() in self._left:
                raise ConfigError(f"{file}: {key} is set twice")
            if not (words and all(isinstance(word, str) for word in words)):
                raise ConfigError(f"{file}: {key} needs a word, or a list of words")
            self._left[key.lower()] = words

    def answer(self, key: str, choices: Sequence[str]) -> str | None:
        """Return the next answer to that question, or None where the file has none."""
        if not (words := self._left.get(key)):
            return None
        word = words.pop(0) if len(words) > 1 else words[0]
        if not (choice := choice_for(word, choices)):
            raise ConfigError(f"{self._file}: {key} is {word}, not one of {', '.join(choices)}")
        return choice


def choice_for(word: str, choices: Sequence[str]) -> str | None:
    """Return the choice that a word names, in any case, or that it alone starts."""
    word = _SYNONYMS.get(word := word.strip().lower(), word)
    same = [choice for choice in choices if choice.lower() == word]
    fitting = same or [choice for choice in choices if word and choice.lower().startswith(word)]
    return fitting[0] if len(fitting) == 1 else None
