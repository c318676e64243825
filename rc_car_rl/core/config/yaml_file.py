"""YAML that people type, read without YAML's guesses and checked against a pydantic model."""

import difflib
import json
import re
import reprlib
import unicodedata
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from rc_car_rl.core.errors import ConfigError

_EXAMPLES = {
    "namespace": "/buggy",
    "topic": "camera/image_raw",
    "type": "sensor_msgs/Image",
    "field": "twist.linear.x",
}
_MAX_YAML_BYTES = 64 * 1024
_MAX_YAML_DEPTH = 16
# This matches comments and quoted text, in which any character means just what was typed.
_VERBATIM = re.compile(r"""(?<![^ \t])#.*|(?<![^ \t\[{,])("(\\.|[^"\\])*"|'(''|[^'])*')""")

Model = TypeVar("Model", bound=BaseModel)


class _TextLoader(yaml.BaseLoader):
    """A loader that leaves scalars as text, since YAML 1.1 reads 010 as 8 and 1:30 as 90."""

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value.lower() in ("", "~", "null")
        return None if is_null else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(key.value)
        return mapping


def is_too_deep(text: bytes | str) -> bool:
    """Return whether YAML is nested too deeply to load, since loading recurses for each level."""
    depth = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_YAML_DEPTH:
            return True
    return False


@lru_cache(8)  # A command reads its run's config several times, and this loader is slow.
def _load(text: str) -> Any:
    return yaml.load(text, _TextLoader)


def parse_yaml(text: str, source: str) -> Any:
    _check_size(len(text), source)
    _refuse_odd_spaces(text, source)
    try:
        if is_too_deep(text):
            raise ConfigError(f"{source}: nested more than {_MAX_YAML_DEPTH} deep")
        return deepcopy(_load(text))
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        # The line is escaped, since the cause is often a tab.
        line = ascii(text.splitlines()[number : number + 1]).strip("[]")
        raise ConfigError(
            f"{source}: line {number + 1} is not valid YAML ({error.problem}): {line[:60]}"
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise ConfigError(f"{source}: it holds a control character, or isn't text") from None


def read_mapping(path: Path) -> dict[str, Any]:
    values = _read(path)
    if values is None:  # A config that failed to save must not drive at the default speed.
        raise ConfigError(f"{path}: the file is empty")
    if not isinstance(values, dict):
        raise ConfigError(f"{path}: expected lines of 'key: value'")
    return values


def is_blank(path: Path) -> bool:
    """Return whether the file holds at most spaces, comments, or the zeros of a power cut."""
    return _read(path) is None


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_YAML_BYTES + 1)
        _check_size(len(data), str(path))
        text = data.decode(json.detect_encoding(data)) if any(data) else ""
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise ConfigError(f"{path}: line {line} is not UTF-8 text; save it as UTF-8") from None
    return parse_yaml(text, str(path))


def _check_size(size: int, source: str) -> None:
    if size > _MAX_YAML_BYTES:
        raise ConfigError(f"{source}: over the limit of {_MAX_YAML_BYTES // 1024} KiB for YAML")


def _refuse_odd_spaces(text: str, source: str) -> None:
    """Refuse what looks like a space or like nothing, since YAML takes it for a letter."""
    if text.isascii():
        return
    for number, line in enumerate(text.splitlines(), 1):
        bare = " " + _VERBATIM.sub(lambda found: " " * len(found[0]), line) + " "
        for column, character in enumerate(bare[1:-1], 1):
            kind = unicodedata.category(character)
            around = bare[column - 1] + bare[column + 1]
            is_within_a_name = (
                around.isalnum() and not around.isdigit()
            )  # A file's name may hold one.
            if kind == "Zs" and character != " " and not is_within_a_name:
                fix = "type an ordinary space in its place"
            elif kind == "Cf":
                fix = "it is invisible, so type the line again"
            else:
                continue
            raise ConfigError(
                f"{source}: line {number} has the {unicodedata.name(character).lower()} "
                f"(U+{ord(character):04X}) in column {column}; {fix}. If a name really "
                "holds it, put the name in quotes"
            )


def validate(model: type[Model], values: dict[str, Any], source: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # An unknown key comes first, since it is often why others are missing.
        details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        problems = [_explain(model, detail) for detail in details[:5]]
        raise ConfigError(f"{source}: {'; '.join(problems)}") from None


def _explain(model: type[BaseModel], detail: Any) -> str:
    path = ".".join(str(part) for part in detail["loc"])
    if detail["type"] == "extra_forbidden":
        keys = _dotted_keys(model)
        section, _, leaf = path.lower().rpartition(".")
        beside = [key for key in keys if key.rpartition(".")[0] == section]
        alike = [key for key in beside if key.rpartition(".")[2].startswith(leaf)]
        moved = [key for key in keys if key.rpartition(".")[2] == leaf]
        nearest = difflib.get_close_matches(path.lower(), alike or moved or keys, n=1, cutoff=0)[0]
        leaves = [key.rpartition(".")[2] for key in beside]
        is_far = leaves and not (alike or moved or difflib.get_close_matches(leaf, leaves))
        choice = f"; beside it are {', '.join(leaves)}" if is_far else ""
        return f"unknown key {path} (the nearest valid key is {nearest}{choice})"
    if detail["type"] == "missing":
        return f"{path} is missing"
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "model_type":
        message = "expected keys below it"
    if detail["type"] == "string_pattern_mismatch" and detail["loc"][-1] in _EXAMPLES:
        message = f"expected something like {_EXAMPLES[detail['loc'][-1]]}"
    if not isinstance(detail["input"], dict):
        message += f", not {reprlib.repr(detail['input'])}"
    return f"{path}: {message}" if path else str(message)


def _dotted_keys(model: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(name)
        for kind in get_args(field.annotation) or (field.annotation,):
            if type(kind) is type(BaseModel):
                keys += [f"{name}.{key}" for key in _dotted_keys(kind)]
    return keys
