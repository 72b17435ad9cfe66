"""What TensorFlow Serving needs beside a SavedModel: rising version numbers, and a warm-up.

The copy of a replaced export is named by the time in seconds. Any output whose name is a number no
higher than an existing version gets one, and versions that the user made are never deleted.
`assets.extra/tf_serving_warmup_requests` has a request for each signature. If the user puts another
file in its place, later exports keep that.
"""

import re
import shutil
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.support import files

_WARM_UP = Path("assets.extra", "tf_serving_warmup_requests")
_COPY_NOTE = Path("assets.extra", "copy.txt")


def version_of(folder: Path) -> int | None:
    """The number that is its name. A server ignores one that overflows 64 bits."""
    return int(folder.name) if re.fullmatch("[0-9]{1,18}", folder.name) else None


def versions_in(folder: Path) -> dict[int, Path]:
    found = {version_of(x): x for x in folder.iterdir() if (x / "saved_model.pb").exists()}
    return {number: path for number, path in found.items() if number is not None}


def publish_version(draft: Path, folder: Path) -> None:
    """If a server would not notice `draft` arriving as `folder`, gives it a higher-numbered copy.

    A server polls the names beside `folder`, and loads only a new highest number. The copy is named
    by the time, which no user's own next version will collide with. Unlike a link, it survives any
    way of moving a project, and does not change while a server loads it.
    """
    if (own := version_of(folder)) is None or max(versions_in(folder.parent), default=-1) < own:
        return
    versions = [path for path in folder.parent.iterdir() if version_of(path) is not None]
    number = max(int(time.time()), *(int(path.name) + 1 for path in versions))
    # One name for every attempt, so that the next export clears what a killed one left.
    with files.staged(folder.with_name(str(number)), files.hidden_beside(folder, "copy")) as copy:
        shutil.copytree(draft, copy, symlinks=True)
        files.write_text(copy / _COPY_NOTE, _note(copy_name=str(number), original=folder.name))
    for path in versions:
        note = path / _COPY_NOTE
        if note.is_file() and note.read_bytes() == _note(path.name, folder.name).encode():
            files.discard(path)


def write_warm_up(folder: Path, preparation: Preparation) -> None:
    """Writes a request for each signature, unless the user has put their own in the folder.

    A server refuses the whole model if one of them fails.
    """
    target = folder / _WARM_UP
    if target.exists() and files.TAG.encode() not in target.read_bytes():
        return
    records = [_logged_request("pixels", "pixels", np.zeros((1, 8, 8, 3), np.uint8))]
    if max(preparation.bands, default=1) <= 4:  # no file that the signature takes has more
        # A deep RGBA file that fills its range is the one kind that suits every preparation.
        values = np.linspace(0, 65535, 8 * 8 * 4).astype(np.uint16).reshape(8, 8, 4)
        png = tf.io.encode_png(values).numpy()
        records.append(_logged_request("serving_default", "image_bytes", [png]))
    with files.staged(target) as draft, tf.io.TFRecordWriter(str(draft)) as writer:
        for record in records:
            writer.write(record)


def _note(copy_name: str, original: str) -> str:
    return f"{copy_name} is a copy of {original}, and the next export to {original} deletes it.\n"


def _logged_request(signature: str, input_name: str, value: object) -> bytes:
    """A PredictionLog. It is encoded here, as its package would install a second TensorFlow."""
    model_spec = _field(1, files.TAG.encode()) + _field(3, signature.encode())
    tensor = tf.make_tensor_proto(value).SerializeToString()
    inputs = _field(1, input_name.encode()) + _field(2, tensor)
    request = _field(1, model_spec) + _field(2, inputs)
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    """A protocol buffer's field of text or of another message: its tag, its length, and itself."""
    head, length = [number << 3 | 2], len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content
