"""Saves figures with a stamp in their metadata, by which they are recognised later.

The stamp names the picture's purpose and holds a hash of the whole file. Editors keep metadata,
and a document that includes a picture includes its stamp, so the name alone would prove nothing.
"""

import hashlib
import io
import os
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Purpose = Literal["preview", "plot"]

_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")
_STAMP = re.compile(rf"{files.TAG} (preview|plot) ([0-9a-f]{{32}})".encode())
_NO_HASH = "0" * 32
_HEAD_BYTES = 256  # PNG and JPEG files carry the stamp within these


def check_target(path: Path, purpose: Purpose, flag: str) -> None:
    """Refuses a name of an unknown format, and any file but an earlier picture of this purpose."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"{flag}={path}: end the name in one of {', '.join(_SUFFIXES)}.")
    files.check_replaceable(
        path, flag, lambda file: _purpose(file) == purpose, f"an unchanged {purpose} by remixmatch"
    )


def save(figure: "Figure", path: Path, purpose: Purpose, flag: str, **options: Any) -> None:
    """Writes the figure in the format that `path` ends in. `options` go to `savefig`."""
    file_type, blank = path.suffix[1:].lower(), _stamp(purpose, _NO_HASH)
    if file_type == "jpg":
        options["pil_kwargs"] = {"comment": blank}
    else:
        options["metadata"] = {"Software" if file_type == "png" else "Creator": blank}
    stream = io.BytesIO()
    figure.savefig(stream, format=file_type, **options)
    content = stream.getvalue()
    check_target(path, purpose, flag)
    with files.staged(path) as draft:
        draft.write_bytes(_restamped(content, blank, _stamp(purpose, _hash(content))))


def is_stamped(path: str) -> bool:
    """Whether this file is a PNG or JPEG that `save` wrote, even if it was edited since."""
    if not path.lower().endswith((".png", ".jpg")):
        return False
    try:
        # Without waiting, in case it is a named pipe.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return bool(_STAMP.search(file.read(_HEAD_BYTES) or b""))
    except OSError:
        return False


def _purpose(path: Path) -> str | None:
    """What the picture was drawn for, or None unless it is exactly as `save` wrote it."""
    content = path.read_bytes()
    if found := _STAMP.search(content):
        purpose, digest = found[1].decode(), found[2].decode()
        if _hash(_restamped(content, _stamp(purpose, digest), _stamp(purpose, _NO_HASH))) == digest:
            return purpose
    return None


def _stamp(purpose: str, digest: str) -> str:
    return f"{files.TAG} {purpose} {digest}"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[: len(_NO_HASH)]


def _restamped(content: bytes, old: str, new: str) -> bytes:
    """Swaps stamps of equal length, which leaves every offset in the file valid."""
    return content.replace(_png_chunk(old), _png_chunk(new)).replace(old.encode(), new.encode())


def _png_chunk(stamp: str) -> bytes:
    """A stamp as PNG stores it, followed by a checksum that must change along with it."""
    chunk = b"tEXtSoftware\0" + stamp.encode()
    return chunk + zlib.crc32(chunk).to_bytes(4)
