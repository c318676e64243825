"""Keeping a driver to one core."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
from threadpoolctl import threadpool_limits


def plan_on_one_core() -> None:
    """Set this process up to drive a car in real time."""
    threadpool_limits(1, "blas")
    cv2.setNumThreads(1)
    # Once a block this large has been freed, glibc keeps smaller ones for the next step. Otherwise
    # each step takes its maps from the kernel anew, page by page.
    np.empty(2 << 20, np.uint8)
    # The recorder and the policy loader may hold up a control step for this long at a time.
    sys.setswitchinterval(0.0005)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold NumPy and torch to one thread, so that sums repeat and workers don't fight for cores."""
    with threadpool_limits(1, "blas"), ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
