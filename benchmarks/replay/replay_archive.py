"""Packs bundles into one file that is small enough to send to the replay's host.

Two things shrink them. Images that came from JPEG files travel as those files. And the bundles
repeat the same initial weights, which a compressor with a long memory stores once.
"""

import hashlib
import io
import json
import lzma
import sys
import tarfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

FORMAT = 1

_CONTENTS = "contents.json"
_JPEGS = "jpegs.npz"
_ROWS = "jpeg_rows/"
# Its window must span all the bundles, since those with the same weights need not be neighbours.
_COMPRESSOR = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 2**28}]


def pack(folder: Path, settings: dict, jpeg_paths: Iterable[Path], archive: Path) -> None:
    """Packs the bundles in `folder`. Images that are in none of the JPEG files stay as pixels."""
    jpegs = {_digest(_decode(content)): content for content in map(Path.read_bytes, jpeg_paths)}
    numbers: dict[bytes, int] = {}

    def shrunk(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
        digests = list(map(_digest, array)) if array.dtype == np.uint8 and array.ndim == 4 else []
        if not digests or not all(digest in jpegs for digest in digests):
            return name, array
        return _ROWS + name, np.array([numbers.setdefault(each, len(numbers)) for each in digests])

    with (
        lzma.open(archive, "wb", filters=_COMPRESSOR) as file,
        tarfile.open(fileobj=file, mode="w|") as tar,
    ):
        for path in sorted(folder.glob("*/*")):
            content = path.read_bytes()
            if path.name == "arrays.npz":
                content = _npz(dict(shrunk(*each) for each in _load(path).items()))
            _add(tar, path.relative_to(folder).as_posix(), content)
        used = [jpegs[digest] for digest in numbers]
        joined = np.frombuffer(b"".join(used), np.uint8)
        _add(tar, _JPEGS, _npz({"bytes": joined, "ends": np.cumsum([0, *map(len, used)])}))
        contents = {"format": FORMAT, "settings": settings, "pixels": _digest_of_all(numbers)}
        _add(tar, _CONTENTS, json.dumps(contents).encode())


def unpack(archive: Path, folder: Path) -> dict:
    """Restores the bundles in `folder`, and returns the settings that were packed with them."""
    # As a stream, "r|xz", a repeat would take a time that grows with the square of its length.
    with tarfile.open(archive, "r:xz") as tar:
        tar.extractall(folder, filter="data")
    contents = json.loads((folder / _CONTENTS).read_text(encoding="utf-8"))
    if contents["format"] != FORMAT:
        sys.exit(f"{archive} is of another version. Prepare it again.")
    stored = _load(folder / _JPEGS)
    spans = zip(stored["ends"], stored["ends"][1:], strict=False)
    images = [_decode(stored["bytes"][start:end].tobytes()) for start, end in spans]
    if _digest_of_all(map(_digest, images)) != contents["pixels"]:
        sys.exit(
            "This machine's Pillow decodes the JPEG files to other pixels. Install the version "
            f"that prepared {archive}."
        )
    for path in folder.glob("*/arrays.npz"):
        arrays = _load(path)
        for name in [name for name in arrays if name.startswith(_ROWS)]:
            arrays[name.removeprefix(_ROWS)] = np.stack([images[row] for row in arrays.pop(name)])
        np.savez(path, **arrays)
    return contents["settings"]


def _decode(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content), formats=["JPEG"]).convert("RGB"))


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()


def _digest_of_all(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _load(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _npz(arrays: dict[str, np.ndarray]) -> bytes:
    """Uncompressed, so that the archive's compressor can see what repeats."""
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    tar.addfile(entry, io.BytesIO(content))
