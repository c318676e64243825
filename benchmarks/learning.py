"""How much is learned from the hallway's crashes, beside other learners and other choices.

Each finished trial is kept in --out, so the same command carries on after an interruption.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from machine import describe, verdict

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
PARTS = ("peers", "pretraining", "goals", "promotion", "maps", "choices")


class Trial(NamedTuple):
    name: str
    function: str  # in trials.py
    arguments: dict[str, Any]
    after: str = ""  # the trial whose policy it uses


def trials_of(part: str, maps: list[Path]) -> list[Trial]:
    from rc_car_rl.cli.simulate import PRETRAINING_UPDATES

    def learned(name: str, minutes: list[int], changes: list[str], file: Any = None) -> Trial:
        return Trial(name, "learned", {"minutes": minutes, "changes": changes, "file": file})

    default, early = learned(DEFAULT, CURVE, []), learned(EARLY, [10], [])
    return {
        "peers": [
            default,
            *(learned(name, CURVE, [], file) for name, file in FAMILY.items()),
            *(Trial(name, "peer", {"minutes": CURVE, "name": own}) for name, own in SB3.items()),
        ],
        "pretraining": [Trial("pretrained", "pretrained", {"updates": PRETRAINING_UPDATES}), early],
        "goals": [Trial("goals", "goals", {"changes": []})],
        "promotion": [
            default,
            learned("no promotion", [30], ["promotion.veto=false", "promotion.go_back=false"]),
            Trial("crashes of a sabotaged policy", "sabotaged", {}, DEFAULT),
        ],
        "choices": [
            early,
            *(learned(name, [10], changes) for name, changes in CHOICES.items()),
            *(Trial(name, "replanned", {"changes": c}, EARLY) for name, c in PLANNERS.items()),
        ],
        "maps": [learned(file.parent.name, [30], [f"sim.map={file.absolute()}"]) for file in maps],
    }[part]


def folder_of(out: Path, name: str, seed: int) -> Path:
    return out / f"{name.replace(',', '').replace(' ', '_')}-{seed}"


def carry_out(out: Path, trial: Trial, seed: int) -> None:
    folder = folder_of(out, trial.name, seed)
    if not (folder / "figures.json").exists():
        import trials

        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        trained = {"trained": folder_of(out, trial.after, seed)} if trial.after else {}
        figures = getattr(trials, trial.function)(folder, seed, **trial.arguments, **trained)
        (folder / "figures.json").write_text(json.dumps(figures))


def spread(values: list[float]) -> str:
    shown = [
        f"{v:.0f}" if abs(v) >= 100 else f"{v:.3g}"
        for v in (statistics.median(values), min(values), max(values))
    ]
    return "{} ({} to {})".format(*shown)


def by_key(results: list[dict[str, Any]]) -> dict[str, list[float]]:
    """Each figure's value for each seed. ``progress`` is that at the end of the curve."""
    flat = []
    for result in results:
        curve = result.pop("curve", {})
        scores = {f"m at {minute}": metres for minute, (metres, _) in curve.items()}
        flat.append(scores | ({"progress": [*curve.values()][-1][1]} if curve else {}) | result)
    return {key: [figures[key] for figures in flat] for key in flat[0]}


def judge(found: dict[str, dict[str, list[float]]]) -> None:
    def counted(name: str, key: str) -> float:
        scores = zip(found[name][key], found[name]["progress"], strict=True)
        return statistics.median(metres * (headway >= 0.7) for metres, headway in scores)

    targets = {}
    if ours := found.get(DEFAULT):
        targets = {
            "100 m per crash": counted(DEFAULT, "m at 30") >= 100,
            "under 5 minutes of CPU": max(ours["cpu_s"]) < 300,
            "a decision under 10 ms at p99": max(ours["p99_ms"]) < 10,
            "a Brier skill of 0.3": statistics.median(ours["skill"]) >= 0.3,
        }
    if SB3.keys() <= found.keys():  # whatever their progress
        times = counted(DEFAULT, "m at 30") / max(
            statistics.median(found[n]["m at 30"]) for n in SB3
        )
        targets[f"3 times the best peer, at {times:.1f}"] = times >= 3
    if "pretrained" in found:
        targets["250 m after pretraining and 10 minutes"] = counted("pretrained", "m at 10") >= 250
    for target, met in targets.items():
        print(f"{target}: {verdict(met)}")


def draw(file: Path, found: dict[str, dict[str, list[float]]]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import ScalarFormatter

    figure = Figure(figsize=(8.5, 4.4), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name in [name for name in (DEFAULT, "pretrained", *FAMILY, *SB3) if name in found]:
        points = {int(key[5:]): v for key, v in found[name].items() if key.startswith("m at ")}
        low, middle, high = ([f(v) for v in points.values()] for f in (min, statistics.median, max))
        (line,) = axes.plot(list(points), middle, "s--" if name in SB3 else "o-", label=name)
        axes.fill_between(list(points), low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="minutes of driving", ylabel="metres per crash", yscale="log")
    axes.set_title("The hallway: the median of the seeds, and their range")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--maps", nargs="+", type=Path, default=[], metavar="YAML")
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    out, seeds = arguments.out.absolute(), arguments.seeds
    os.environ["OMP_NUM_THREADS"] = "1"
    from trials import decision_p99_ms  # torch reads that as it loads

    print(describe())
    trials = {t.name: t for part in arguments.parts for t in trials_of(part, arguments.maps)}
    with multiprocessing.get_context("spawn").Pool(arguments.workers, maxtasksperchild=1) as pool:
        for waits in (False, True):
            jobs = [
                (out, t, seed) for t in trials.values() for seed in seeds if bool(t.after) == waits
            ]
            pool.starmap(carry_out, jobs, chunksize=1)
    found = {
        name: by_key(
            [json.loads((folder_of(out, name, s) / "figures.json").read_text()) for s in seeds]
        )
        for name in trials
    }
    for name in found.keys() & {DEFAULT, *PLANNERS}:  # only now, with the other cores idle
        folders = [folder_of(out, trials[name].after or name, seed) for seed in seeds]
        found[name]["p99_ms"] = [decision_p99_ms(f, PLANNERS.get(name, [])) for f in folders]
    for name, figures in found.items():
        print(f"{name}: " + "; ".join(f"{key} {spread(values)}" for key, values in figures.items()))
    judge(found)
    if "peers" in arguments.parts:
        draw(out / "learning.png", found)
        print(f"The plot is {out / 'learning.png'}")


if __name__ == "__main__":
    main()
