"""The page in which a person labels images. It needs no other file, no server and no network."""

import base64
import contextlib
import hashlib
import io
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from remixmatch_tf.images import image_files
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.labeling.sheet import Sheet
from remixmatch_tf.support import files, pages
from remixmatch_tf.support.console import Progress
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.paths import as_text
from remixmatch_tf.tables.label_table import SKIP, Row
from remixmatch_tf.tables.spelling import NO_LABEL, PLACEHOLDERS

_FORMAT = 2
_STAMP = f"{files.TAG} labelling page"
_HEAD_BYTES = 256  # the stamp lies within these

LONGEST_SIDE = 800
_MOST_LOSSLESS_SIDE = 100  # JPEG's blocks would show when so small an image is enlarged
_MOST_PICTURE_BYTES = 36 * 10**6  # for the whole page, in which they take a third more
_SMALLEST_SIDE = 64
_REVIEW_SIDE, _MOST_REVIEWED = 128, 1000
_THREADS = 4
_PLAIN = Preparation((0, 0, 0))


def path_beside(output: Path) -> Path:
    return output.with_suffix(".html")


def saved_name(output: Path) -> str:
    """What the page calls the table that it saves. The blank one can't be mistaken for it."""
    return f"{output.stem}-labelled.csv"


def check_target(output: Path) -> None:
    if output.suffix.lower() == ".html":
        raise UserError(f"--output={output} names the CSV file, not the page. End it in .csv.")
    page = path_beside(output)
    if os.path.lexists(page) and not _is_own(page):
        raise UserError(
            f"The labelling page would replace {page}, which is not one, so it was left alone. "
            "Give a new name as --output."
        )


def write(
    sheet: Sheet, output: Path, pictures: Sequence[str] = (), reading: Preparation = _PLAIN
) -> None:
    """`pictures` are the questions' `pictures_of`. By default the files are read plainly."""
    pictures = [
        *(pictures or pictures_of(sheet.questions)),
        *_small_pictures(sheet.settled, reading),
    ]
    others = sheet.other_columns
    rows = [
        {"path": path, "label": row.label, "role": row.role, "others": cells}
        | {"picture": picture, "guess": sheet.guesses.get(row.path, "")}
        for row, picture, path, *cells in zip(
            sheet.rows, pictures, sheet.short_paths(output), *others.values(), strict=True
        )
    ]
    content = {
        "questions": rows[: len(sheet.questions)],
        "settled": rows[len(sheet.questions) :],
        "otherTitles": list(others),
        "classes": sheet.class_names,
        "labelCells": list(sheet.label_cells.items()),
        "savedName": as_text(saved_name(output)),
    }
    # Browsers give all local files one store, so each page keeps its progress under its own name.
    identity = json.dumps([os.path.abspath(output), content]).encode()
    content["store"] = f"{_STAMP} {_FORMAT} {hashlib.sha256(identity).hexdigest()[:32]}"
    page = render(output, ["file.js"], content)
    check_target(output)
    files.write_text(path_beside(output), page)


def render(table: Path, scripts: Sequence[str], content: dict[str, Any] | None = None) -> str:
    """`scripts` say where the answers go. The page without `content` asks a server."""
    rules = {"placeholders": sorted(PLACEHOLDERS), "noLabel": NO_LABEL.pattern}
    return pages.render(
        f"{__package__}",
        "page",
        ["names.js", "page.js", "review.js", *scripts],
        stamp=f"{_STAMP} {_FORMAT}",
        table=as_text(table.name),
        is_live=content is None,
        content=rules | (content or {}),
    )


def _is_own(page: Path) -> bool:
    """A page holds none of a person's work, which the browser keeps, so it may be replaced."""
    if page.is_symlink() or not page.is_file() or not os.access(page, os.R_OK):
        return False
    with page.open("rb") as file:
        return f'<meta name="generator" content="{_STAMP} '.encode() in file.read(_HEAD_BYTES)


def pictures_of(rows: Sequence[Row], reading: Preparation = _PLAIN) -> list[str]:
    """Data URLs that any browser shows. `reading` gives the value range and the bands."""
    most_bytes, pictures = _MOST_PICTURE_BYTES // len(rows), []
    with ThreadPoolExecutor(_THREADS) as pool, Progress(0, len(rows), "image", "Page") as progress:
        for picture in pool.map(lambda row: _picture(row.path, reading, most_bytes), rows):
            pictures.append(picture)
            progress.advance()
    return pictures


def encoded(pixels: np.ndarray, most_bytes: int = _MOST_PICTURE_BYTES) -> tuple[bytes, str]:
    """A file that any browser shows, as large as `most_bytes` allows; and its media type."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    kind = "png" if max(image.size) <= _MOST_LOSSLESS_SIDE else "jpeg"
    while True:
        file = io.BytesIO()
        image.save(file, kind, quality=80)
        if file.tell() <= most_bytes or max(image.size) <= _SMALLEST_SIDE:
            return file.getvalue(), f"image/{kind}"
        if kind == "jpeg":
            side = int(0.85 * max(image.size))
            image.thumbnail((side, side))
        kind = "jpeg"


def _small_pictures(rows: Sequence[Row], reading: Preparation) -> list[str]:
    """For reviewing earlier answers. A row that has none, or whose file has gone, gets ""."""
    pictures = [""] * len(rows)
    answered = [n for n, row in enumerate(rows) if row.role != SKIP and (row.label or row.role)]
    for number in answered[:_MOST_REVIEWED]:
        with contextlib.suppress(UserError):
            pictures[number] = _picture(rows[number].path, reading, side=_REVIEW_SIDE)
    return pictures


def _picture(
    path: Path,
    reading: Preparation,
    most_bytes: int = _MOST_PICTURE_BYTES,
    side: int = LONGEST_SIDE,
) -> str:
    file, kind = encoded(image_files.thumbnail(path, reading, side), most_bytes)
    return f"data:{kind};base64,{base64.b64encode(file).decode()}"
