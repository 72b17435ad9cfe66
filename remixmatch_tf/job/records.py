"""What a run writes down about itself: its record and its flagfile."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.config.config import Config
from remixmatch_tf.config.resolve import configure
from remixmatch_tf.datasets.load import OWN_IMAGES
from remixmatch_tf.job.code_digest import code_digest
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.modes import layers_in
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import OWN_NETWORK, Record, RunFolder
from remixmatch_tf.serving.export import chosen_checkpoint

_PLACES = ("data_dir", "cache_dir", *OWN_IMAGES)


def record_of(config: Config, task: Task) -> Record:
    data, classifier = task.data, task.classifier
    settings, own_code = config.result_values(), [type(config.algorithm)]
    defaults = plain_values(config, {}, data.image_shape)
    if task.is_own_network:
        own_code += map(type, layers_in([classifier.model]))
        kept = {name: value for name, value in settings.items() if name not in Architecture.flags()}
        settings = kept | {"arch": OWN_NETWORK, "network": classifier.outline()}
    return Record(
        settings=json.loads(json.dumps(settings, default=repr)),  # as it will be read back
        changed=[name for name in settings if settings[name] != defaults.get(name)],
        updates=config.schedule.updates,
        locations={k: v for k in _PLACES if (v := getattr(config.data, k))},
        data_fingerprint=task.fingerprint(),
        image_shape=list(data.image_shape),
        class_names=list(data.class_names),
        heads=classifier.describe_heads(),
        backbone_digest=classifier.backbone.digest if classifier.backbone else "",
        backbone_revision=classifier.backbone.revision if classifier.backbone else "",
        code_digest=code_digest(own_code),
        teacher_digest=_teacher_digest(config.self_training.teacher),
        preparation=(data.preparation or config.data.image_flags().at(data.image_shape)).to_json(),
    )


def flagfile_text(values: Mapping[str, Any]) -> str:
    """One flag a line. An empty value is left out, unless leaving it out would change it."""
    meant = () if values["dataset"] else ("p_unlabeled",)
    return "".join(
        f"--{'' if value else 'no'}{name}\n" if isinstance(value, bool) else f"--{name}={value}\n"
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


def _teacher_digest(teacher: str) -> str:
    """A hash of the weights in a teacher's run or export; empty if there are none."""
    folder = RunFolder(Path(teacher))
    if not teacher:
        return ""
    if checkpoints.listing(folder.tf):
        weights = chosen_checkpoint(folder).state["ema"].tobytes()
    else:
        export = folder.export if folder.is_run else folder.path
        weights = b"".join(map(Path.read_bytes, sorted(export.glob("variables/variables.data*"))))
    return hashlib.sha256(weights).hexdigest()[:16] if weights else ""
