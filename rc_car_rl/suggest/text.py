"""Suggestions as a profile's YAML, with the evidence in comments."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from rc_car_rl.suggest.suggestions import Suggestions

WARNING = (
    "Try it first with the wheels off the ground: see that left is left, that forward is forward, "
    "and that the car stops. `rc-car-rl doctor` checks it against the car."
)

_ASSUMED = "The signs hold for a camera that looks ahead."
_LINE_WIDTH, _COMMENT_COLUMN = 100, 34
_PLAIN = re.compile(r"-?[A-Za-z/_][\w/.\[\]]*", re.ASCII)
_NOT_TEXT = ("null", "true", "false", "yes", "no", "on", "off")


def as_yaml(found: Suggestions, source: str, missing: list[str]) -> str:
    heading = [f"Suggested from {source}. {_ASSUMED}", WARNING]
    if missing:
        heading.append(f"INCOMPLETE: it will not load until you add {', '.join(missing)}.")
    return commented_yaml(found, heading, "What this drive could not tell:")


def commented_yaml(found: Suggestions, heading: list[str], open_heading: str) -> str:
    lines = [line for paragraph in heading for line in _comment(paragraph)]
    lines += _keys(found.profile, "", found.evidence)
    lines += ["", *_comment(open_heading)]
    for point in found.open_points:
        lines += _comment(point, hanging="  ")
    return "\n".join(lines) + "\n"


def _keys(keys: dict[str, Any], path: str, evidence: dict[str, str]) -> Iterator[str]:
    indent = "  " * path.count(".")
    follows_section = False
    for key, value in keys.items():
        if not path and (isinstance(value, dict) or follows_section):
            yield ""
        if follows_section := isinstance(value, dict) and bool(value):
            yield f"{indent}{key}:"
            yield from _keys(value, f"{path}{key}.", evidence)
            continue
        line = f"{indent}{key}: {_scalar(value)}"
        why = _one_line(evidence.get(f"{path}{key}", ""))
        if len(beside := f"{line:{_COMMENT_COLUMN}}  # {why}") <= _LINE_WIDTH:
            yield beside if why else line
        else:
            yield from (*_comment(why, indent), line)


def _scalar(value: Any) -> str:
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT
    return value if is_plain else json.dumps(value)


def _comment(text: str, indent: str = "", hanging: str = "") -> list[str]:
    return textwrap.wrap(
        _one_line(text),
        _LINE_WIDTH,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}# {hanging}",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _one_line(text: str) -> str:
    """Escape control codes, since a line break in a name from the bag would end the comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
