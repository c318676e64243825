"""Marking a share of each episode's frames, and the run's cache of those marks."""

import io
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from xxhash import xxh3_64_hexdigest

from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import TeacherError
from rc_car_rl.core.files import stamp_of, write_whole
from rc_car_rl.core.view import MARKS_SIZE, Values
from rc_car_rl.model.devices import first_device
from rc_car_rl.replay.pool import Pool
from rc_car_rl.run.entry import Entry
from rc_car_rl.teacher.backbone import SIZE, Backbone
from rc_car_rl.teacher.head import head_for

log = logging.getLogger(__name__)

_VERSION = 1  # of what a mark means
_LEVELS_A_NAT = 16
_MARKED = np.dtype([("step", "<i4"), ("marks", "i1", MARKS_SIZE)])
_FRAMES = ObservationConfig(height=SIZE[0], width=SIZE[1])
_MOST_FRAMES_AT_ONCE = 10_000  # so that hours of earlier drives don't hold training up for long
_TIMED_FRAMES, _FRAMES_IN_MEMORY, _OPEN_FILES = 4, 64, 256

Marker = Callable[[Values], Values]  # from upright frames to log-odds


class Teacher:
    """It loads its backbone only once an episode has no marks in the cache."""

    def __init__(
        self, config: Config, cache: Path, timer: Callable[[], float] = time.perf_counter
    ) -> None:
        self._config, self._cache, self._timer = config, cache / "teacher", timer
        name = config.teacher.backbone
        weights = stamp_of(Path(name, "model.safetensors")) if Path(name).is_absolute() else None
        self._version = _VERSION, name, weights and weights[1:], config.teacher.pictures
        self._marker: Marker | None = None
        self._frame_s = 0.0
        self._has_failed = self._is_upside_down = False
        self._marked: set[Path] = set()
        self._read = lru_cache(_OPEN_FILES)(_read)

    @property
    def has_marks(self) -> bool:
        return bool(self._marked)

    def mark(self, pool: Pool, stop: threading.Event, *, is_upside_down: bool) -> None:
        """Mark the episodes that lack marks, or say once why that can't be done."""
        self._is_upside_down = is_upside_down
        files = list(map(self._file_of, pool.entries))
        for file in set(files) - self._marked:
            with suppress(OSError, ValueError, EOFError):
                _read(file)
                self._marked.add(file)
        lacking = [index for index, file in enumerate(files) if file not in self._marked]
        if not (lacking and (marker := self._loaded(stop))):
            return
        steps = sum(pool.entries[index].steps for index in lacking)
        for_time = self._frame_s / (self._config.teacher.time_share * self._config.step_s)
        every = max(math.ceil(max(for_time, steps / _MOST_FRAMES_AT_ONCE)), 1)
        if len(lacking) > 1:
            log.info("the teacher marks %d of %d new frames", math.ceil(steps / every), steps)
        for index in lacking:
            if stop.is_set():
                return
            self._write(files[index], marker, pool.frames(index, _FRAMES)[:-1], every)

    def any_marks(self, entry: Entry, rng: np.random.Generator) -> tuple[int, Values] | None:
        """Return one of an episode's marked steps, and log-odds for its frame as that came."""
        if (file := self._file_of(entry)) not in self._marked:
            return None
        try:
            marked = self._read(file)
        except OSError:  # The cache may be deleted at any time.
            self._marked.discard(file)
            return None
        step, levels = marked[rng.integers(len(marked))]
        return int(step), levels / np.float32(_LEVELS_A_NAT)

    def _file_of(self, entry: Entry) -> Path:
        frames = entry.summary.sha256, entry.piece.first, entry.steps, self._is_upside_down
        return self._cache / f"{xxh3_64_hexdigest(ascii((self._version, frames)).encode())}.npy"

    def _loaded(self, stop: threading.Event) -> Marker | None:
        if self._marker or self._has_failed:
            return self._marker
        config = self._config
        device = config.trainer.device
        try:  # A transformer is faster on any GPU.
            is_auto = device == "auto" and torch.cuda.is_available()
            backbone = Backbone(
                config.teacher.backbone, first_device("cuda" if is_auto else device)
            )
        except TeacherError as error:
            log.warning("training goes on without the teacher, since %s", error)
            self._has_failed = True
            return None
        if head := head_for(backbone, config.teacher.pictures, stop):

            def marker(frames: Values) -> Values:
                return np.asarray(head(backbone.features(frames)).cpu())

            self._marker = marker
            blank = np.zeros((_TIMED_FRAMES, *SIZE, 3), np.uint8)
            marker(blank)
            start_s = self._timer()
            marker(blank)
            self._frame_s = (self._timer() - start_s) / _TIMED_FRAMES
        return self._marker

    def _write(self, file: Path, marker: Marker, frames: Values, every: int) -> None:
        # Counting from the end takes in the last frame before a crash.
        steps = np.arange(len(frames))[::-every][::-1]
        upright = slice(None, None, -1 if self._is_upside_down else 1)
        marked = np.zeros(len(steps), _MARKED)
        marked["step"] = steps
        for part in np.split(marked, range(_FRAMES_IN_MEMORY, len(steps), _FRAMES_IN_MEMORY)):
            logits = marker(frames[part["step"], upright])[:, upright]
            part["marks"] = np.rint(logits * _LEVELS_A_NAT).clip(-127, 127)
        np.save(data := io.BytesIO(), marked)
        write_whole(file, data.getvalue())
        self._marked.add(file)


def _read(file: Path) -> Values:
    marked = np.load(file, "r")
    if marked.dtype != _MARKED or not len(marked):
        raise ValueError("these are not marks")
    return np.asarray(marked)
