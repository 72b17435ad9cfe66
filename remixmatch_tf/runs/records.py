"""What a run writes down about itself: its record and its flagfile."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from remixmatch_tf.backbones.transfer import CACHE_SIZE_FLAGS
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.load import OWN_IMAGES
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import layers_in
from remixmatch_tf.networks.own_architecture import OwnArchitecture
from remixmatch_tf.runs import naming, weights
from remixmatch_tf.runs.folder import OWN_NETWORK, Record, RunFolder
from remixmatch_tf.support.code_digest import code_digest
from remixmatch_tf.support.versions import versions

_PLACES = ("data_dir", "cache_dir", *OWN_IMAGES)
_ONE_OFF_FLAGS = ("run_dir", "extend")
"""They say what to do with one folder, so a rerun from flags.cfg must not inherit them."""


def record_of(
    config: Config, screening: Screening, classifier: Classifier, is_own_network: bool = False
) -> Record:
    data = screening.data
    settings, code, network_name = config.result_values(), config.code(), ""
    defaults = naming.plain_values(config, {}, data.image_shape)
    if settings.get("guide"):  # the table's sentences decide what is learnt, and not its path
        text = json.dumps(sorted(data.descriptions.items())).encode()
        settings["describe"] = hashlib.sha256(text).hexdigest()[:8] if data.descriptions else ""
    if is_own_network:
        code += map(type, layers_in([classifier.model]))
        network_name = _given_name(classifier.model)
        if isinstance(config.architecture, OwnArchitecture):
            network_name = settings["arch"]
        else:
            settings = {x: settings[x] for x in settings if x not in Architecture.flags()}
        settings |= {"arch": OWN_NETWORK, "network": classifier.outline()}
    return Record(
        settings=json.loads(json.dumps(settings, default=repr)),  # as it will be read back
        changed=[name for name in settings if settings[name] != defaults.get(name)],
        updates=config.schedule.updates,
        locations={k: v for k in _PLACES if (v := getattr(config.data, k))},
        data_fingerprint=screening.fingerprint,
        image_shape=list(data.image_shape),
        class_names=list(data.class_names),
        heads=classifier.describe_heads(),
        backbone_digest=classifier.backbone.digest if classifier.backbone else "",
        backbone_revision=classifier.backbone.revision if classifier.backbone else "",
        code_digest=code_digest(code),
        teacher_digest=_teacher_digest(config.self_training.teacher),
        preparation=(data.preparation or config.data.image_flags().at(data.image_shape)).to_json(),
        network_name=network_name,
        data_name=data.name,
        label_count=len(data.labeled),
        valid_count=len(data.valid),
        versions=versions(),
    )


def _given_name(model: keras.Model) -> str:
    """Keras names a model by its class and a count, unless its maker has named it."""
    is_automatic = re.fullmatch(rf"{type(model).__name__}\d*", model.name.replace("_", ""), re.I)
    return "" if is_automatic else model.name


def describe(folder: RunFolder, config: Config, record: Record) -> None:
    """Writes run.json, flags.cfg and the original's args.json."""
    values = {k: v for k, v in config.values().items() if k not in _ONE_OFF_FLAGS}
    values["train_dir"] = os.path.abspath(os.path.expanduser(config.run.train_dir))
    if not isinstance(config.architecture, OwnArchitecture):
        values["arch"] = record.settings.get("arch", "")
    values |= {name: record.settings[name] for name in CACHE_SIZE_FLAGS if name in record.settings}
    text = flagfile_text(folder.stored(values))
    if not (config.data.dataset or config.data.labeled):
        text = f"# Only the program that supplied the images can rerun this.\n--dataset=\n{text}"
    folder.describe(record, text, record.settings | naming.original_args(config, record))


def flagfile_text(values: Mapping[str, Any]) -> str:
    """One flag a line. An empty value is left out, unless leaving it out would change it."""
    meant = () if values["dataset"] else ("p_unlabeled",)
    return "".join(
        f"--{'' if value else 'no'}{name}\n" if isinstance(value, bool) else f"--{name}={value}\n"
        for name, value in values.items()
        if isinstance(value, int | float | str) and (value != "" or name in meant)
    )


def _teacher_digest(teacher: str) -> str:
    """A hash of the weights in a teacher's run or export; empty if there are none."""
    folder = RunFolder(Path(teacher))
    if not teacher:
        return ""
    if weights.exist(folder):
        content = weights.served(folder).state["ema"].tobytes()
    else:
        export = folder.export if folder.is_run else folder.path
        content = b"".join(map(Path.read_bytes, sorted(export.glob("variables/variables.data*"))))
    return hashlib.sha256(content).hexdigest()[:16] if content else ""
