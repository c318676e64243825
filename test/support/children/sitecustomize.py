"""Every Python that the tests start runs this first, and there are hundreds.

Imports make a great many objects that last. Searching those for garbage, again and again and
then at the exit, is a fifth to a third of a short process's work.
"""

import atexit
import gc

gc.set_threshold(20_000, 10, 100)
atexit.register(gc.freeze)
