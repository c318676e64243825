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

_RETRIES, _CONNECT_S = 3, 5.0

_started: dict[str, Any] = {}  # in a worker, by the call that it was started for


class Cluster(NamedTuple):
    submit: Callable[[Any], Any]
    result_of: Callable[[Any], Any]
    cores: int


@contextmanager
def on_ray(address: str, start: Callable[[], Any], shared: Path | None) -> Iterator[Cluster]:
    with _joined(address) as ray:
        place = shared and (Path.cwd(), shared.absolute())
        call, packed, pending = uuid.uuid4().hex, ray.put(cloudpickle.dumps(start)), set()
        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_do)

        def submit(job: Any) -> Any:
            pending.add(reference := task.remote(call, packed, place, job))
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
def _joined(address: str) -> Iterator[Any]:
    """A program that has joined a cluster itself stays in it."""
    try:
        import ray
    except ImportError:
        raise ConfigError('Ray needs the ray extra: pip install ".[ray]"') from None
    if ray.is_initialized():
        yield ray
        return
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigError(f"can't join the Ray cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    parts = urlsplit(f"//{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("give HOST:PORT, as `ray start --head` prints it, or auto")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_S).close()


def _do(call: str, start: bytes, place: tuple[Path, Path] | None, job: Any) -> bytes:
    """As bytes, since Ray would hand out arrays that last only as long as the connection."""
    if call not in _started:
        if place:
            with suppress(OSError):  # then only relative paths fail, each by its name
                os.chdir(place[0])
            if not place[1].exists():
                raise RcCarError(
                    f"the Ray node {socket.gethostname()} can't see {place[1]}; the run must be on "
                    "a disk that every node has at the same path"
                )
        _started.clear()
        _started[call] = pickle.loads(start)()
    return pickle.dumps(_started[call](job))
