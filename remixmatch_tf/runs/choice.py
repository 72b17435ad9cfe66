"""Finds the folder of a job's run, or picks a new one."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import filelock

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import LATEST
from remixmatch_tf.runs import naming, resume
from remixmatch_tf.runs.folder import Record, RunFolder, explaining_bad_folder
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError

Begun = TypeVar("Begun")


@contextlib.contextmanager
def claimed_run(
    config: Config, record: Record, label_count: int, begin: Callable[[RunFolder], Begun]
) -> Iterator[Begun]:
    """Claims --run_dir or the default folder, and yields what `begin` makes of it.

    `begin` must write the run's record, since a job that starts beside this one reads that.
    """
    family = None if config.run.run_dir else naming.family(config)
    with contextlib.ExitStack() as claim:
        with _choosing_alone(config) if family else contextlib.nullcontext():
            if config.run.run_dir:
                path = Path(config.run.run_dir).expanduser()
            elif family:
                path = _with_short_name(family, config, record, label_count)
            else:
                path = _with_original_name(config, record)
            claim.enter_context(RunFolder(path).claimed())
            begun = begin(RunFolder(path))
            if family:
                _point_latest_at(path, family.parent)
        yield begun


def _with_original_name(config: Config, record: Record) -> Path:
    original = naming.original_folder(config, record)
    if holder := _record_in(original):
        has_other_code = resume.has_other_code(holder, record)
        return naming.with_code(original, record) if has_other_code else original
    # The name has a hash of any paths, which a move of the project changes.
    for path in sorted(original.parent.glob("*/")) if naming.has_paths(record) else ():
        if (stored := _record_in(path)) and resume.is_same_experiment(stored, record, path):
            return path
    return original


def _with_short_name(family: Path, config: Config, record: Record, label_count: int) -> Path:
    siblings = {path: _record_in(path) for path in sorted(family.glob("*/"))}
    for path, stored in siblings.items():
        if not (stored and resume.is_same_experiment(stored, record, path)):
            continue
        if (config.run.extend and not config.fits_head) or not resume.reads_another_pool(
            stored, record
        ):
            return path
    taken = {path.name: stored for path, stored in siblings.items() if not _is_abandoned(path)}
    names = naming.short_names(config, record, label_count, taken)
    return next(family / name for name in names if not (family / name).is_file())


def _record_in(path: Path) -> Record | None:
    try:
        return RunFolder(path).record()
    except UserError:
        return None


def _is_abandoned(path: Path) -> bool:
    """A start that failed before it saved anything doesn't keep the best name for ever."""
    folder = RunFolder(path)
    if _record_in(path) is None or folder.has_work:
        return False
    with contextlib.suppress(UserError), folder.claimed():
        return True
    return False


@contextlib.contextmanager
def _choosing_alone(config: Config) -> Iterator[None]:
    """The jobs of a sweep start together, and would otherwise all pick the same free name."""
    root = Path(config.run.train_dir).expanduser()
    lock = filelock.FileLock(root / ".naming.lock")
    with explaining_bad_folder(root):
        root.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _point_latest_at(folder: Path, root: Path) -> None:
    link = root / LATEST
    # This product's link is GROUP/NAME, and leads to a run unless that has been deleted.
    parts = Path(os.readlink(link)).parts if link.is_symlink() else ()
    is_ours = len(parts) > 1 and parts[0] not in ("/", "..")
    is_ours = is_ours and (RunFolder(link).is_run or not link.exists())
    try:
        if is_ours:
            link.unlink()
        link.symlink_to(folder.relative_to(root), target_is_directory=True)
    except OSError as error:
        warn(f"{link} was not made a link to this run: {error.strerror}.")
