"""Settings for the tests and for the package's own doctests."""

import importlib.util
import os

# Rounding depends on BLAS's thread count, and some tests compare processes bit for bit.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

collect_ignore = [] if importlib.util.find_spec("torch") else ["tnlang/torch", "tests/torch_layers"]
