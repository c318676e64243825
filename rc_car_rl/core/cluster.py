"""Jobs on a Ray cluster that somebody else has started."""

import logging
import os
import pickle
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import cloudpickle

from rc_car_rl.core.errors import ConfigError, RcCarError

_JOB_RETRIES = 3
_CONNECT_TIMEOUT_S = 5.0

# A worker keeps what `start` returned here, under the id of the call of `on_ray`.
_job_functions: dict[str, Any] = {}


class Cluster(NamedTuple):
    submit: Callable[[Any], Any]
    result_of: Callable[[Any], Any]
    cores: int


@contextmanager
def on_ray(address: str, start: Callable[[], Any], shared: Path | None) -> Iterator[Cluster]:
    with _connected(address) as ray:
        paths = shared and (Path.cwd(), shared.absolute())
        call = uuid.uuid4().hex
        packed = ray.put(cloudpickle.dumps(start))
        pending = set()
        task = ray.remote(num_cpus=1, max_retries=_JOB_RETRIES)(_run_job)

        def submit(job: Any) -> Any:
            pending.add(reference := task.remote(call, packed, paths, job))
            return reference

        def result_of(reference: Any) -> Any:
            try:
                result = ray.get(reference)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, RcCarError | OSError):
                    raise error.cause from None
                if isinstance(error.cause, ImportError):
                    raise RcCarError(f"a Ray node lacks a package: {error.cause}") from None
                raise
            except ray.exceptions.RayError as error:
                raise RcCarError(f"the Ray cluster failed: {error}") from None
            pending.discard(reference)
            return pickle.loads(result)

        if not (cores := int(ray.cluster_resources().get("CPU", 0))):
            raise ConfigError(f"the Ray cluster at {address} has no node with a CPU")
        try:
            yield Cluster(submit, result_of, cores)
        finally:
            for reference in pending:
                ray.cancel(reference, force=True)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Join the cluster for the block. A program that had already joined one stays in it."""
    try:
        import ray
    except ImportError:
        raise ConfigError('Ray needs the ray extra: pip install ".[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    try:
        if address != "auto":
            _check_reachable(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"can't join the Ray cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Raise at once where nothing listens, since Ray would go on trying for many minutes."""
    parts = urlsplit(f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("give HOST:PORT, as `ray start --head` prints it, or auto")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()


def _run_job(call: str, start: bytes, paths: tuple[Path, Path] | None, job: Any) -> bytes:
    """Return the result as bytes, since Ray's own arrays last only as long as the connection."""
    if call not in _job_functions:
        if paths:
            with suppress(OSError):  # Then only relative paths fail, each with its name.
                os.chdir(paths[0])
            if not paths[1].exists():
                raise RcCarError(
                    f"the Ray node {socket.gethostname()} can't see {paths[1]}; the run must be on "
                    "a disk that every node has at the same path"
                )
        _job_functions.clear()
        _job_functions[call] = pickle.loads(start)()
    return pickle.dumps(_job_functions[call](job))
