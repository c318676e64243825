"""Loading a Config from a YAML file and ``key=value`` overrides, and saving one."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from rc_car_rl.core.config.earlier_profiles import CONFIG_VERSIONS
from rc_car_rl.core.config.learning import AUTO, START
from rc_car_rl.core.config.profile_file import DEFAULT_PROFILE, SHIPPED, profile_keys
from rc_car_rl.core.config.sections import BEST, NO_CALIBRATION, Config, SimConfig
from rc_car_rl.core.config.yaml_file import parse_yaml, read_mapping, validate
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.files import expanded

_CALIBRATION_KEY, _BACKBONE_KEY = ("camera", "calibration"), ("teacher", "backbone")
_FIRST_POLICY_KEY, _POLICY_KEY = ("trainer", "init_policy"), ("sampler", "policy")
_PATH_KEYS = (
    _CALIBRATION_KEY,
    ("sim", "map"),
    ("sim", "photos"),
    _FIRST_POLICY_KEY,
    _BACKBONE_KEY,
    _POLICY_KEY,
)
_NAMES = {_FIRST_POLICY_KEY: (AUTO, START), _POLICY_KEY: (START,)}  # unless a path has that name
_PROFILE_KEY = ("car", "profile")


def load_config(path: str | Path | None = None, overrides: Iterable[str] = ()) -> Config:
    """Return the defaults, changed by the file and then by overrides like ``"seed=3"``.

    Relative paths start at the file's folder, or at the working directory in an override.
    """
    return validate(Config, given_values(path, overrides), _name_of(path))


def load_config_on(sim: SimConfig, path: str | Path | None, overrides: Iterable[str]) -> Config:
    """Do as ``load_config`` does, but on that simulator, unless the user names a back end."""
    values = given_values(path, overrides)
    if isinstance(given := values.get("sim", {}), dict) and "backend" not in given:
        world = set() if given.keys() & {"world", "map"} else {"world", "map"}
        values["sim"] = sim.model_dump(include={"backend", "camera", "photos", *world}) | given
    return validate(Config, values, _name_of(path))


def _name_of(path: str | Path | None) -> str:
    return str(expanded(path)) if path else "config"


def given_values(path: str | Path | None, overrides: Iterable[str]) -> dict[str, Any]:
    """Return the keys that the file and the overrides give, which are not yet validated."""
    values: dict[str, Any] = {}
    if path:
        path = expanded(path)
        # A section whose keys are all commented out reads as null.
        values = {
            key: value
            for key, value in read_mapping(path).items()
            if value is not None or key not in Config.model_fields
        }
        _anchor_paths(values, path.parent)
        if isinstance(car := values.get("car"), dict) and car.get("profile"):
            is_earlier = str(values.get("version")) in CONFIG_VERSIONS
            car["profile"] = _profile_from(car["profile"], path.parent, is_earlier=is_earlier)
    for override in overrides:
        _apply(values, override)
    _anchor_paths(values, Path.cwd())
    return values


def dump_config(config: Config) -> bytes:
    """Return the config as YAML, or raise ConfigError if that would not load again.

    What follows from other keys is left null, so that it follows a change of those.
    """
    values = config.model_dump(mode="json")
    car = config.car
    own = {"namespace": car.profile.namespace, "max_steer_rad": car.profile.max_steer_rad}
    for section, inherited in {"car": own, **car.section_defaults(values)}.items():
        for key, value in inherited.items():
            if values[section][key] == value:
                values[section][key] = None
    text = yaml.safe_dump(values, sort_keys=False)
    source = "this config can't be kept"
    validate(Config, parse_yaml(text, source), source)  # `model_copy` validates nothing.
    return text.encode()


def changes(old: Config, new: Config) -> str:
    """Return the differences in words, such as ``gate.max_motor from 0.25 to 0.6``."""
    was, now = by_key(old), by_key(new)
    return ", ".join(f"{key} from {was[key]} to {now[key]}" for key in was if was[key] != now[key])


def by_key(config: Config) -> dict[str, Any]:
    """Return each value under its dotted key."""
    values = config.model_dump(mode="json")
    profile = values["car"]["profile"]
    if isinstance(profile, dict):  # All its keys would fill the screen.
        values["car"]["profile"] = f"your own ({zlib.crc32(repr(profile).encode()):08x})"
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_section = isinstance(value, dict)
        flat |= {f"{name}.{key}": value[key] for key in value} if is_section else {name: value}
    return flat


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"{override!r} is not key=value, such as trainer.batch_size=64")
    *sections, leaf = parts = tuple(key.strip().split("."))
    for depth, section in enumerate(sections, 1):
        if not isinstance(values.get(section), dict):
            is_profile = parts[:depth] == _PROFILE_KEY
            values[section] = {"base": values.get(section) or DEFAULT_PROFILE} if is_profile else {}
        values = values[section]
    is_path = parts in _PATH_KEYS or (parts == _PROFILE_KEY and not text.startswith("{"))
    values[leaf] = text if is_path and text not in ("", "null") else parse_yaml(text, key)


def _profile_from(source: Any, folder: Path, *, is_earlier: bool) -> Any:
    """Resolve a profile from ``folder``. A file stays a path if it can, for errors to name."""
    if not isinstance(source, str):
        return profile_keys(source, folder, is_earlier=is_earlier)
    if is_earlier:
        keys = profile_keys(source, folder, is_earlier=True)
        if keys != profile_keys(source, folder):
            return keys
    return source if source.lower() in SHIPPED else str(folder / expanded(source))


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    for name, key in _PATH_KEYS:
        section = values.get(name)
        if isinstance(section, dict) and isinstance(section.get(key), str):
            if (name, key) == _CALIBRATION_KEY and section[key].lower() == NO_CALIBRATION:
                continue
            if (name, key) == _POLICY_KEY and section[key] == BEST:
                continue
            text, path = section[key], (folder / expanded(section[key])).absolute()
            if text.lower() in _NAMES.get((name, key), ()) and not is_policy_or_run(path):
                section[key] = text.lower()
            elif (name, key) != _BACKBONE_KEY or os.path.isdir(path):  # noqa: PTH112
                section[key] = str(path)


def is_policy_or_run(path: Path) -> bool:
    """Say whether a path that is spelt like a policy's name is the user's own, which wins."""
    return path.is_file() or (path / "policies").is_dir()
