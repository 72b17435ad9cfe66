"""Whether the settings, data and code at hand may resume a stored run."""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.backbones.hub import check_faithful
from remixmatch_tf.backbones.transfer import CACHE_SIZE_FLAGS
from remixmatch_tf.config.config import LENGTH_FLAGS, Config
from remixmatch_tf.config.defaults import FOR_OWN_IMAGES
from remixmatch_tf.config.lengths import Lengths
from remixmatch_tf.config.options import Schedule, budget_seconds
from remixmatch_tf.images.preparation import FULL, Preparation
from remixmatch_tf.runs import checkpoints, migrate
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.support.code_digest import are_comparable
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError

_BUDGETS = ("train_pflop", "time_budget")


def recorded_defaults(folder: RunFolder) -> dict[str, Any]:
    """How a run treats its images. It goes on so unless the flags object, whatever the defaults."""
    record = folder.record()
    reading, own = record.prepared(), () if record.settings.get("dataset") else FOR_OWN_IMAGES
    defaults = {name: record.settings[name] for name in own if name in record.settings}
    if record.settings.get("backbone_mode") == "cached":  # these follow the machine
        defaults |= {
            x: record.settings[x] for x in ("precision", "image_size") if x in record.settings
        }
    defaults |= {"value_range": FULL} if reading.is_full else {}
    return defaults | {"background": reading.background}


