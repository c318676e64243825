"""The manual's examples, for running."""

import re

from folders import ROOT


def examples_in(page):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def train_with_stable_baselines(make_env):
    """The manual's example, shortened, on the env that this source makes."""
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
