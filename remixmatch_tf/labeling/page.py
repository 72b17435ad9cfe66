"""The page in which a person labels images. It needs no other file, no server and no network."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import jinja2
from PIL import Image

from remixmatch_tf.images import image_files, pixel_budget
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.labeling.sheet import Sheet
from remixmatch_tf.support import files
from remixmatch_tf.support.console import Progress
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.label_table import Row
from remixmatch_tf.tables.spelling import NO_LABEL, PLACEHOLDERS

_FORMAT = 1
_STAMP = f"{files.TAG} labelling page"
_HEAD_BYTES = 256  # the stamp lies within these

_LONGEST_SIDE = 800
_MOST_LOSSLESS_PIXELS = 128 * 128  # JPEG's blocks would show when so small an image is enlarged
_MOST_PICTURE_BYTES = 36 * 10**6  # for the whole page, in which they take a third more
_SMALLEST_SIDE = 64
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


def write(sheet: Sheet, output: Path, pictures: Sequence[str] = ()) -> None:
    """`pictures` are the questions' `pictures_of`. By default the files are read plainly."""
    pictures = pictures or pictures_of(sheet.questions)
    others = sheet.other_columns
    rows = [
        {"path": path, "label": row.label, "role": row.role, "others": cells}
        for row, path, *cells in zip(
            sheet.rows, sheet.short_paths(output), *others.values(), strict=True
        )
    ]
    questions = [
        cells | {"picture": picture, "guess": sheet.guesses.get(row.path, "")}
        for cells, row, picture in zip(rows, sheet.questions, pictures, strict=False)
    ]
    content = {
        "questions": questions,
        "settled": rows[len(questions) :],
        "otherTitles": list(others),
        "classes": sheet.class_names,
        "labelCells": list(sheet.label_cells.items()),
        "placeholders": sorted(PLACEHOLDERS),
        "noLabel": NO_LABEL.pattern,
        "savedName": _shown(saved_name(output)),
    }
    # Browsers give all local files one store, so each page keeps its progress under its own name.
    identity = json.dumps([os.path.abspath(output), content]).encode()
    content["store"] = f"{_STAMP} {_FORMAT} {hashlib.sha256(identity).hexdigest()[:32]}"

    folder = resources.files(__package__)
    template, script, style = (
        folder.joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "js", "css")
    )
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        stamp=f"{_STAMP} {_FORMAT}",
        table=_shown(output.name),
        content=content,
        script=script,
        style=style,
        hashed=lambda text: f"sha256-{_base64(hashlib.sha256(text.encode()).digest())}",
    )
    check_target(output)
    files.write_text(path_beside(output), page)


def _is_own(page: Path) -> bool:
    """A page holds none of a person's work, which the browser keeps, so it may be replaced."""
    if page.is_symlink() or not page.is_file() or not os.access(page, os.R_OK):
        return False
    with page.open("rb") as file:
        return f'<meta name="generator" content="{_STAMP} '.encode() in file.read(_HEAD_BYTES)


def _shown(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def pictures_of(rows: Sequence[Row], reading: Preparation = _PLAIN) -> list[str]:
    """Data URLs that any browser shows. `reading` gives the value range and the bands."""
    most_bytes, pictures = _MOST_PICTURE_BYTES // len(rows), []
    with ThreadPoolExecutor(_THREADS) as pool, Progress(0, len(rows), "image", "Page") as progress:
        for picture in pool.map(lambda row: _picture(row.path, reading, most_bytes), rows):
            pictures.append(picture)
            progress.advance()
    return pictures


@pixel_budget.sharing()
def _picture(path: Path, reading: Preparation, most_bytes: int) -> str:
    """The whole image as a data URL: upright, opaque, and as large as `most_bytes` allows."""
    pixels = image_files.read_whole(path, reading)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    kind = "png" if image.width * image.height <= _MOST_LOSSLESS_PIXELS else "jpeg"
    while True:
        encoded = io.BytesIO()
        image.save(encoded, kind, quality=80)
        if encoded.tell() <= most_bytes or max(image.size) <= _SMALLEST_SIDE:
            return f"data:image/{kind};base64,{_base64(encoded.getvalue())}"
        if kind == "jpeg":
            side = int(0.85 * max(image.size))
            image.thumbnail((side, side))
        kind = "jpeg"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
