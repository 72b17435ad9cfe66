"""Semi-supervised image classification in TensorFlow and Keras 3.

The names in `__all__` are the public API, with `remixmatch_tf.losses` for new algorithms.
"""

import importlib
import os
import platform
from typing import TYPE_CHECKING, Any

# Read when TensorFlow loads. Without it, any cloud path probes Google's metadata address.
os.environ.setdefault("NO_GCE_CHECK", "true")
# TensorFlow leaves oneDNN's kernels off on many processors where they are nearly twice as fast.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# The usual allocator returns each large tensor to the system, and the next one faults its pages in
# again. The limit, 64 GB by default, is left to the machine.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**24))

if TYPE_CHECKING:
    from remixmatch_tf.algorithms.base import Algorithm, Batch, Context, Loss, Network, Views
    from remixmatch_tf.api import evaluate, export, load_data, load_model, predict, suggest, train
    from remixmatch_tf.cli.train import read_flags
    from remixmatch_tf.data.arrays import Data
    from remixmatch_tf.errors import UserError
    from remixmatch_tf.job.job import Result
    from remixmatch_tf.reporting.table import summarize

__all__ = [
    "Algorithm",
    "Batch",
    "Context",
    "Data",
    "Loss",
    "Network",
    "Result",
    "UserError",
    "Views",
    "evaluate",
    "export",
    "load_data",
    "load_model",
    "predict",
    "read_flags",
    "suggest",
    "summarize",
    "train",
]

_HOMES = ("reporting.table", "api", "algorithms.base", "cli.train")


def __getattr__(name: str) -> Any:
    # Loading TensorFlow takes seconds and prints; the command line decides when that happens.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = (importlib.import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(home, name) for home in homes if hasattr(home, name))
