"""Which device to train on, and copying arrays to it without waiting for it."""

import logging
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from rc_car_rl.core.errors import ConfigError

log = logging.getLogger(__name__)

CPU, _GPU = torch.device("cpu"), torch.device("cuda")
# The first updates load kernels and take memory, so they are not timed.
_WARMING_UPDATES, _TIMED_UPDATES = 2, 7
_ENOUGH_S = 1.0  # of timed updates, for a model that is slow on this device

# This makes a throwaway trainer on a device, and returns a function that updates it.
Rehearsal = Callable[[torch.device], Callable[[], object]]


def on_device(values: Any, device: torch.device | None) -> torch.Tensor:
    """Return the values as a tensor there. A GPU copies them when it gets to them."""
    tensor = torch.as_tensor(values)
    if device is None:
        return tensor
    if device.type == "cuda":  # A copy from memory that may be swapped out waits for the GPU.
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=True)


def halved(device: torch.device) -> torch.autocast:
    """Return a context in which a CPU that has bfloat16 uses it. On others it is far slower."""
    has_it = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=has_it)


def first_device(name: str) -> torch.device:
    """Return the device that ``trainer.device`` names. ``auto`` begins on the CPU."""
    device = CPU if name == "auto" else torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ConfigError(f"trainer.device is {name}, but torch finds no such device")
    return device


def faster_device(
    rehearse: Rehearsal, timer: Callable[[], float] = time.perf_counter
) -> torch.device:
    """Return the choice of ``auto``: the GPU, if there is one that works and updates faster."""
    if not torch.cuda.is_available():
        return CPU
    on_cpu_s = _update_s(rehearse, CPU, timer)
    try:
        on_gpu_s = _update_s(rehearse, _GPU, timer)
    except Exception as error:  # Memory, drivers and missing kernels each raise their own kind.
        reason = str(error).partition("\n")[0] or type(error).__name__
        log.warning("training on the CPU, since the GPU failed: %s", reason)
        device = CPU
    else:
        device = _GPU if on_gpu_s < on_cpu_s else CPU
        log.info(
            "training on the %s: an update takes %.1f ms on the CPU, and %.1f ms on the GPU",
            "CPU" if device == CPU else "GPU",
            1e3 * on_cpu_s,
            1e3 * on_gpu_s,
        )
    with suppress(RuntimeError):
        torch.cuda.empty_cache()
    return device


def _update_s(rehearse: Rehearsal, device: torch.device, timer: Callable[[], float]) -> float:
    update = rehearse(device)

    def timed() -> float:
        start_s = timer()
        update()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return timer() - start_s

    for _ in range(_WARMING_UPDATES):
        timed()
    times_s = [timed()]
    while len(times_s) < _TIMED_UPDATES and sum(times_s) < _ENOUGH_S:
        times_s.append(timed())
    return statistics.median(times_s)
