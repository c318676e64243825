"""The values that a Python file of settings assigns, found without running it.

Whatever only running the file could tell is UNKNOWN, so no value is ever a guess.
"""

import ast
import json
import operator
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rc_car_rl.core.errors import ConfigError

UNKNOWN: Any = object()

_MAX_BYTES = 256 * 1024
_LARGEST = 1e12
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"int": int, "float": float, "round": round, "abs": abs}
_SETS_ANY_NAME = {"exec", "eval", "globals", "locals", "vars", "setattr", "modules"}


class Setting(NamedTuple):
    value: Any  # a constant, a dict of Settings, or UNKNOWN
    place: str  # such as "line 3 of myconfig.py"


class Settings:
    """One file's names. ``modules`` are the files that it may import everything from."""

    def __init__(self, path: Path, modules: "dict[str, Settings] | None" = None) -> None:
        self._file, self._modules = path.name, modules or {}
        self._names: dict[str, Setting] = {}
        self._any_other: Setting | None = None  # set once a line may have assigned any name
        self._functions: list[ast.AST] = []
        try:
            self._run(_parse(path).body)
        except (RecursionError, MemoryError):
            raise ConfigError(f"{path}: it is nested too deeply to read") from None

    def get(self, name: str) -> Setting | None:
        return self._names.get(name, self._any_other)

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target, op, value) if type(op) in _OPERATORS:
                    self._assign(target, self._compute(_OPERATORS[type(op)], target, value))
                case ast.If(test, body, orelse) if (holds := self._value(test)) is not UNKNOWN:
                    self._run(body if holds else orelse)
                case ast.ImportFrom(str(module), [ast.alias("*")]) if (
                    other := self._modules.get(module)
                ) and not other._any_other:
                    self._names |= other._names
                case ast.Expr(ast.Call(ast.Name("print"), arguments)):
                    for argument in arguments:
                        self._value(argument)
                case _:
                    self._forget(statement)

    def _assign(self, target: ast.expr, value: Any) -> None:
        setting = Setting(value, self._place(target))
        match target:
            case ast.Name(name):
                self._names[name] = setting
            case ast.Subscript(ast.Name(name), ast.Constant(key)) if isinstance(
                table := self._value(target.value), dict
            ):
                table[key] = setting
            case ast.Subscript(ast.Name(name)):
                self._forget(target)
                self._names[name] = Setting(UNKNOWN, setting.place)
            case _:
                self._forget(target)
                _spoil(value, setting.place)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._names[name].value if name in self._names else UNKNOWN
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                return {
                    key.value: Setting(self._value(value), self._place(value))
                    for key, value in zip(keys, values, strict=True)
                    if isinstance(key, ast.Constant)
                }
            case ast.Subscript(ast.Name() as name, ast.Constant(key)):
                table = self._value(name)
                return table[key].value if isinstance(table, dict) and key in table else UNKNOWN
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._compute(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._compute(_OPERATORS[type(op)], operand)
            case ast.Call(ast.Name(name), [argument], []) if (
                name in _FUNCTIONS and name not in self._names
            ):
                return self._compute(_FUNCTIONS[name], argument)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]):
                pair = self._value(left), self._value(right)
                if all(isinstance(value, str | int | float) for value in pair):
                    return (pair[0] == pair[1]) == isinstance(op, ast.Eq)
                return UNKNOWN
        self._forget(node)
        return UNKNOWN

    def _compute(self, function: Callable[..., Any], *operands: ast.expr) -> Any:
        values = [self._value(operand) for operand in operands]
        if not all(isinstance(value, int | float) and abs(value) < _LARGEST for value in values):
            return UNKNOWN
        try:
            return function(*values)
        except ZeroDivisionError:
            return UNKNOWN

    def _forget(self, code: ast.AST) -> None:
        """Make UNKNOWN whatever this code might change, also through the file's own functions."""
        unknown = Setting(UNKNOWN, self._place(code))
        nodes = list(ast.walk(code))
        if any(isinstance(node, ast.FunctionDef | ast.Lambda) for node in nodes):
            self._functions.append(code)
        if any(isinstance(node, ast.Call) for node in nodes):
            nodes += [node for function in self._functions for node in ast.walk(function)]
        for node in nodes:
            match node:
                case ast.alias("*"):
                    self._forget_everything(unknown)
                case ast.Name(name) | ast.Attribute(attr=name) if name in _SETS_ANY_NAME:
                    self._forget_everything(unknown)
                case ast.Name(name, ast.Load()):
                    _spoil(self._value(node), unknown.place)
                case ast.Name(name):
                    _spoil(self._value(node), unknown.place)
                    self._names[name] = unknown
                case ast.alias(name, other_name):
                    self._names[other_name or name] = unknown
                case ast.FunctionDef(name) | ast.ClassDef(name) | ast.MatchAs(name=str(name)):
                    self._names[name] = unknown

    def _forget_everything(self, unknown: Setting) -> None:
        self._names, self._any_other = {}, unknown

    def _place(self, node: ast.AST) -> str:
        return f"line {getattr(node, 'lineno', 1)} of {self._file}"


def _spoil(value: Any, place: str) -> None:
    """Make a dict's entries UNKNOWN, since code that is handed a dict may change it."""
    if isinstance(value, dict):
        entries = list(value.values())
        value.update(dict.fromkeys(value, Setting(UNKNOWN, place)))
        for entry in entries:
            _spoil(entry.value, place)


def _parse(path: Path) -> ast.Module:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ConfigError(f"{path}: over the limit of {_MAX_BYTES // 1024} KiB")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Only comments and texts can hold what is not ASCII, so their encoding is no matter.
            return ast.parse(data.decode(json.detect_encoding(data), errors="replace"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except SyntaxError as error:
        raise ConfigError(f"{path}: line {error.lineno or 1} is not Python ({error.msg})") from None
    except ValueError:
        raise ConfigError(f"{path}: it isn't text") from None
