"""Jobs spread over this process, worker processes or a Ray cluster. Results keep their order."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sized
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from rc_car_rl.core.errors import ConfigError, RcCarError

Job = TypeVar("Job")
Result = TypeVar("Result")

# Where jobs are endless, this many are queued for each worker, so that a long one blocks no other.
_JOBS_AHEAD = 8

_pickled_start: bytes


def spread(
    start: Callable[[], Callable[[Job], Result]],
    jobs: Iterable[Job],
    workers: int = 1,
    ray: str | None = None,
    shared: Path | None = None,
) -> Generator[Result, None, None]:
    """Yield each job's result. A worker calls ``start`` once, for the function that does jobs.

    Closing the generator ends all workers. On Ray a job whose worker dies is done again, and each
    machine must see the path ``shared``.
    """
    check_workers(workers, ray)
    count = len(jobs) if isinstance(jobs, Sized) else None
    if ray:
        from rc_car_rl.core.cluster import on_ray

        with on_ray(ray, start, shared) as (submit, result_of, cores):
            yield from _in_order(submit, result_of, jobs, count or _JOBS_AHEAD * cores)
    elif (workers := workers if count is None else min(workers, count)) <= 1:
        yield from map(start(), jobs)
    else:
        yield from _in_processes(start, jobs, workers, count or _JOBS_AHEAD * workers)


def check_workers(workers: int, ray: str | None) -> None:
    if workers < 1:
        raise ConfigError(f"there must be 1 worker or more, not {workers}")
    if ray and workers > 1:
        raise ConfigError("give workers or a Ray cluster, not both: Ray uses all of its cores")


def _in_order(
    submit: Callable[[Any], Any], result_of: Callable[[Any], Any], jobs: Iterable[Any], ahead: int
) -> Generator[Any, None, None]:
    submitted = map(submit, jobs)
    pending = deque(islice(submitted, ahead))
    while pending:
        yield result_of(pending.popleft())
        pending.extend(islice(submitted, 1))


def _in_processes(
    start: Callable[[], Any], jobs: Iterable[Any], count: int, ahead: int
) -> Generator[Any, None, None]:
    """Run the jobs in ``count`` processes, which end with their parent and leave Ctrl-C to it."""
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, _init_worker, (cloudpickle.dumps(start),))

    # pool.map would cancel jobs, and before Python 3.12 a kill then prints a traceback.
    def submit(job: Any) -> Future[Any]:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # Workers inherit this.
        try:
            return pool.submit(_run_job, job)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        yield from _in_order(submit, Future.result, jobs, ahead)
    except BrokenProcessPool:
        raise RcCarError("a worker died; try fewer --workers") from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()  # Its job may take minutes more.
        pool.shutdown()


def _init_worker(start: bytes) -> None:
    global _pickled_start
    _pickled_start = start
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


@cache
def _job_function() -> Any:
    """Call ``start`` within the first job, so that any error in it reaches the parent."""
    return pickle.loads(_pickled_start)()


def _run_job(job: Any) -> Any:
    return _job_function()(job)
