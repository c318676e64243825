"""The report: one HTML file, with its figures and its numbers in a folder beside it."""

import base64
import json
import math
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape
from pydantic import BaseModel

import rc_car_rl
from rc_car_rl.bags.trace import Values
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.files import aside, expanded, write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.measures import LEAST_PROGRESS, PROGRESS_WINDOW_S
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.report import causes, crashes, own_stops, takeover
from rc_car_rl.report.comparison import comparison_of
from rc_car_rl.report.findings import findings_of
from rc_car_rl.report.gallery import gallery_of, gallery_of_several
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.touches import HARD_HIT_MPS

NAME = "report.html"
NUMBERS_VERSION = 2
_NUMBERS = "numbers.json"
_DRAWING_SHARE = 0.3  # of the work
# These are the x of -SHOWN_S and of the crash on a card's chart, as card.html's axes have them.
_LEFT, _RIGHT = 44, 344
_BEFORE_A_CRASH_S = -crashes.SHOWN_S, 0.0


@dataclass(frozen=True)
class Report:
    path: Path
    numbers: Path
    figures: list[Path]


def write_report(
    runs: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    policy: str | Path | None = None,
    configs: Sequence[Config] | None = None,
    on_progress: OnProgress = no_progress,
) -> Report:
    """Write one page on the runs, to ``out`` or else to report.html in a lone run.

    ``configs`` has a config for each run. Without it, each run's own is used.
    """
    folders = [checked(run) for run in ([runs] if isinstance(runs, str | Path) else runs)]
    if not folders or (out is None and len(folders) > 1):
        raise ConfigError("give one run, or several and --out FILE")
    path = expanded(out) if out else folders[0].path / NAME
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ConfigError(f"--out must be a file whose name ends in .html, not {path}")
    configs = configs or [run.load_config(None, []) for run in folders]
    if len(configs) != len(folders):
        raise ConfigError(f"there are {len(configs)} configs for {len(folders)} runs")
    if given := opened(Path(policy)) if policy else None:
        given.predictor()  # one that was asked for by name must be usable
    folder = path.with_name(f"{path.stem}_files")
    _refuse_others([path, folder / _NUMBERS], _earlier_files(path, folder))
    folder.mkdir(parents=True, exist_ok=True)

    def progress(before: int, done: float, total: float) -> None:
        on_progress(100 * before + 100 * (1 - _DRAWING_SHARE) * done / total, 100 * len(folders))

    found, galleries = [], []
    for index, (name, run, config) in enumerate(
        zip(_names(folders), folders, configs, strict=True)
    ):
        found.append(findings_of(name, run, config, given, partial(progress, index)))
        galleries.append(gallery_of(found[-1]))
    comparison = comparison_of(found) if len(found) > 1 else None
    shared = gallery_of_several(found, comparison) if comparison else {}
    pictures = dict(shared)
    for number, gallery in enumerate(galleries, 1):
        prefix = f"{number}-" if len(found) > 1 else ""
        pictures |= {prefix + name: picture for name, picture in gallery.items()}
    figures = [folder / f"{name}.png" for name in pictures]
    _refuse_others(figures, earlier := _earlier_files(path, folder))
    # In this order, every figure in the folder is on the list, wherever a kill comes.
    for stale in earlier - {path, folder / _NUMBERS, *figures}:
        stale.unlink(missing_ok=True)
    numbers = {
        "version": NUMBERS_VERSION,
        "figures": [file.name for file in figures],
        "runs": found,
        "comparison": comparison,
    }
    write_whole(folder / _NUMBERS, json.dumps(_plain(numbers), allow_nan=False).encode())
    for file, picture in zip(figures, pictures.values(), strict=True):
        write_whole(file, picture.png)
    page = _templates().get_template("page.html")
    parts = page.generate(
        runs=found, galleries=galleries, comparison=comparison, shared=shared, folder=folder.name
    )
    with aside(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as file_of_page:
        file_of_page.writelines(parts)
    return Report(path, folder / _NUMBERS, figures)


def checked(path: str | Path) -> RunDir:
    """Return the run, or raise RcCarError. It may be empty, but for an earlier report."""
    run = RunDir(path)
    own = re.compile(rf"{run.cache.name}|.*(\.html?|_files)")
    is_empty = run.path.is_dir() and all(own.fullmatch(entry.name) for entry in run.path.iterdir())
    if not (is_empty or run.config_file.is_file() or run.has_bags):
        raise RcCarError(f"{run.path} is not a run; `rc-car-rl ingest BAGS --out RUN` makes one")
    return run


def _names(runs: list[RunDir]) -> list[str]:
    """Return as much of each run's path as tells them apart."""
    paths = [run.path.resolve() for run in runs]
    if len({path.name for path in paths}) == len(set(paths)):
        return [path.name for path in paths]
    return [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]


def _earlier_files(page: Path, folder: Path) -> set[Path]:
    """Return the files that an earlier report wrote. Any other file is the user's."""
    files = set()
    with suppress(OSError), page.open("rb") as file:
        files |= {page} if b": rc_car_rl report</title>" in file.read(2**16) else set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        numbers = json.loads((folder / _NUMBERS).read_bytes())
        names, _ = set(numbers["figures"]), numbers["runs"]
        files |= {folder / _NUMBERS, *(f for f in folder.glob("*.png") if f.name in names)}
    return files


def _refuse_others(files: list[Path], earlier: set[Path]) -> None:
    for file in files:
        if file not in earlier and file.is_file() and file.stat().st_size:
            raise RcCarError(
                f"{file} is not from an earlier report; move it, or give another --out"
            )


def _plain(value: Any) -> Any:
    """Return a value as JSON can hold it, without NaN, infinity or fields that are not printed."""
    if is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.repr}
    elif isinstance(value, BaseModel):
        value = value.model_dump()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        amount=_amount,
        share=lambda value: f"{value:.0%}",
        counted=_counted,
        clock=lambda minutes: "{}:{:02d}".format(*divmod(round(minutes * 60), 60)),
        with_code=_with_code,
        quoted=shlex.quote,
    )
    templates.globals.update(
        release=rc_car_rl.__version__,
        titles=causes.TITLES,
        outcomes=own_stops.TITLES,
        hard_hit_mps=HARD_HIT_MPS,
        hold_s=takeover.HOLD_S,
        lead_s=takeover.LEAD_S,
        least_progress=LEAST_PROGRESS,
        progress_s=PROGRESS_WINDOW_S,
        line=_line,
        x_of=_x_of,
    )
    return templates


def _with_code(text: str) -> Markup:
    """Escape the text, and mark what lies between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _amount(number: float) -> str:
    if 0 < number < 1:
        return f"{number:.2f}"
    return f"{number:,.0f}" if number >= 100 or number == round(number) else f"{number:.1f}"


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _x_of(time_s: float, span_s: tuple[float, float] = _BEFORE_A_CRASH_S) -> int:
    return round(np.interp(time_s, span_s, (_LEFT, _RIGHT)))


def _line(
    times_s: Values,
    values: Values,
    step_s: float,
    zero_y: float,
    height: float,
    span_s: tuple[float, float] = _BEFORE_A_CRASH_S,
) -> str:
    """Return an SVG path that holds each value for its step, with a gap at each NaN."""
    path, is_down = "", False
    for time_s, value in zip(times_s, np.clip(values, -1, 1), strict=True):
        if is_known := not math.isnan(value):
            y = round(zero_y - value * height)
            left, right = _x_of(time_s, span_s), _x_of(time_s + step_s, span_s)
            path += f"{'V' if is_down else f'M{left} '}{y}H{right}"
        is_down = is_known
    return path
