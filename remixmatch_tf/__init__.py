"""Semi-supervised image classification in TensorFlow and Keras 3.

The names in `__all__` are the public API, with the modules `algorithms` and `losses`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from remixmatch_tf.support import startup

startup.prepare_environment()

if TYPE_CHECKING:
    from remixmatch_tf.algorithms.base import Algorithm, Batch, Context, Loss, Network, Sizes, Views
    from remixmatch_tf.api import evaluate, export, load_data, load_model, predict, suggest, train
    from remixmatch_tf.cli.train import read_flags
    from remixmatch_tf.datasets.arrays import Data
    from remixmatch_tf.graph.estimator import GraphClassifier
    from remixmatch_tf.graph.guide import Guide
    from remixmatch_tf.judging.conclusion import Result
    from remixmatch_tf.reporting.table import summarize
    from remixmatch_tf.support.errors import UserError
    from remixmatch_tf.support.settings import setting
    from remixmatch_tf.support.signals import Stopped
    from remixmatch_tf.training.callbacks import Evaluation

__all__ = [
    "Algorithm",
    "Batch",
    "Context",
    "Data",
    "Evaluation",
    "GraphClassifier",
    "Guide",
    "Loss",
    "Network",
    "Result",
    "Sizes",
    "Stopped",
    "UserError",
    "Views",
    "evaluate",
    "export",
    "load_data",
    "load_model",
    "predict",
    "read_flags",
    "setting",
    "suggest",
    "summarize",
    "train",
]

_HOMES = {
    "Algorithm": "algorithms.base",
    "Batch": "algorithms.base",
    "Context": "algorithms.base",
    "Data": "datasets.arrays",
    "Evaluation": "training.callbacks",
    "GraphClassifier": "graph.estimator",
    "Guide": "graph.guide",
    "Loss": "algorithms.base",
    "Network": "algorithms.base",
    "Result": "judging.conclusion",
    "Sizes": "algorithms.base",
    "Stopped": "support.signals",
    "UserError": "support.errors",
    "Views": "algorithms.base",
    "evaluate": "api",
    "export": "api",
    "load_data": "api",
    "load_model": "api",
    "predict": "api",
    "read_flags": "cli.train",
    "setting": "support.settings",
    "suggest": "api",
    "summarize": "reporting.table",
    "train": "api",
}
"""The module that defines each public name."""

_WITHOUT_TENSORFLOW = ("GraphClassifier", "Guide", "Stopped", "UserError", "setting", "summarize")


def __getattr__(name: str) -> Any:
    # TensorFlow takes seconds to load, so that waits until a name needs it.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        if name not in _WITHOUT_TENSORFLOW:
            startup.load_tensorflow_quietly()
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    except (ImportError, ValueError):
        startup.check_keras_backend()  # Keras fails to load with a missing or unknown backend
        raise
