"""The names of run folders: short ones, and the original's for the papers' runs.

If a short name is taken by another experiment, the settings that differ are added, or else a
number. The original's name has these folders, of which the middle three are optional:

    <set>.<augment>.<seed>@<labels>-<valid>/<p_unlabeled>/<CTAugment>/<rerun>/<experiment>

The experiment is the original's class name, followed by its flags in ASCII order. Other settings
are appended if they differ from the defaults, or a hash if that would exceed 40 characters. A
`--seed` other than 0 comes last, and the length is no part of the name. With `--nolabeled_in_pool`,
a default augment is left out, as in the mixmatch repository.
"""

import dataclasses
import datetime
import hashlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.backbones.transfer import CACHE_SIZE_FLAGS
from remixmatch_tf.config.config import LENGTH_FLAGS, Config
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.protocol import PROTOCOL_FLAGS
from remixmatch_tf.runs.folder import OWN_NETWORK, Record
from remixmatch_tf.runs.places import MODEL_FLAGS
from remixmatch_tf.runs.resume import differences
from remixmatch_tf.support import own_code

_ORIGINAL_CLASSES = {"supervised": "FSBaseline", "supervised_mixup": "FSMixup"}
_FIXED_EMA = ("remixmatch", "fixmatch", "uda")
_LONGEST_SOURCE = 24
_LONGEST_SUFFIX = 40
_LONGEST_NAME = 255


def family(config: Config) -> Path | None:
    """The folder that holds this run beside others like it; None if it has the original's name."""
    name = config.run.run_group or ("" if config.data.dataset else "own")
    return Path(config.run.train_dir).expanduser() / name if name else None


def short_names(
    config: Config, record: Record, label_count: int, taken: Mapping[str, Record | None]
) -> Iterator[str]:
    """Names for a new run that are not `taken`, best first.

    A name tells the algorithm and the data, and for a user's own images the day. If another run
    has that name, the settings in which this one differs are added, or failing that a number.
    """
    parts = [config.algorithm_name, config.data.dataset, config.data.protocol().slug]
    if not config.data.dataset:
        source = (record.data_name or Path(config.data.labeled).stem)[:_LONGEST_SOURCE]
        parts = [str(datetime.date.today()), config.algorithm_name, source, f"{label_count}labels"]
    parts += [f"seed{config.run.seed}" if config.run.seed else "", config.run.rerun]
    name = _typable("-".join(filter(None, parts)))
    if holder := taken.get(name):
        changed = differences(holder, record, Path(name))
        chosen = [flag for flag in changed if flag in record.settings and flag in holder.settings]
        values = {flag: Path(str(record.settings[flag])).name for flag in chosen}
        if len(suffix := _typable(_spelled(values))) <= _LONGEST_SUFFIX:
            name += suffix
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return (each for each in itertools.chain([name], numbered) if each not in taken)


def with_code(folder: Path, record: Record) -> Path:
    """The name for a run of the user's edited code, beside the run of its earlier code."""
    return folder.with_name(_shortened(folder.name + _digest(record.code_digest)))


def original_args(config: Config, record: Record) -> dict[str, Any]:
    """The values that the original's script puts in its folder's name and in args.json."""
    own = config.algorithm.flags()
    args = {name: getattr(config.algorithm, name) for name in own if not own[name].spec.extension}
    names = ["arch", "batch", "filters", "lr", "scales", "wd"]
    if config.algorithm_name not in _FIXED_EMA:
        names.append("ema")
    if config.algorithm_name in _ORIGINAL_CLASSES:
        names.append("dropout")
    args |= {name: record.settings[name] for name in names if name in record.settings}
    if record.settings.get("arch") not in (None, OWN_NETWORK):
        args["repeat"] = config.architecture.repeat
    return args | {"nclass": len(record.class_names)}


