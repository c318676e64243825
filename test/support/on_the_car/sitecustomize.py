"""With this folder on its path, Python lacks what requirements-car.txt leaves out."""

import sys

LEFT_OUT = "jinja2", "matplotlib", "numba", "onnx", "onnxscript", "tensorboard", "torch"
sys.modules.update(dict.fromkeys((*LEFT_OUT, "scipy")))
