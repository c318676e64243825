"""Every Python that the tests start runs this first, and there are hundreds.

Imports make a great many objects that last. Searching those for garbage, again and again and
then at the exit, is a fifth to a third of a short process's work.
"""

import atexit
import gc
import os
import sys

gc.set_threshold(20_000, 10, 100)
atexit.register(gc.freeze)

if os.environ.get("TESTED_ON_THE_CAR"):  # It then lacks what requirements-car.txt leaves out.
    _LEFT_OUT = "jinja2", "matplotlib", "numba", "onnx", "onnxscript", "tensorboard", "torch"
    sys.modules.update(dict.fromkeys((*_LEFT_OUT, "scipy")))
