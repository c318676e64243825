"""How much is learned from the hallway's crashes, beside other learners and other choices.

Each finished trial is kept in --out, so the same command carries on after an interruption.
"""

import argparse
import os
import statistics
from pathlib import Path
from typing import Any

from machine import describe, verdict
from pooling import Found, Trial, add_trial_flags, folder_of, pooled_trials, print_found

SEEDS, EPISODES = [0, 1, 2, 3, 4], 100
CURVE = [5, 10, 20, 30]
DEFAULT, EARLY = "default", "default, 10 minutes"
SB3 = {f"Stable-Baselines3 {name}": name for name in ("DQN", "SAC", "PPO")}
FAMILY = {"double Q-learning": "q_learning.yaml", "N-step Q-learning": "n_step.yaml"}
# After 30 minutes the default crashes too seldom to tell most of these apart, so they get 10.
CHOICES = {
    "dense encoder": ["model.encoder=dense"],
    "uniform replay": ["replay.mode=uniform"],
    "prioritised replay": ["replay.mode=prioritised"],
    "no light jitter": ["trainer.light_jitter=0"],
    "no dropout or weight decay": ["model.dropout=0", "trainer.weight_decay=0"],
    "horizon of 6": ["model.horizon=6", "planner.reach_m=0"],
    "two frames": ["model.frames=2"],
    "terminal value": ["model.terminal_value=true", "model.discount=0.95"],
    "three members, pessimistic": ["model.members=3", "planner.pessimism=1"],
    "wrong guesses": ["model.view_deg=70", "model.wheelbase_m=0.2", "model.delay_s=0.2"],
}
PLANNERS = {
    "lattice": ["planner.method=lattice"],
    "cem": ["planner.method=cem"],
    "four dropout samples, pessimistic": ["planner.dropout_samples=4", "planner.pessimism=1"],
}
PARTS = ("default", "peers", "goals", "promotion", "maps", "choices")


def trials_of(part: str, maps: list[Path], episodes: int) -> list[Trial]:
    def scored(title: str, function: str, after: str = "", **arguments: Any) -> Trial:
        return Trial(title, function, {"episodes": episodes, **arguments}, after)

    def learned(name: str, minutes: list[int], changes: list[str], file: Any = None) -> Trial:
        return scored(name, "learned", minutes=minutes, changes=changes, file=file, skill=True)

    default, early = learned(DEFAULT, CURVE, []), learned(EARLY, [10], [])
    return {
        "default": [default],
        "peers": [
            default,
            *(learned(name, CURVE, [], file) for name, file in FAMILY.items()),
            *(scored(n, "peer", minutes=CURVE, changes=[], name=own) for n, own in SB3.items()),
        ],
        "goals": [Trial("goals", "goals", {"changes": []})],
        "promotion": [
            default,
            learned("no promotion", [30], ["promotion.veto=false", "promotion.go_back=false"]),
            Trial("crashes of a sabotaged policy", "sabotaged", {}, DEFAULT),
        ],
        "choices": [
            early,
            *(learned(name, [10], changes) for name, changes in CHOICES.items()),
            *(scored(name, "replanned", EARLY, changes=c) for name, c in PLANNERS.items()),
        ],
        "maps": [learned(file.parent.name, [30], [f"sim.map={file.absolute()}"]) for file in maps],
    }[part]


def judge(found: dict[str, Found]) -> None:
    def counted(name: str, minute: str) -> float:
        score = found[name].scores[minute]
        return score.metres_per_crash if score.counts else 0.0

    targets = {}
    if DEFAULT in found:
        ours = found[DEFAULT].numbers
        targets = {
            "100 m per crash": counted(DEFAULT, "30") >= 100,
            "under 5 minutes of CPU": max(ours["cpu_s"]) < 300,
            "a decision under 10 ms at p99": max(ours["p99_ms"]) < 10,
            "a Brier skill of 0.3": statistics.median(ours["skill"]) >= 0.3,
        }
    if SB3.keys() <= found.keys():  # whether or not their scores count
        times = counted(DEFAULT, "30") / max(found[n].scores["30"].metres_per_crash for n in SB3)
        targets[f"3 times the best peer, at {times:.1f}"] = times >= 3
    for target, met in targets.items():
        print(f"{target}: {verdict(met)}")


def draw(file: Path, found: dict[str, Found]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import ScalarFormatter

    figure = Figure(figsize=(8.5, 4.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name in [name for name in (DEFAULT, *FAMILY, *SB3) if name in found]:
        minutes, scores = list(map(float, found[name].scores)), found[name].scores.values()
        metres = [score.metres_per_crash for score in scores]
        low, high = zip(*(score.interval for score in scores), strict=True)
        (line,) = axes.plot(minutes, metres, "s--" if name in SB3 else "o-", label=name)
        axes.fill_between(minutes, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="minutes of driving", ylabel="metres per crash", yscale="log")
    axes.set_title("The hallway: all seeds together, with the 95% interval")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    add_trial_flags(parser, EPISODES, keep=False)
    parser.add_argument("--maps", nargs="+", type=Path, default=[], metavar="YAML")
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    arguments = parser.parse_args()
    out, seeds = arguments.out.absolute(), arguments.seeds
    os.environ["OMP_NUM_THREADS"] = "1"
    from trials import decision_p99_ms  # torch reads that as it loads

    print(describe())
    parts = (trials_of(part, arguments.maps, arguments.episodes) for part in arguments.parts)
    trials = {trial.name: trial for part in parts for trial in part}
    found = pooled_trials(list(trials.values()), seeds, out, arguments.workers)
    for name in found.keys() & {DEFAULT, *PLANNERS}:  # only now, with the other cores idle
        folders = [folder_of(out, trials[name].after or name, seed) for seed in seeds]
        changes = PLANNERS.get(name, [])
        found[name].numbers["p99_ms"] = [decision_p99_ms(folder, changes) for folder in folders]
    print_found(found)
    judge(found)
    if "peers" in arguments.parts:
        draw(out / "learning.png", found)
        print(f"The plot is {out / 'learning.png'}")


if __name__ == "__main__":
    main()
