"""Finds the folder of a job's run, or picks a new one."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import LATEST
from remixmatch_tf.job import folder_names, resume
from remixmatch_tf.job.records import record_of
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs.folder import Record, RunFolder, explaining_bad_folder
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError


@contextlib.contextmanager
def opened_run(config: Config, task: Task) -> Iterator[Run]:
    """The run in --run_dir or in its default folder, which no other process may use meanwhile."""
    record = record_of(config, task)
    has_short_name = not config.run.run_dir and folder_names.family(config) is not None
    with contextlib.ExitStack() as claim:
        with _choosing_alone(config) if has_short_name else contextlib.nullcontext():
            config, record = _with_earlier_sampling(config, record, len(task.data.labeled))
            folder = RunFolder(_choose(config, record, len(task.data.labeled)))
            claim.enter_context(folder.claimed())
            run = Run.open(config, task, folder, record)
            if has_short_name:
                _point_latest_at(folder.path, Path(config.run.train_dir).expanduser())
        yield run


def _with_earlier_sampling(
    config: Config, record: Record, label_count: int
) -> tuple[Config, Record]:
    """The papers' presets have gained --shuffle_buffer. They still resume their older runs."""
    if not config.data.shuffle_buffer:
        return config, record
    plain = dataclasses.replace(config, data=dataclasses.replace(config.data, shuffle_buffer=0))
    wanted = dataclasses.replace(
        record,
        settings=record.settings | {"shuffle_buffer": 0},
        changed=[name for name in record.changed if name != "shuffle_buffer"],
    )
    path = _choose(plain, wanted, label_count)
    stored = _record_in(path) if RunFolder(path).has_work else None
    if (
        not stored
        or "shuffle_buffer" in stored.settings
        or resume.differences(stored, wanted, path)
    ):
        return config, record
    warn(
        f"The run in {path} is older than --shuffle_buffer, and keeps its own sampling. To start "
        "a run with the buffer, add --rerun=NAME or choose another --run_dir."
    )
    # Left unrecorded, so that the same command finds the run again after an --extend.
    del wanted.settings["shuffle_buffer"]
    return plain, wanted


def _choose(config: Config, record: Record, label_count: int) -> Path:
    if config.run.run_dir:
        return Path(config.run.run_dir).expanduser()
    original, family = folder_names.original_folder(config, record), folder_names.family(config)
    holder = _record_in(original)
    has_other_code = holder is not None and resume.has_other_code(holder, record)
    if family is None and holder is None and folder_names.has_paths(record):
        # The name has a hash of those paths, which a move of the project changes.
        for path in sorted(original.parent.glob("*/")):
            if (stored := _record_in(path)) and resume.is_same_experiment(stored, record, path):
                return path
    if family is None:
        return folder_names.with_code(original, record) if has_other_code else original
    if RunFolder(original).has_work and not has_other_code:
        return original  # a run from before there were short names
    siblings = {path: _record_in(path) for path in sorted(family.glob("*/"))}
    for path, stored in siblings.items():
        is_same = stored and resume.is_same_experiment(stored, record, path)
        if (
            stored
            and is_same
            and (config.run.extend or not resume.reads_another_pool(stored, record))
        ):
            return path
    taken = {path.name: stored for path, stored in siblings.items() if not _is_abandoned(path)}
    names = folder_names.short_names(config, record, label_count, taken)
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
