"""Tells what a file is from its first bytes, which both readers go by instead of its name."""

import contextlib
import os
import stat
from pathlib import Path
from typing import BinaryIO

from PIL import Image

HEAD_BYTES = 512

_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

# Each kind's marks are pairs of a position and the bytes there. The first kind to match wins.
SIGNATURES: dict[str, list[tuple[int, bytes]]] = {
    "JPEG": [(0, b"\xff\xd8\xff")],
    "PNG": [(0, b"\x89PNG")],
    "WebP": [(8, b"WEBPVP8")],
    "GIF": [(0, b"GIF87a"), (0, b"GIF89a")],
    "DICOM": [(128, b"DICM")],  # it may begin as a TIFF does
    "TIFF": [(0, b"II*\0"), (0, b"MM\0*"), (0, b"II+\0"), (0, b"MM\0+")],
    "BMP": [(0, b"BM")],
    "AVIF": [(4, b"ftypavif"), (4, b"ftypavis"), (16, b"avif"), (20, b"avif")],
    "HEIC": [(4, b"ftyp" + brand) for brand in _HEIC_BRANDS],
    "PPM or PGM": [(0, b"P%d%c" % (n, space)) for n in range(1, 7) for space in b" \t\r\n"],
    "JPEG XL": [(0, b"\xff\x0a"), (4, b"JXL ")],
    "JPEG 2000": [(4, b"jP  "), (0, b"\xff\x4f\xff\x51")],
    "Photoshop": [(0, b"8BPS")],
    "OpenEXR": [(0, b"v/1\x01")],
    "FITS": [(0, b"SIMPLE  =")],
    "video": [(4, b"ftyp"), (8, b"AVI "), (0, b"\x1a\x45\xdf\xa3")],
    "Git LFS pointer": [(0, b"version https://git-lfs")],
    "HTML, XML or SVG": [
        (0, start) for start in (b"<!DOCTYPE", b"<!doctype", b"<html", b"<HTML", b"<?xml", b"<svg")
    ],
}
READABLE = ("JPEG", "PNG", "WebP", "GIF", "BMP", "TIFF", "AVIF", "HEIC", "PPM or PGM")
READABLE_NAMES = "JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF, HEIC, PPM or PGM"


def kind_of(head: bytes) -> str | None:
    """The key in SIGNATURES of a file that begins with these bytes."""
    for kind, marks in SIGNATURES.items():
        if any(head.startswith(mark, position) for position, mark in marks):
            return kind
    return None


def kind_at(path: str | Path) -> str | None:
    """The kind of the file at this path; None if it is unknown, or cannot be read."""
    with contextlib.suppress(Exception), open_regular(path) as file:
        kind = kind_of(file.read(HEAD_BYTES))
        if kind in ("BMP", "PPM or PGM"):  # text can begin with their marks, but then fails to open
            Image.open(file, formats=("BMP", "PPM"))
        return kind
    return None


def open_regular(path: str | Path) -> BinaryIO:
    """Opens an ordinary file. Reading a named pipe or a device might never end."""
    mode = os.stat(path).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        kind = "a named pipe" if stat.S_ISFIFO(mode) else "a device or a socket"
        raise OSError(f"it is {kind}, not a file")
    return open(path, "rb")
