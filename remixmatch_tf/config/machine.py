"""The defaults that depend on the machine."""

import os
from pathlib import Path

import tensorflow as tf

_PROCESSOR = Path("/proc/cpuinfo")
_BFLOAT16_UNITS = {"avx512_bf16", "amx_bf16"}
_AMPERE = (8, 0)


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def suited_precision() -> str:
    """What --precision=auto means. Emulating bfloat16 is far slower than using float32."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        is_native = details.get("compute_capability", (0, 0)) >= _AMPERE
    else:
        words = _PROCESSOR.read_text(encoding="utf-8").split() if _PROCESSOR.exists() else []
        uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        is_native = uses_onednn and not _BFLOAT16_UNITS.isdisjoint(words)
    return "bfloat16" if is_native else "float32"