def original_folder(config: Config, record: Record) -> Path:
    """The original's layout. Changed settings that it leaves out are added to the last name."""
    augmentation, settings = config.augmentation, record.settings
    args = original_args(config, record)
    levels = [
        _data_level(config, record),
        settings["p_unlabeled"] if "p_unlabeled" in record.changed else "",
    ]
    if augmentation.strong == "cta":
        levels.append(
            f"CTAugment_depth{augmentation.adepth}_th{augmentation.ath:.2f}"
            f"_decay{augmentation.adecay:.3f}"
        )
    levels.append(config.run.rerun)

    shown = {*args, *LENGTH_FLAGS, *CACHE_SIZE_FLAGS, "dataset", "p_unlabeled", "rerun", "adepth"}
    shown |= set(PROTOCOL_FLAGS)
    if "augment" not in record.changed:
        shown.add("labeled_in_pool")
    implied = {"augment": augmentation.augment, "optimizer": config.optimizer.optimizer}
    title = _ORIGINAL_CLASSES.get(config.algorithm_name, type(config.algorithm).__name__)
    if config.algorithm_name == "fixmatch" and augmentation.strong == "randaugment":
        title, implied["strong"] = "FixMatch_RA", "randaugment"
    elif config.algorithm_name != "fixmatch" and augmentation.strong == "cta":
        title, implied["strong"] = f"CTA{title}", "cta"
    elif config.algorithm_name == "remixmatch":
        implied["strong"] = "none"
    height, width, channels = record.image_shape
    defaults = plain_values(config, implied, (height, width, channels))
    extras = {k: v for k, v in settings.items() if k not in shown and v != defaults.get(k)}
    if "optimizer" in record.changed:
        extras["optimizer"] = config.optimizer.optimizer
    seed = {"seed": extras.pop("seed")} if "seed" in extras else {}
    name = _shortened(
        title + _spelled(args), _LONGEST_NAME - _LONGEST_SUFFIX - len("_seed2147483647")
    )
    suffix = _spelled(extras)
    # Exports give the run's name, so it must not spell out a path.
    is_spelled = len(suffix) <= _LONGEST_SUFFIX and not has_paths(record)
    levels.append(name + (suffix if is_spelled else _digest(suffix)) + _spelled(seed))
    return (
        Path(config.run.train_dir).expanduser().joinpath(*(_shortened(level) for level in levels))
    )


def plain_values(
    config: Config, flags: Mapping[str, Any], image_shape: tuple[int, int, int]
) -> dict[str, Any]:
    """What the settings would be with no flag but the algorithm, the data set and `flags`."""
    algorithm = config.values()["algorithm"]
    if algorithm not in ALGORITHMS and not own_code.is_source(algorithm):
        own = config.algorithm.flags().values()
        unnamed = {flag.name: flag.default for flag in own if flag.spec.extension}
        algorithm = dataclasses.replace(config.algorithm, **unnamed)
    plain = configure(algorithm, {"dataset": config.data.dataset, **flags})
    idle = {name: flag.default for name, flag in plain.flags().items()}
    return idle | plain.fitted(image_shape).result_values()


def has_paths(record: Record) -> bool:
    """Whether its settings name a teacher, a backbone or a guide on this machine."""
    return any(os.path.isabs(record.settings.get(name, "")) for name in MODEL_FLAGS)


def _data_level(config: Config, record: Record) -> str:
    name, augment = DatasetName.parse(config.data.dataset), config.augmentation.augment
    # The mixmatch repository has no --augment, and keeps labelled images out of the pool.
    is_plain = not record.settings.get("labeled_in_pool") and "augment" not in record.changed
    level = name.set + ("" if is_plain else f".{augment}") + str(name).removeprefix(name.set)
    return "_".join(filter(None, [level, config.data.protocol().slug]))


def _spelled(values: Mapping[str, Any]) -> str:
    return "".join(f"_{name}{values[name]}" for name in sorted(values))


def _typable(text: str) -> str:
    """A name that needs no quotes in a shell."""
    return _shortened(re.sub(r"[^\w.@,=+-]+", "_", text), _LONGEST_NAME // 2)


def _shortened(level: str, longest: int = _LONGEST_NAME) -> str:
    """A name that any file system takes."""
    safe = re.sub(r'[<>:"/\\|?*]', "+", level)
    return safe if len(safe.encode()) <= longest else safe[: longest // 2] + _digest(level)


def _digest(text: str) -> str:
    return "_" + hashlib.sha256(text.encode()).hexdigest()[:8]