def with_recorded_defaults(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags, completed by the run in --run_dir if that has begun."""
    stored = recorded_defaults(folder) if (folder := begun_run(flags.get("run_dir"))) else {}
    is_open = {name: flags.get(name) is None for name in stored}
    is_open["precision"] = flags.get("precision") in (None, "auto")
    return {**flags, **{name: stored[name] for name in stored if is_open[name]}}


def backbone_revision(config: Config) -> str:
    """The commit that the run in --run_dir began from, or "" to take --backbone as it is.

    A stored run goes on with its backbone, but a new one needs a family that is known to be right.
    """
    backbone = config.transfer.backbone
    if folder := begun_run(config.run.run_dir):
        stored = folder.record()
        return stored.backbone_revision if stored.settings.get("backbone") == backbone else ""
    if backbone:
        check_faithful(backbone)
    return ""


def begun_reading(config: Config) -> Preparation | None:
    """How the run in --run_dir reads its files, if it has begun."""
    folder = begun_run(config.run.run_dir)
    return folder.record().prepared() if folder else None


def begun_run(run_dir: Any) -> RunFolder | None:
    folder = RunFolder(Path(str(run_dir)).expanduser())
    return folder if run_dir and folder.is_run and folder.has_work else None


def differences(stored: Record, wanted: Record, folder: Path) -> list[str]:
    """The settings that would make the stored run learn something else, apart from its length."""
    # A flag that is idle now merely follows from another difference. One that the stored run lacks
    # is harmless at its default.
    before, now = {"backbone": ""} | stored.settings, {"backbone": ""} | wanted.settings
    compared = [name for name in now if name in before or name in wanted.changed]
    free = set(LENGTH_FLAGS)
    if stored.backbone_digest == wanted.backbone_digest:
        free.add("backbone")
    if _has_moved_teacher(stored, wanted, folder):
        free.add("teacher")
    return [name for name in compared if name not in free and before.get(name) != now[name]]


def reads_another_pool(stored: Record, wanted: Record) -> bool:
    """Whether the settings would read another amount of the pool than the stored run has."""
    if "cached_pool" not in stored.settings or "cached_pool" in wanted.settings:
        return False
    budgets = [each.settings.get("time_budget") for each in (stored, wanted)]
    seconds = {budget_seconds(budget) if budget else 0 for budget in budgets}
    return "cached_pool" in stored.changed or len(seconds) > 1


def check_pool_amount(stored: Record, wanted: Record, folder: Path, extend: bool) -> None:
    """A run keeps the pool images that it began with, so more time cannot bring it more."""
    if not reads_another_pool(stored, wanted):
        return
    message = (
        f"The run in {folder} began with {stored.settings['cached_pool']:,} pool images, and reads "
        "no others. To use more, train in another --run_dir; it will reuse the stored features."
    )
    if not extend:
        longer = " To train this one for another length, add --extend." if wanted.updates else ""
        raise UserError(message + longer)
    warn(message)


def has_other_code(stored: Record, wanted: Record) -> bool:
    """Whether the user's own algorithm or layers are known to have been edited."""
    before, now = stored.code_digest, wanted.code_digest
    return before != now and are_comparable(before, now)


def is_same_experiment(stored: Record, wanted: Record, folder: Path) -> bool:
    return (
        stored.data_fingerprint == wanted.data_fingerprint
        and stored.backbone_digest == wanted.backbone_digest
        and not has_other_code(stored, wanted)
        and not has_other_teacher(stored, wanted)
        and not differences(stored, wanted, folder)
    )


def has_other_teacher(stored: Record, wanted: Record) -> bool:
    """Whether the teacher's weights are known to have changed since it labelled the pool."""
    digests = {stored.teacher_digest, wanted.teacher_digest}
    return len(digests) == 2 and all(digests)


def check_same_experiment(stored: Record, wanted: Record, folder: Path) -> None:
    """Refuses to resume the stored run with anything that would change what it learns."""
    before, now = stored.settings, wanted.settings
    if names := differences(stored, wanted, folder):
        # A flag that only one side has merely follows from another difference.
        shared = [name for name in names if name in before and name in now]
        listed = ", ".join(
            f"--{name} was {before.get(name)!r} and is now {now.get(name)!r}"
            for name in shared or names
        )
        hint = shlex.join([f"--flagfile={folder / 'flags.cfg'}", f"--run_dir={folder}"])
        raise UserError(
            f"The run in {folder} has other settings: {listed}. To resume it, give {hint}; to "
            "start anew, choose another --run_dir."
        )
    stored.check_backbone(wanted.backbone_digest)
    if stored.data_fingerprint != wanted.data_fingerprint:
        _check_other_data(stored, wanted, folder)
    if has_other_code(stored, wanted):
        raise UserError(
            f"The code of your algorithm, layers or augmentation has changed since the run in "
            f"{folder} began. "
            "Undo the change to resume it, or choose another run_dir."
        )
    if stored.code_digest != wanted.code_digest:
        warn(
            f"The run in {folder} cannot tell whether your algorithm or layers have been edited "
            "since it began. If they have, choose another run_dir."
        )
    if has_other_teacher(stored, wanted):
        warn(
            f"The teacher has changed since it labelled the pool for the run in {folder}, which "
            "keeps those labels. To learn from the teacher as it is now, choose another --run_dir."
        )


def _check_other_data(stored: Record, wanted: Record, folder: Path) -> None:
    changed = f"The images or labels have changed since the run in {folder} began"
    shapes = [(each.class_names, each.image_shape) for each in (stored, wanted)]
    if not (migrate.reads_other_files_now(folder) and shapes[0] == shapes[1]):
        raise UserError(f"{changed}. Restore them, or start anew in another --run_dir.")
    warn(f"{changed}, or more of them can be read now. It goes on with the present ones.")


def continued(stored: Record, wanted: Record) -> Record:
    """The record of a run that goes on. It keeps its length, its cached sizes and its teacher."""
    settled = (*LENGTH_FLAGS, *CACHE_SIZE_FLAGS)
    settings = {name: value for name, value in wanted.settings.items() if name not in settled}
    settings |= {name: stored.settings[name] for name in settled if name in stored.settings}
    return dataclasses.replace(
        wanted,
        settings=settings,
        changed=stored.changed,
        updates=stored.updates,
        teacher_digest=stored.teacher_digest,
        versions=stored.versions,
    )


def checked_record(folder: RunFolder, wanted: Record) -> Record | None:
    """The record of the same experiment, if the folder has its weights. Other work is refused."""
    has_weights = folder.head.exists() or checkpoints.listing(folder.tf)
    if has_weights or checkpoints.listing(folder.round(1).tf):
        check_same_experiment(folder.record(), wanted, folder.path)
    if not has_weights and folder.export.exists():
        raise UserError(
            f"{folder.path} has an exported model but no checkpoint to resume from, and training "
            "would replace that model. Move it, or choose another --run_dir."
        )
    return folder.record() if has_weights else None


def check_new_length(
    stored: Record, schedule: Schedule, folder: Path, extend: bool, done: int
) -> None:
    """Refuses a length other than the stored one, unless --extend allows it."""
    budget = next((name for name in _BUDGETS if getattr(schedule, name)), None)
    is_ahead = bool(budget) or schedule.updates > done
    if not (extend and is_ahead):
        # Two plans may differ, and still end at the same update.
        flag = budget or ("train_plan" if schedule.train_plan else None)
        wanted = f"--{flag}={getattr(schedule, flag)}" if flag else schedule.updates
        was = next(
            f"--{name}={stored.settings[name]}" for name in LENGTH_FLAGS if name in stored.settings
        )
        remedy = (
            "Add --extend to change that" if is_ahead else f"It has done {done}: keep its length"
        )
        raise UserError(
            f"The run in {folder} lasts {stored.updates} updates, not {wanted}. "
            f"It began with {was}. "
            f"{remedy}, or start anew in another --run_dir."
        )


def has_same_length(stored: Record, schedule: Schedule) -> bool:
    if schedule.train_plan:
        plan = stored.settings.get("train_plan") or str(Lengths.fixed(stored.updates))
        recorded = Lengths.of_rounds(plan)[-1]
        # A kill may have come after run.json got a new plan, and before flags.cfg did.
        is_stale = "time_budget" in stored.settings and recorded.begins_with(schedule.lengths)
        return is_stale or recorded == schedule.lengths
    if schedule.train_pflop:
        return schedule.train_pflop == stored.settings.get("train_pflop")
    if not schedule.time_budget:
        return schedule.updates == stored.updates
    before = stored.settings.get("time_budget")
    return bool(before) and budget_seconds(str(before)) == budget_seconds(schedule.time_budget)


def _has_moved_teacher(stored: Record, wanted: Record, folder: Path) -> bool:
    before, now = (each.settings.get("teacher") for each in (stored, wanted))
    if not (before and now):
        return False
    if stored.teacher_digest and stored.teacher_digest == wanted.teacher_digest:
        return True
    # A round's teacher is the round before it, wherever their job's folder has gone.
    is_round = Path(now).name.startswith("round_") and Path(now).parent == folder.resolve().parent
    return is_round and Path(before).name == Path(now).name
