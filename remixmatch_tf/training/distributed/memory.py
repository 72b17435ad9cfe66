"""What to say when an update needs more memory than there is."""

import contextlib
from collections.abc import Iterator

import psutil
import tensorflow as tf

from remixmatch_tf.errors import UserError

_ADVICE = "Lower --batch, --uratio, --K, --filters or --image_size, or give --precision=bfloat16"

# Which input of each gradient op is a feature map from the forward pass.
_KEPT_INPUT = {"Conv2DBackpropFilter": 0, "FusedBatchNormGradV3": 1}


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
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise UserError(
            f"The device ran out of memory. {_ADVICE} or --augment_in=pipeline."
        ) from error
