"""From a YAML file and ``key=value`` overrides to a Config, and back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.yaml_file import parse_yaml, read_mapping, validate

_PATH_KEYS = (("sim", "map"), ("trainer", "init_policy"))


def load_config(path: str | Path | None = None, overrides: Iterable[str] = ()) -> Config:
    """The defaults, then the file, then overrides such as ``"gate.max_motor=0.3"``.

    Relative paths start at the file's folder, or at the working directory in an override.
    """
    values: dict[str, Any] = {}
    if path:
        path = Path(path).expanduser()
        # A section whose keys are all commented out reads as null.
        values = {
            key: value
            for key, value in read_mapping(path).items()
            if value is not None or key not in Config.model_fields
        }
        _anchor_paths(values, path.parent)
    for override in overrides:
        _apply(values, override)
    _anchor_paths(values, Path.cwd())
    return validate(Config, values, str(path or "config"))


def dump_config(config: Config) -> bytes:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False).encode()


def changes(old: Config, new: Config) -> str:
    """In words, such as ``gate.max_motor from 0.25 to 0.6``."""
    was, now = _by_key(old), _by_key(new)
    return ", ".join(f"{key} from {was[key]} to {now[key]}" for key in was if was[key] != now[key])


def _by_key(config: Config) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in config.model_dump(mode="json").items():
        is_section = isinstance(value, dict)
        values |= {f"{name}.{key}": value[key] for key in value} if is_section else {name: value}
    return values


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"{override!r} is not key=value, such as trainer.batch_size=64")
    *sections, leaf = parts = tuple(key.strip().split("."))
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    is_path = parts in _PATH_KEYS and text not in ("", "null")
    values[leaf] = text if is_path else parse_yaml(text, key)


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    for name, key in _PATH_KEYS:
        section = values.get(name)
        if isinstance(section, dict) and isinstance(section.get(key), str):
            section[key] = str((folder / Path(section[key]).expanduser()).absolute())
