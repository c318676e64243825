"""Writing bags on a thread of their own, so that the control step never waits for the disk."""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from rc_car_rl.bags.format import Start, Summary
from rc_car_rl.bags.heavy_frames import with_light_frames
from rc_car_rl.bags.steps import step_message
from rc_car_rl.bags.stints import StintCounter
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.core.car import Message
from rc_car_rl.core.episode import Step
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.files import lack_of_room

MAX_WAITING_STEPS = 5000

_SYNC_EVERY_S = 0.2
# A step is handed over just before the next action is planned, which needs the interpreter more.
_WAIT_FOR_PLANNER_S = 0.02


class Recorder:
    """Queues each rollout's ``begin``, ``add`` and ``finish`` for the thread that writes.

    Once a write has failed, every call raises BagError. ``lacks_room`` says in words that the disk
    is nearly full, while bags can still be finished.
    """

    def __init__(self, folder: Path, min_free_mb: int) -> None:
        self._folder, self._min_free_mb = folder, min_free_mb
        self.lacks_room = lack_of_room(folder, min_free_mb)
        self._jobs: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._error: Exception | None = None
        self._writer: BagWriter | None = None
        self._counter: StintCounter
        self._synced_s = 0.0
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def begin(self, bag: Path, start: Start, time_ns: int) -> None:
        self._submit(partial(self._begin, bag, start, time_ns))

    def add(self, step: Step, messages: Iterable[Message]) -> None:
        """Record a step, after the messages that it was decoded from."""
        self._submit(partial(self._add, step, messages))

    def finish(self, summary: Summary) -> None:
        """End the bag. Its summary gets the stints, which are counted as the steps are written."""
        self._submit(partial(self._finish, summary))

    def later(self, write: Callable[[], None]) -> None:
        """Have the thread do other slow work, in turn with the bags."""
        self._submit(partial(self._do, write))

    def wait(self) -> None:
        """Return when all that was handed over is on the disk."""
        self._jobs.join()
        self._raise_failure()

    def close(self) -> None:
        """Write what is queued. A bag that was not finished is left for recovery."""
        self._jobs.put(None)
        self._thread.join()
        self._raise_failure()

    def _submit(self, job: Callable[[], None]) -> None:
        self._raise_failure()
        self._jobs.put(job)
        if self._jobs.qsize() > MAX_WAITING_STEPS:
            raise BagError(f"the disk is more than {MAX_WAITING_STEPS} steps behind the car")

    def _raise_failure(self) -> None:
        if self._error:
            raise BagError(f"can't record the rollout: {self._error}") from self._error

    def _work(self) -> None:
        while True:
            was_idle = self._jobs.empty()
            if (job := self._jobs.get()) is None:
                break
            if was_idle:
                time.sleep(_WAIT_FOR_PLANNER_S)
            try:
                if not self._error:
                    job()
            except Exception as error:  # raised again on the control thread
                self._error = error
            self._jobs.task_done()
        if self._writer:
            with suppress(OSError), closing(self._writer):  # a full disk has been reported already
                self._writer.sync()

    def _begin(self, bag: Path, start: Start, time_ns: int) -> None:
        self._writer = BagWriter(bag / f"{start.id}_0.mcap", start, time_ns)
        self._counter = StintCounter(start.step_s, start.profile.wheelbase_m)

    def _add(self, step: Step, messages: Iterable[Message]) -> None:
        assert self._writer
        light = with_light_frames(messages, step.inputs.get("image"), self._writer.codec)
        self._writer.write([*light, step_message(light[-1].time_ns, step)])
        self._counter.add(step)
        if time.monotonic() - self._synced_s > _SYNC_EVERY_S:
            self._writer.sync()
            self._synced_s = time.monotonic()
            self._look_for_room()

    def _do(self, write: Callable[[], None]) -> None:
        write()
        self._look_for_room()

    def _look_for_room(self) -> None:
        self.lacks_room = lack_of_room(self._folder, self._min_free_mb)

    def _finish(self, summary: Summary) -> None:
        assert self._writer
        stints = self._counter.stints(summary.end, summary.reason)
        self._writer.finish(summary.model_copy(update={"stints": stints}))
        self._writer = None
