"""A run's record and flagfile, and whether other settings may resume it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.config.config import LENGTH_FLAGS, Config
from remixmatch_tf.config.options import OWN_IMAGES, Schedule, budget_seconds
from remixmatch_tf.config.resolve import configure
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.errors import UserError
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.pretrained.transfer import CACHE_SIZE_FLAGS
from remixmatch_tf.runs.folder import OWN_NETWORK, Record

_PLACES = ("data_dir", "cache_dir", *OWN_IMAGES)


def record_of(config: Config, data: Data, classifier: Classifier, own_network: bool) -> Record:
    """`own_network` says that a Python program's model replaces --arch."""
    settings = config.fitted(data.image_shape).result_values()
    defaults = plain_values(config, {}, data.image_shape)
    if own_network:
        kept = {name: value for name, value in settings.items() if name not in Architecture.flags()}
        settings = kept | {"arch": OWN_NETWORK, "network": classifier.outline()}
    return Record(
        settings=json.loads(json.dumps(settings, default=repr)),  # as it will be read back
        changed=[name for name in settings if settings[name] != defaults.get(name)],
        updates=config.schedule.updates,
        locations={k: v for k in _PLACES if (v := getattr(config.data, k))},
        data_fingerprint=data.fingerprint(),
        image_shape=list(data.image_shape),
        class_names=list(data.class_names),
        heads=classifier.describe_heads(),
        backbone_digest=classifier.backbone.digest if classifier.backbone else "",
    )


def check_same_experiment(stored: Record, wanted: Record, folder: Path) -> None:
    before, now = stored.settings, wanted.settings
    # A flag that the stored run doesn't know is newer than it, and harmless at its default.
    compared = [name for name in before | now if name in before or name in wanted.changed]
    names = [name for name in compared if before.get(name) != now.get(name)]
    left_open = [name for name in CACHE_SIZE_FLAGS if name not in now]
    if differences := [name for name in names if name not in (*LENGTH_FLAGS, *left_open)]:
        # A flag that only one side has merely follows from another difference.
        shared = [name for name in differences if name in before and name in now]
        listed = ", ".join(
            f"--{name} was {before.get(name)!r} and is now {now.get(name)!r}"
            for name in shared or differences
        )
        raise UserError(
            f"The run in {folder} has other settings: {listed}. To resume it, give "
            f"--flagfile={folder / 'flags.cfg'} --run_dir={folder}; to start anew, choose another "
            "--run_dir."
        )
    stored.check_backbone(wanted.backbone_digest)
    if stored.data_fingerprint != wanted.data_fingerprint:
        raise UserError(
            f"The images or labels have changed since the run in {folder} began. "
            "Restore them, or start anew in another --run_dir."
        )


def check_new_length(
    stored: Record, schedule: Schedule, folder: Path, extend: bool, done: int
) -> None:
    """Call it when the length differs from the stored one."""
    is_ahead = bool(schedule.time_budget) or schedule.updates > done
    if not (extend and is_ahead):
        wanted = (
            f"--time_budget={schedule.time_budget}" if schedule.time_budget else schedule.updates
        )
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
    if not schedule.time_budget:
        return schedule.updates == stored.updates
    before = stored.settings.get("time_budget")
    return bool(before) and budget_seconds(str(before)) == budget_seconds(schedule.time_budget)


def flagfile_text(values: Mapping[str, Any]) -> str:
    """One flag a line, leaving out those that are empty by default too."""
    meant = () if values["dataset"] else ("p_unlabeled",)
    return "".join(
        f"--{'no' * (not value)}{name}\n" if isinstance(value, bool) else f"--{name}={value}\n"
        for name, value in values.items()
        if value != "" or name in meant
    )


def plain_values(
    config: Config, flags: Mapping[str, Any], image_shape: tuple[int, int, int]
) -> dict[str, Any]:
    """What the settings would be with no flag but the algorithm, the data set and `flags`."""
    name = config.algorithm_name
    plain = configure(
        name if name in ALGORITHMS else config.algorithm, {"dataset": config.data.dataset, **flags}
    )
    idle = {name: flag.default for name, flag in plain.flags().items()}
    return idle | plain.fitted(image_shape).result_values()
