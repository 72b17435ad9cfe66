"""Opens a sitting of `label`, and serves its page until a signal comes."""

import contextlib
import os
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from remixmatch_tf.backbones.hub import check_faithful
from remixmatch_tf.images import file_reader
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.labeling.audit import in_random_order
from remixmatch_tf.labeling.live.app import LivePage
from remixmatch_tf.labeling.live.heap import Heap
from remixmatch_tf.labeling.live.session import Session
from remixmatch_tf.labeling.live.table import AnswerTable
from remixmatch_tf.labeling.suggest import at_training_size, choose_reading
from remixmatch_tf.labeling.wanted import listed_names
from remixmatch_tf.support import files, web
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.descriptions import read_descriptions
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import Row
from remixmatch_tf.tables.listing import blaming, distinct, list_labeled, pool_rows
from remixmatch_tf.tables.spelling import gist

_MOST_IMAGES = 50_000


@contextlib.contextmanager
def sitting(
    images: Path,
    output: Path,
    *,
    labeled: Path | None,
    classes: str,
    describe: Path | None,
    backbone: str,
    guide: str,
    cache_dir: Path,
    image_flags: ImageFlags,
) -> Iterator[Session]:
    """Within the block, the session reads images and fits models in the background."""
    hints = Hints(cache_dir=cache_dir, other_folders={"images": images})
    with blaming("images"):
        listed = {row.path: row for row in pool_rows(images, hints)}
    pool = in_random_order(list(distinct(list(listed)).values()), images)
    if len(pool) > _MOST_IMAGES:
        warn(f"The page shows a random {_MOST_IMAGES:,} of the {len(pool):,} images.")
    check_faithful(backbone)
    descriptions = read_descriptions(describe) if describe else {}
    with _claimed(output):
        table = AnswerTable(output)
        _begin_with(table, labeled, [*listed_names(classes), *descriptions], hints)
        known = [row for row in table.rows.values() if row.label or row.role]
        paths = list(distinct([*pool[:_MOST_IMAGES], *(row.path for row in known)]).values())
        reading = choose_reading(images, known, hints, None, image_flags)
        reading = at_training_size(reading, backbone, images, hints, image_flags.image_size)
        heap = Heap(paths, reading, backbone, guide, cache_dir)
        groups = {path: row.group for path, row in listed.items() if row.group}
        session = Session(heap, table, min(len(pool), _MOST_IMAGES), descriptions, groups)
        with file_reader.libraries_quiet(), session.working():
            yield session


def serve(page: LivePage, port: int, opens_browser: bool) -> None:
    with web.listen(web.LOOPBACK, port) as listener:
        address = web.address_of(listener)
        say(f"Label at {address}/{page.token}/\nPress Ctrl-C to stop. Your answers are saved.")
        if opens_browser:
            link = f"{address}/open/{page.ticket}"
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        try:
            web.run(page.app, listener)
        finally:
            if page.training:
                page.training.stop()


@contextlib.contextmanager
def _claimed(table: Path) -> Iterator[None]:
    if table.suffix.lower() != ".csv" or table.is_symlink():
        raise UserError(f"--output={table} must be a .csv file, and no link. Give another.")
    files.check_writable(table, "--output")
    try:
        with filelock.FileLock(files.hidden_beside(table, "lock"), blocking=False):
            yield
    except filelock.Timeout:
        raise UserError(
            f"Another `remixmatch label` is writing {table}. Use its page, or stop it."
        ) from None


def _begin_with(
    table: AnswerTable, labeled: Path | None, names: Sequence[str], hints: Hints
) -> None:
    """Adds the rows that the table lacks. Names only begin a table, as classes may be renamed."""
    rows: list[Row] = []
    if labeled:
        with blaming("labeled"):
            given = list_labeled(labeled, hints, roles_suffice=True).every_row
        rows = [row for row in given if os.path.realpath(row.path) not in table.rows]
    taken = {gist(row.label) for row in rows}
    names = [] if table.classes else names
    if (new := [name for name in names if gist(name) not in taken]) or rows:
        table.change(rows, [*table.classes, *new])
