"""The `remixmatch` command."""

import atexit
import contextlib
import gc
import importlib
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence

from remixmatch_tf.cli.arguments import Argument, expand, wants_help
from remixmatch_tf.support.console import discard_output, warn
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.support.signals import ending_even_if_stuck
from remixmatch_tf.support.startup import load_tensorflow_quietly, loading_libraries
from remixmatch_tf.support.versions import versions

# Command: (its module in this package, whether that needs TensorFlow, what it does).
_COMMANDS = {
    "train": ("train", True, "train a classifier, or resume its run"),
    "preview": ("train", True, "draw what a run's augmentation does to its images"),
    "evaluate": ("models", True, "score a model on labelled images"),
    "predict": ("models", True, "label images and write a CSV file"),
    "export": ("models", True, "write a run's model as a SavedModel, ONNX or LiteRT"),
    "serve": ("models", True, "answer HTTP requests with a model"),
    "label": ("label", True, "label images in a browser, while a model learns from them"),
    "suggest": ("suggest", True, "pick which images to label"),
    "summarize": ("summarize", False, "turn a tree of runs into a table and curves"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for a user's mistake, 128 plus the signal when stopped."""
    name, *words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name in ("-h", "--help", "help"):
            print(_usage())
        elif "--version" in (name, *words):
            print(", ".join(f"{package} {number}" for package, number in versions().items()))
        elif name in _COMMANDS:
            with ending_even_if_stuck():
                _run(name, expand(words))
        else:
            raise UserError(
                f"There is no command {name}; the first word is one of {', '.join(_COMMANDS)}."
                + did_you_mean(name, _COMMANDS)
            )
        sys.stdout.flush()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        with contextlib.suppress(OSError):  # after a hang-up there is nobody to tell
            print(str(stop) or "Stopped.", file=sys.stderr)
        return 128 + getattr(stop, "signal_number", signal.SIGINT)
    except BrokenPipeError:  # a reader such as `head` has had enough
        discard_output(sys.stdout)
        return 1
    return 0


def _run(name: str, arguments: list[Argument]) -> None:
    module, needs_tensorflow, _ = _COMMANDS[name]
    clock = {"started": time.monotonic()} if name == "train" else {}  # a budget includes loading
    os.environ["KERAS_BACKEND"] = "tensorflow"  # any other value is meant for other programs
    atexit.register(gc.freeze)  # or Python spends seconds at the exit on TensorFlow's graphs
    wants_log = any(each.name == "log_device_placement" for each in arguments)
    with loading_libraries():
        if needs_tensorflow and not wants_log:
            load_tensorflow_quietly()
            if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0":
                for library in ("tensorflow", "absl"):
                    logging.getLogger(library).setLevel(logging.ERROR)
        command = getattr(importlib.import_module(f"remixmatch_tf.cli.{module}"), name)
    # A training, which may also be started from Python, watches its devices itself.
    uses_model = needs_tensorflow and module != "train" and not wants_help(arguments)
    with _watching_gpus() if uses_model else contextlib.nullcontext():
        command(arguments, **clock)


def _watching_gpus() -> contextlib.AbstractContextManager[None]:
    # These load TensorFlow.
    from remixmatch_tf.support.machine import gpu_cautions
    from remixmatch_tf.training.distributed.memory import explaining_memory

    for caution in gpu_cautions():
        warn(caution)
    return explaining_memory("Free some, or use the CPU with CUDA_VISIBLE_DEVICES=-1")


def _usage() -> str:
    commands = "\n".join(f"  {name:11}{about}" for name, (_, _, about) in _COMMANDS.items())
    return (
        f"Semi-supervised image classification.\n\nUsage: remixmatch COMMAND [FLAGS]\n\n{commands}"
        "\n\nStart with `remixmatch train --preset=quickstart`. Each command takes --help, and "
        "--version."
    )
