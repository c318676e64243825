"""What the benchmarks share: the machine's description, and a gauge of how fast it is just now."""

import os
import platform
import re
import timeit
from pathlib import Path


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    loop_us = min(timeit.repeat("sum(i * i for i in range(100))", number=2000, repeat=5)) * 500
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}; a 100-term Python sum takes {loop_us:.1f} us"
    )


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
