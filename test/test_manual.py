"""The manual's examples run, and its commands, keys and links match the code."""

import fnmatch
import re
import shlex
from typing import get_args, get_origin
from xml.etree import ElementTree

import pytest
import typer
from pydantic import BaseModel

from folders import CONFIGS, ROOT
from manual import (
    PAGES,
    anchors_of,
    examples_in,
    prose_of,
    shell_lines_in,
    spans_in,
    train_with_stable_baselines,
)
from rc_car_rl.cli.main import app
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.sections import Config
from rc_car_rl.ros.executables import PARAMETERS

SHARED_FLAGS = {"--config", "--set", "--json"}
OTHER_PROGRAMS_FLAGS = {"--help", "--split", "--show-args", "--ros-args", "--parts", "--beside"}
OTHER_PROGRAMS_FLAGS |= {"--worlds", "--drivers", "--tubs"}  # of benchmarks/
FILE_SUFFIXES = r"\.(checkpoint|csv|html|jsonl?|md|mp4|p7s|png|py|safetensors|txt|xml|yaml)$"
# Fields of ROS messages, and Python names.
NOT_KEYS = ("angular.", "twist.", "env.", "minari.", "rc_car_rl.")


def commands_under(group, prefix=""):
    """Return each command by its full name, such as "label train"."""
    found = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            found |= commands_under(command, f"{prefix}{name} ")
        else:
            found[prefix + name] = command
    return found


COMMANDS = commands_under(typer.main.get_command(app))
LAUNCH_ARGUMENTS = {
    file.name: {argument.get("name") for argument in ElementTree.parse(file).iter("arg")}
    for file in (ROOT / "launch").glob("*.xml")
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def flags_of(name):
    spellings = (s for each in COMMANDS[name].params for s in (*each.opts, *each.secondary_opts))
    return {spelling for spelling in spellings if spelling.startswith("--")}


def command_in(words):
    """Return the name of the command that the words start with, or None, and the other words."""
    for count in (2, 1):
        if (name := " ".join(words[:count])) in COMMANDS:
            return name, words[count:]
    return None, words


def snippets_in(page):
    return [*spans_in(prose_of(page)), *shell_lines_in(page)]


def has_key(annotation, parts):
    """Return whether a type has the nested key. A part may hold a wildcard."""
    if not parts:
        return True
    if get_origin(annotation) is dict:
        return has_key(get_args(annotation)[1], parts[1:])
    if inner_types := get_args(annotation):
        return any(has_key(inner, parts) for inner in inner_types)
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return False
    fields = annotation.model_fields
    return any(
        has_key(fields[name].annotation, parts[1:]) for name in fnmatch.filter(fields, parts[0])
    )


def resolves(link, source):
    path, _, anchor = link.partition("#")
    target = source.parent / path if path else source
    return target.exists() and (not anchor or anchor in anchors_of(target))


@each_page
def test_each_command_line_parses(page):
    for line in shell_lines_in(page):
        if line.startswith("rc-car-rl"):
            name, arguments = command_in(shlex.split(line, comments=True)[1:])
            assert name, line
            COMMANDS[name].make_context(name, arguments)


@each_page
def test_each_command_and_flag_in_the_prose_exists(page):
    every_flag = OTHER_PROGRAMS_FLAGS.union(*map(flags_of, COMMANDS))
    for span in spans_in(prose_of(page)):
        words = span.removeprefix("rc-car-rl ").split()
        name, _ = command_in(words)
        flags = {word for word in words if re.fullmatch(r"--[a-z-]+", word)}
        if name:
            assert flags <= flags_of(name), span
        elif span.startswith("rc-car-rl "):
            assert words == ["…"], span
        elif span.startswith("--"):
            assert flags <= every_flag, span


def test_the_table_of_commands_lists_every_command_with_all_its_flags():
    table = prose_of(ROOT / "docs" / "commands.md").split("\n## ")[0]
    listed = {}
    for usage, flags in re.findall(r"^\| `(?!rc-car-rl)(.*?)`.*\|(.*)\|$", table, re.MULTILINE):
        name, _ = command_in(usage.split())
        listed[name] = set(spans_in(flags))
    assert listed == {name: flags_of(name) - SHARED_FLAGS for name in COMMANDS}


def test_every_command_has_help_and_the_flags_that_the_manual_calls_shared():
    for name, command in COMMANDS.items():
        assert command.help, name
        assert flags_of(name) & SHARED_FLAGS == ({"--json"} if name == "upload" else SHARED_FLAGS)


@each_page
def test_each_key_that_is_set_exists(page):
    for snippet in snippets_in(page):
        for changes in re.findall(r'(?:--set |\bset:=)("[^"]*"|\S+)', snippet):
            for change in changes.strip('"').split():
                key = change.partition("=")[0]
                assert change == "key=value" or has_key(Config, key.split(".")), snippet


# The architecture's dotted names are those of modules and methods.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem != "architecture"], ids=lambda page: page.name
)
def test_each_dotted_name_is_a_key_of_the_config_or_of_a_profile(page):
    for span in spans_in(prose_of(page)):
        name = re.split("[=:]", span)[0]
        is_dotted = re.fullmatch(r"[a-z_]+(\.[\w*]+)+", name)
        if is_dotted and not re.search(FILE_SUFFIXES, name) and not name.startswith(NOT_KEYS):
            assert has_key(Config, name.split(".")) or has_key(Profile, name.split(".")), span


@each_page
def test_each_launch_argument_and_node_parameter_exists(page):
    known_anywhere = {"use_sim_time", "__ns"}.union(
        *LAUNCH_ARGUMENTS.values(), *PARAMETERS.values()
    )
    for snippet in snippets_in(page):
        known = known_anywhere
        if launch := re.search(r"\w+\.launch\.xml", snippet):
            known = LAUNCH_ARGUMENTS[launch[0]]
        elif node := re.search(r"ros2 run rc_car_rl (\w+)", snippet):
            known = set(PARAMETERS[node[1]])
        assert set(re.findall(r"(\w+):=", snippet)) <= known, snippet


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_relative_link_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_each_page_that_the_code_points_to_exists():
    files = [ROOT / "package.xml", *CONFIGS.glob("*.yaml"), *(ROOT / "launch").glob("*.xml")]
    for suffix in ("py", "html", "js", "yaml"):
        files += (ROOT / "rc_car_rl").rglob(f"*.{suffix}")
    links = {
        link
        for file in files
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert links
    assert [link for link in links if not resolves(link, ROOT / "README.md")] == []


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name})" not in prose_of(readme)] == []


@pytest.mark.slow
def test_the_toolkits_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples_in("toolkit.md")), {})
    assert "(4, 51, 36, 64, 3) (4, 50, 1)" in capsys.readouterr().out
    assert (tmp_path / "paths.png").is_file()


@pytest.mark.slow
def test_stable_baselines3_trains_on_the_simulator():
    train_with_stable_baselines('gymnasium.make("RcCarSim-v0")')
