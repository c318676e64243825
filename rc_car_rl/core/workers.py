"""Worker processes that end with their parent, and leave Ctrl-C to it."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from rc_car_rl.core.errors import RcCarError

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Callable[[Any], Any]


def in_workers(
    start: Callable[[], Callable[[Job], Result]], jobs: Iterable[Job], count: int
) -> Generator[Result, None, None]:
    """Each worker calls ``start`` once, and what that returns on its jobs. Results keep order."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, (start,))
    try:
        # Workers inherit the mask, so Ctrl-C reaches this process alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            # pool.map would cancel jobs, and before Python 3.12 a kill then prints a traceback.
            pending = deque(pool.submit(_do, job) for job in jobs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise RcCarError("a worker died; try fewer --workers") from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()  # its job may take minutes more
        pool.shutdown()


def _start(start: Callable[[], Callable[[Any], Any]]) -> None:
    global _work
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _work = start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _do(job: Any) -> Any:
    return _work(job)
