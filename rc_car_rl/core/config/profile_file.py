"""Loading a Profile from its name, its file or its keys."""

from functools import cache
from pathlib import Path
from typing import Any

from rc_car_rl.core.config import earlier_profiles
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.yaml_file import parse_yaml, read_mapping, validate
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.files import expanded

DEFAULT_PROFILE = "rccar"

_SHIPPED_FOLDER = Path(__file__).with_name("profiles")
SHIPPED = sorted(file.stem for file in _SHIPPED_FOLDER.glob("*.yaml"))
_MAX_BASES = 8


@cache
def shipped(name: str) -> Profile:
    return load_profile(str(_SHIPPED_FOLDER / f"{name}.yaml"))


def load_profile(source: Any) -> Profile:
    """Load a profile from a shipped name, a path, a mapping of keys, or YAML in braces."""
    if isinstance(source, Profile):
        return source
    if isinstance(source, str) and source.lower() in SHIPPED:
        return shipped(source.lower())
    if isinstance(source, str) and source.startswith("{") and source.rstrip().endswith("}"):
        return validate(Profile, profile_keys(parse_yaml(source, "profile"), Path()), "profile")
    name = source if isinstance(source, str) else "car.profile"
    return validate(Profile, profile_keys(source, Path()), name)


def dump_profile(profile: Profile) -> str | dict[str, Any]:
    """Return a shipped profile's name, or else all its keys, so that a run needs no other file."""
    name = next((name for name in SHIPPED if shipped(name) == profile), None)
    return name or profile.model_dump(mode="json", exclude_defaults=True) | {
        "version": profile.version
    }


def profile_keys(
    source: Any, folder: Path, depth: int = 0, *, is_earlier: bool = False
) -> dict[str, Any]:
    """Return the keys of ``source``, on top of those of its ``base``.

    In what ``is_earlier``, a shipped profile's name has the values that it was driven with.
    """
    if depth > _MAX_BASES:
        raise ConfigError(f"car.profile: over {_MAX_BASES} bases deep; is it its own base?")
    if isinstance(source, str):
        file = folder / expanded(source)
        if source.lower() in SHIPPED:
            if is_earlier and (values := earlier_profiles.VALUES.get(source.lower())):
                return _merged(profile_keys(source, folder), values)
            file = _SHIPPED_FOLDER / f"{source.lower()}.yaml"
        elif not file.exists():
            raise ConfigError(
                f"car.profile: {source} is not one of {', '.join(SHIPPED)}, "
                f"and there is no file {file.absolute()}"
            )
        source, folder = read_mapping(file), file.parent
    if not isinstance(source, dict):
        raise ConfigError("car.profile: expected a profile's name, its file or its keys")
    keys = dict(source)
    base = keys.pop("base", None)
    if not base:
        return keys
    is_earlier |= str(keys.get("version")) in earlier_profiles.PROFILE_VERSIONS
    return _merged(profile_keys(base, folder, depth + 1, is_earlier=is_earlier), keys)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
