"""The labellers of a run's cues, and `label apply`."""

import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.files import keep_numbered_copy, write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.labelling.cues import CUES, CUES_VERSION, cues_of
from rc_car_rl.labelling.segmenter import Segmenter, in_batches, load_segmenter
from rc_car_rl.replay.labellers import Labeller, Labellers, is_installed
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir


def labellers_of(run: RunDir, config: Config, segmenter: Segmenter | None = None) -> Labellers:
    """Return the labeller of each cue: ``segmenter`` or else the run's, or an installed one."""
    wanted = CUES.keys() & config.model.cues.keys()
    given = {}
    if wanted and (segmenter or run.segmenter.exists()):
        config.observation.require_camera("a segmenter")
        shared = _SegmenterCues(segmenter or load_segmenter(run.segmenter))
        given = {name: Labeller(shared.version, partial(shared.label, name)) for name in wanted}
    elif missing := [name for name in sorted(wanted) if not is_installed(name)]:
        raise LabelError(
            f"model.cues has {missing[0]}, but {run.path} has no segmenter to label it. Give it "
            f"one: rc-car-rl label apply {run.path} SEGMENTER"
        )
    return Labellers(config.model.cues, given, run.cache / "cues")


def apply_labellers(
    run: RunDir,
    config: Config,
    source: Path | None,
    stop: threading.Event,
    on_progress: OnProgress = no_progress,
) -> tuple[Labellers, dict[str, NDArray[np.float32]]] | None:
    """Label every episode, and only then change the run. Return None after a ``stop``.

    Of ``config``, only ``model.cues`` counts: no policy can follow a cue before it has learned it.
    """
    segmenter = load_segmenter(source) if source else None
    values = run.own_config(config).model_dump()
    values["model"]["cues"] |= (CUES if segmenter else {}) | config.model.cues
    config = validate(Config, values, "config")
    if not config.model.cues:
        raise LabelError("give a SEGMENTER, or name an installed cue: --set model.cues.NAME={}")
    with run.held_by("trainer"):
        pools = Pools(run, config, "guest")
        labellers = labellers_of(run, config, segmenter)
        pools.refresh(stop, on_progress)
        pool = pools.pool()
        labels = []
        for index, steps in enumerate(pool.ends):
            if stop.is_set():
                return None
            labels.append(labellers.of(pool, index))
            on_progress(steps, pool.steps)
        if not labels:
            raise LabelError(f"{run.path} has no episode to label")
        run.adopt(config, drives=False)
        if source:
            _install(run, source.read_bytes())
    return labellers, {name: np.concatenate([e[name] for e in labels]) for name in labels[0]}


def _install(run: RunDir, data: bytes) -> None:
    """Make this the run's segmenter, and keep a copy of the one that it replaces."""
    if run.segmenter.exists():
        if run.segmenter.read_bytes() == data:
            return
        keep_numbered_copy(run.segmenter)
    write_whole(run.segmenter, data)


class _SegmenterCues:
    """Labels all of an episode's cues in one pass of the segmenter."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self.version = f"{CUES_VERSION} {segmenter.digest}"
        self._last: tuple[str, list[dict[str, Any]]] = "", []

    def label(self, name: str, pool: Pool, index: int) -> NDArray[Any]:
        entry = pool.entries[index]
        if self._last[0] != entry.content:
            images = pool.frames(index, self._segmenter.info.observation)
            cues = [cues_of(self._segmenter.chances(part) > 0.5) for part in in_batches(images)]
            self._last = entry.content, cues
        return np.concatenate([part[name] for part in self._last[1]])
