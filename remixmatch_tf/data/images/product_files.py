"""Recognises this product's output where it lies among the user's images."""

import os
import re
from pathlib import Path

from remixmatch_tf import files, pictures

# Names suffice, because they only decide whether a folder without any image is an empty class.
_TELLING_NAME = re.compile(
    "|".join(
        [
            r"run\.json|job\.json|\.lock",  # a run, however early it was stopped
            r"[0-9a-f]{16}-\d+x\d+x\d\.(pixels|lock)",  # cached images
            r"[0-9a-f]{32}\.npz",  # cached features
            r"remixmatch\.json|.+\.(onnx|tflite)\.json",  # exports
            rf"\..+\.{files.TAG}\.\w+",  # drafts, and the receipts of predictions
        ]
    )
)


def holds_output(folder: Path) -> bool:
    """Whether a run, a cache, an export, predictions or a plot lie at any depth in the folder."""
    return any(
        _TELLING_NAME.fullmatch(name) or pictures.is_stamped(os.path.join(parent, name))
        for parent, _, names in os.walk(folder)
        for name in names
    )
