"""What `setup` has found so far. It is kept on disk, so that a stopped `setup` carries on."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.profile_file import profile_keys
from rc_car_rl.core.config.sections import CONFIG_VERSION, Config
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.importing.advice import set_dotted
from rc_car_rl.suggest.profile import short_name
from rc_car_rl.suggest.suggestions import Suggestions

PROFILE = "car.profile."
_GIVEN = "as you gave it"
FILE_NAME = "progress.json"


class Progress(BaseModel):
    """``found`` is by the config's dotted keys."""

    version: Literal[1] = 1
    done: list[str] = []
    gave: dict[str, Any] = {}  # the user's own keys
    found: Suggestions = Field(default_factory=Suggestions)
    # These turn the wheels on blocks, forward and back: motor values, or m/s if it takes those.
    levels: tuple[float, float] = (0.0, 0.0)
    senses_on_blocks: bool = True  # whether a speed sensor shows wheels that turn in the air
    seen: list[str] = []  # the keys of the signs that the owner has seen to be right

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        try:
            return cls.model_validate_json((folder / FILE_NAME).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise RcCarError(
                f"{folder / FILE_NAME} can't be read; remove {folder}, and setup starts afresh"
            ) from None

    def write(self, folder: Path) -> None:
        write_whole(folder / FILE_NAME, self.model_dump_json(indent=1).encode())

    def give(self, values: dict[str, Any]) -> None:
        """Take those of the user's own keys that are new since the last time.

        They are final, except that a profile's values are a start, and a gamepad's are pressed.
        """
        for key, value in dotted(values).items():
            key = f"{PROFILE}base" if key == "car.profile" else key
            is_of_profile = key.startswith(PROFILE)
            is_old = key in self.gave and self.gave[key] == value
            if key == "version" or is_old or (value is None and not is_of_profile):
                continue
            if self.done and key == f"{PROFILE}base" and value != self.found.values.get(key):
                raise RcCarError("this setup was begun with another profile; remove its folder")
            self.gave[key] = value
            self._replace(key, value, _GIVEN)

    @property
    def given(self) -> set[str]:
        """Return the keys that are final."""
        return {
            key
            for key, value in self.gave.items()
            if value is None or not key.startswith((PROFILE, "joystick.")) or "deadman" in key
        }

    def add(self, key: str, value: Any, evidence: str, doubt: str = "") -> None:
        if not any(f"{key}.".startswith(f"{given}.") for given in self.given):
            self._replace(key, value, evidence, doubt)
        elif key in self.gave:
            self.found.evidence[key] = f"{_GIVEN}; setup would have written {value}"

    def take(self, suggested: Suggestions, key: str) -> None:
        """Take a profile's key, or all the keys under it, from what `profile suggest` found."""
        for its, value in suggested.values.items():
            if f"{its}.".startswith(f"{key}."):
                self.add(PROFILE + its, value, suggested.evidence.get(its, ""))
        for its, doubt in suggested.unknown.items():
            if f"{its}.".startswith(f"{key}."):
                self.found.unknown[PROFILE + its] = doubt

    def keys(self, changes: dict[str, Any] | None = None) -> dict[str, Any]:
        keys: dict[str, Any] = {"version": CONFIG_VERSION}
        for key, value in (self.found.values | (changes or {})).items():
            set_dotted(keys, key, value)
        return keys

    def config(self, changes: dict[str, Any] | None = None) -> Config:
        return validate(Config, self.keys(changes), "setup")

    @property
    def profile(self) -> Profile:
        return self.config().car.profile

    def _replace(self, key: str, value: Any, evidence: str, doubt: str = "") -> None:
        """A sensor that is now null loses its keys, and one that gains a key is no longer null."""
        found = self.found
        if key.startswith(PROFILE) and key.endswith(".topic") and evidence != _GIVEN:
            car = self.keys()["car"]
            namespace = car.get("namespace") or profile_keys(car["profile"], Path()).get(
                "namespace", "/"
            )
            value = short_name(value, namespace)
        for by_key in (found.values, found.evidence, found.unknown):
            for other in list(by_key):
                if other.startswith(f"{key}.") or key.startswith(f"{other}."):
                    del by_key[other]
        found.unknown.pop(key, None)
        found.add(key, value, evidence, doubt)


def dotted(keys: dict[str, Any], path: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        is_section = isinstance(value, dict) and value
        flat |= dotted(value, f"{path}{key}.") if is_section else {f"{path}{key}": value}
    return flat
