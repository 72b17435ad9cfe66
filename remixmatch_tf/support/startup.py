"""What must happen before TensorFlow loads, or while it does."""

import contextlib
import gc
import os
import platform
import sys
import threading
from collections.abc import Iterator

from remixmatch_tf.support.errors import UserError

_muting = threading.RLock()  # or a second thread would keep, and later restore, the muted stream


def prepare_environment() -> None:
    """Sets variables that TensorFlow reads as it loads, unless the user has set them."""
    # Without it, any cloud path probes Google's metadata address.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    # TensorFlow leaves oneDNN's kernels off on many processors where they are nearly twice as fast.
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # The usual allocator returns each large tensor to the system, and the next one faults its pages
    # in again. The limit, 64 GB by default, is left to the machine.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**24))
    # By default a process takes all of a GPU's memory, so nothing could evaluate beside a run.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # Otherwise Keras takes the backend that ~/.keras/keras.json names.
    os.environ["KERAS_BACKEND"] = os.environ.get("KERAS_BACKEND") or "tensorflow"


def check_keras_backend() -> None:
    """Refuses a program that has chosen another backend, which Keras can set only once."""
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras else os.environ.get("KERAS_BACKEND", "tensorflow")
    if backend != "tensorflow":
        raise UserError(
            f"Keras's backend is {backend}, and remixmatch-tf needs tensorflow. Set "
            "KERAS_BACKEND=tensorflow before anything imports Keras or TensorFlow."
        )


def load_tensorflow_quietly() -> None:
    """Loads TensorFlow without its start-up messages. TF_CPP_MIN_LOG_LEVEL=0 brings them back."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    with muted_stderr():  # some lines are printed before that variable is read
        import tensorflow as tf

        tf.config.list_physical_devices()


@contextlib.contextmanager
def loading_libraries() -> Iterator[None]:
    """Spares a new process the second that Python would spend searching modules for garbage."""
    if "tensorflow" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """Hides what a library writes there directly."""
    sys.stderr.flush()
    with _muting:
        kept = os.dup(2)
        try:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)
