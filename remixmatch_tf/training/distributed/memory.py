"""How much memory a device has, and what to say when an update needs more."""

import contextlib
import re
from collections.abc import Iterator, Sequence

import psutil
import tensorflow as tf

from remixmatch_tf.support.errors import UserError

_ADVICE = "Lower --batch, --uratio, --K, --filters or --image_size, or give --precision=bfloat16"

# A failed copy to a GPU, and a failure inside CUDA's libraries, are no ResourceExhaustedError.
_OUT_OF_MEMORY = re.compile(
    "Dst tensor is not initialized|out.of.memory|STATUS_ALLOC_FAILED", re.IGNORECASE
)

# Which input of each gradient op is a feature map from the forward pass.
_KEPT_INPUT = {"Conv2DBackpropFilter": 0, "FusedBatchNormGradV3": 1}


def device_memory(names: Sequence[str]) -> int:
    """The bytes that TensorFlow may use on the smallest of these devices of this process."""
    # Only a session tells a device's limit.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        limits = {_short(each.name): each.memory_limit_bytes for each in session.list_devices()}
    return min(limits[_short(name)] for name in names)


def _short(device: str) -> str:
    return device.rpartition("device:")[2]


def kept_bytes(step: tf.Graph) -> int:
    """The feature maps that wait for the gradient: most of a convolutional network's memory."""
    kept = (op.inputs[_KEPT_INPUT[op.type]] for op in step.operations if op.type in _KEPT_INPUT)
    return sum({x.name: (x.shape.num_elements() or 0) * x.dtype.size for x in kept}.values())


def check_fits_host(needed: int) -> None:
    """Afterwards is too late: Linux kills the process, or oneDNN's kernels crash it."""
    room = psutil.virtual_memory().total + psutil.swap_memory().total
    if needed > room:
        raise UserError(
            f"An update needs over {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{room / 1e9:,.0f} GB. {_ADVICE}."
        )


@contextlib.contextmanager
def explaining_memory(advice: str = f"{_ADVICE} or --augment_in=pipeline") -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, RuntimeError, MemoryError) as error:
        is_exhausted = isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)
        if not (is_exhausted or _OUT_OF_MEMORY.search(str(error))):
            raise
        raise UserError(
            f"The device ran out of memory. {advice}. On a GPU, nvidia-smi shows whether other "
            "programs hold some of it."
        ) from error
