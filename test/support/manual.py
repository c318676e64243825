"""Read the manual's examples, commands and links, so that tests can check them."""

import re

from folders import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def blocks_in(page, language):
    return [code for named, code in _BLOCK.findall(page.read_text()) if named == language]


def examples_in(name):
    return blocks_in(ROOT / "docs" / name, "python")


def prose_of(page):
    """Return the page's text without its code blocks."""
    return _BLOCK.sub("", page.read_text())


def spans_in(text):
    """Return the text between each pair of backticks, on one line."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def shell_lines_in(page):
    """Return each line of the page's shell blocks, with 1 for each variable or substitution."""
    code = re.sub(r"\$\(.*?\)|\$\w+", "1", "".join(blocks_in(page, "sh")))
    return [line.strip() for line in code.splitlines()]


def anchors_of(page):
    """Return the anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def train_with_stable_baselines(make_env):
    """Run the manual's example, shortened, on the env that the source `make_env` makes."""
    (example,) = [code for code in examples_in("python.md") if "stable_baselines3" in code]
    for long, short in {
        'gymnasium.make("RcCarSim-v0")': make_env,
        "agent.learn(2000)": "first = agent.actor.mu.weight.clone(); agent.learn(16)",
        "batch_size=32": "batch_size=4, learning_starts=4",
        "max_steps=100": "max_steps=3",
    }.items():
        assert long in example
        example = example.replace(long, short)
    exec(f"import gymnasium, rc_car_rl\n{example}", names := {})
    assert (names["agent"].actor.mu.weight != names["first"]).any()
    assert len(names["driven"]) > 0
