"""The defaults that depend on the machine, and what may be wrong with its GPUs."""

import importlib.metadata
import itertools
import os
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import tensorflow as tf

from remixmatch_tf.support.errors import UserError

Result = TypeVar("Result")

_PROCESSOR = Path("/proc/cpuinfo")
_BFLOAT16_UNITS = {"avx512_bf16", "amx_bf16"}
_TURING, _AMPERE = (7, 5), (8, 0)
_FIRST_CUDNN_TO_NEED_TURING = (9, 11)
_CUDA_CONFIG = Path(tf.sysconfig.get_include(), "third_party/gpus/cuda/cuda_config.h")


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def inference_devices() -> list[str]:
    """The devices among which this process divides images that it only looks at."""
    return [f"GPU:{n}" for n, _ in enumerate(tf.config.get_visible_devices("GPU"))] or ["CPU:0"]


def divided(
    run: Callable[[str, np.ndarray], Result], images: np.ndarray, share: int, devices: Sequence[str]
) -> list[Result]:
    """Deals the images out to the devices in shares, and calls `run` on each one's device."""

    def on(device: str, own: np.ndarray) -> Result:
        with tf.device(device):
            return run(device, own)

    shares = np.split(images, range(share, len(images), share))
    if len(devices) == 1:
        return [on(devices[0], each) for each in shares]
    with ThreadPoolExecutor(len(devices)) as threads:
        return list(threads.map(on, itertools.cycle(devices), shares))


def eval_batch(image_shape: tuple[int, ...]) -> int:
    """How many images go through a network at once.

    Rounding can depend on this number, so training's evaluations and the export use the same one.
    """
    height, width, _ = image_shape
    pixels = 2**22 if has_gpu() else 2**19  # a GPU idles on the ten photos that suit a CPU
    return max(1, min(256, pixels // (height * width)))


def suited_precision() -> str:
    """What --precision=auto means. Emulating bfloat16 is far slower than using float32."""
    if has_gpu():
        is_native = min(_capabilities(), default=(0, 0)) >= _AMPERE
    else:
        words = _PROCESSOR.read_text(encoding="utf-8").split() if _PROCESSOR.exists() else []
        uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        is_native = uses_onednn and not _BFLOAT16_UNITS.isdisjoint(words)
    return "bfloat16" if is_native else "float32"


def gpu_cautions(precision: str = "float32") -> list[str]:
    """What keeps this machine's GPUs from working well. TensorFlow's own warnings are muted.

    A GPU that cannot work at all is refused.
    """
    if _has_unseen_gpu():
        return [
            "This machine has NVIDIA's driver, but TensorFlow sees no GPU, so the CPU does the "
            'work. Install CUDA\'s libraries: in a checkout, pip install ".[cuda]". If you have, '
            "TF_CPP_MIN_LOG_LEVEL=0 shows the cause. CUDA_VISIBLE_DEVICES=-1 chooses the CPU."
        ]
    cautions, capabilities = [], _capabilities()
    if min(capabilities, default=_TURING) < _TURING and _cudnn() >= _FIRST_CUDNN_TO_NEED_TURING:
        raise UserError(
            "A GPU is older than Turing, and the installed cuDNN has no kernels for it. Run pip "
            'install "nvidia-cudnn-cu12<9.11", or leave that GPU out of CUDA_VISIBLE_DEVICES.'
        )
    if capabilities and max(capabilities)[0] > (newest := _newest_kernels()) > 0:
        major, minor = max(capabilities)
        cautions.append(
            f"A GPU has compute capability {major}.{minor}, and this TensorFlow has kernels for "
            f"up to {newest}.x. The driver must compile them first, which can take half an hour, "
            "and may fail with CUDA_ERROR_INVALID_PTX. If it does, use a TensorFlow that was built "
            "for this GPU."
        )
    if capabilities and precision == "bfloat16" and min(capabilities) < _AMPERE:
        cautions.append(
            "A GPU older than Ampere has no bfloat16, and emulates it slowly. For a new run, give "
            "--precision=float16 or float32."
        )
    return cautions


def _has_unseen_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_driver = bool(shutil.which("nvidia-smi"))  # the Makefile has the same test
    return has_driver and not is_hidden and not tf.config.list_physical_devices("GPU")


def _capabilities() -> list[tuple[int, int]]:
    """The compute capability of each visible GPU that is NVIDIA's."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [each["compute_capability"] for each in details if "compute_capability" in each]


def _cudnn() -> tuple[int, ...]:
    """The version of the cuDNN that pip has installed; empty if there is none."""
    try:
        return tuple(map(int, importlib.metadata.version("nvidia-cudnn-cu12").split(".")[:2]))
    except importlib.metadata.PackageNotFoundError:
        return ()


def _newest_kernels() -> int:
    """The last major compute capability that TensorFlow was compiled for, or 0 if it doesn't say.

    The wheel's `get_build_info` leaves that out, but its headers have it.
    """
    header = _CUDA_CONFIG.read_text(encoding="utf-8") if _CUDA_CONFIG.exists() else ""
    listed = "".join(re.findall(r"#define TF_CUDA_COMPUTE_CAPABILITIES(.*)", header))
    return max(map(int, re.findall(r"\d+", listed)), default=0) // 10
