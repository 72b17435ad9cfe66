"""Completes a set of flags to a `Config`, with the defaults that follow from them."""

import os
from collections.abc import Mapping
from typing import Any

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.algorithms.base import Algorithm
from remixmatch_tf.algorithms.common.prior import FROM_LABELS
from remixmatch_tf.augment.plan import Augmentation, implied_flags
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.snapshot import HUB
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.config.config import GROUPS, LENGTH_FLAGS, SHARED_FLAGS, Config, name_of
from remixmatch_tf.config.options import LATEST, SelfTraining
from remixmatch_tf.datasets.load import DEFAULT_DATA_DIR, OWN_IMAGES
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.images.preparation import WHOLE_PICTURE
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.own_architecture import architecture_kind
from remixmatch_tf.optim.optimizer import RECIPES
from remixmatch_tf.support import own_code
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.support.machine import has_gpu, suited_precision
from remixmatch_tf.support.meant_flags import meant_flags
from remixmatch_tf.support.settings import Flag

FOR_OWN_IMAGES = {"framing": WHOLE_PICTURE, "flip": False, "color_ops": False, "wrap": True}
"""Defaults for a user's own images, whose class may lie at an edge, in a direction or in colour."""

# What a labels-only baseline takes over from the algorithm that it is compared with.
_MATCHED_FLAGS = ("dataset", "labeled_in_pool", "optimizer", "wd", *Augmentation.flags())
# A head separates a few labels at once. Without a penalty in the loss it has no optimum, and Adam
# goes on to fit their noise.
_HEAD_DECAY = {"wd_mode": "l2", "wd": 0.003}


def configure(
    algorithm: str | Algorithm, flags: Mapping[str, Any], compared_with: str | None = None
) -> Config:
    """Fills in the algorithm's defaults. Where two flags conflict, the later one wins.

    An algorithm that uses no unlabelled images matches the data, augmentation and optimiser of
    `compared_with`, so that the two runs differ in nothing else.
    """
    kind = type(algorithm) if isinstance(algorithm, Algorithm) else algorithm_named(algorithm)
    network = architecture_kind(flags.get("arch"))
    known = flags_of(kind, network)
    for name in flags.keys() - known.keys():
        raise UserError(foreign_flag_message(name, kind))
    given = _latest({name: known[name].checked(value) for name, value in flags.items()})

    defaults = {"color_ops": True, **kind.defaults}
    if compared_with:
        shared = {name: value for name, value in given.items() if name in SHARED_FLAGS}
        shared = {name: shared[name] for name in shared if name not in SelfTraining.flags()}
        other = configure(compared_with, shared).values()
        defaults |= {name: other[name] for name in _MATCHED_FLAGS if name in other}
        own = algorithm_named(compared_with).defaults
        defaults |= {name: own[name] for name in own if name in Transfer.flags()}
    if given.get("dataset") == "":
        # A tracked prior starts out uniform, and a short run would end before it has moved.
        defaults["p_unlabeled"] = FROM_LABELS
        defaults |= FOR_OWN_IMAGES
        # Asking for grey images says that colour is no part of the class. A preset cannot know
        # that, so its --grey comes with a color_ops of None.
        if given.get("grey") and "color_ops" not in flags:
            defaults["color_ops"] = True
    if given.get("backbone"):
        given = _with_backbone(given, defaults, kind)
    values = _with_defaults(given, defaults, kind)
    if isinstance(algorithm, Algorithm):
        values |= algorithm.values() | given
    # For cached features it depends on the backbone's family, so `loading` settles it.
    if not (values.get("backbone") and values["backbone_mode"] == "cached"):
        if values.get("precision") == "auto":
            values["precision"] = suited_precision()
        elif values.get("precision") == INT8:
            values["precision"] = "float32"
    if values.get("dataset"):
        DatasetName.parse(values["dataset"])
    values |= _absolute_paths(values)
    groups: list[Any] = [(network if x is Architecture else x).pick(values) for x in GROUPS]
    return Config(kind.pick(values), *groups)


def flags_of(kind: type[Algorithm], network: type[Architecture]) -> dict[str, Flag]:
    """All that a run with this algorithm and network takes."""
    own = network.flags().keys() - Architecture.flags().keys()
    if clash := kind.flags().keys() & SHARED_FLAGS.keys():
        raise UserError(f"{kind.__name__} has a field {min(clash)}, a shared flag. Rename it.")
    if clash := own & (kind.flags() | SHARED_FLAGS).keys():
        raise UserError(f"--arch has a parameter {min(clash)}, which is another flag. Rename it.")
    return kind.flags() | SHARED_FLAGS | network.flags()


def algorithm_named(name: str) -> type[Algorithm]:
    if own_code.is_source(name):
        return _checked_algorithm(own_code.load(name, "algorithm"))
    if name not in ALGORITHMS:
        raise UserError(
            f"--algorithm={name}: must be one of {', '.join(ALGORITHMS)}, or FILE.py:Class."
            f"{did_you_mean(str(name), ALGORITHMS)}"
        )
    return ALGORITHMS[name]


def _checked_algorithm(kind: Any) -> type[Algorithm]:
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise UserError(f"--algorithm: {kind.__name__} must be a subclass of rm.Algorithm.")
    try:
        kind()
    except TypeError as error:
        raise UserError(
            f"--algorithm: {error}. Define views() and loss(), and give every field a default."
        ) from error
    return kind


def owners(flag: str) -> list[str]:
    return [name for name, kind in ALGORITHMS.items() if flag in kind.flags()]


def foreign_flag_message(name: str, kind: type[Algorithm]) -> str:
    if not owners(name):
        return f"There is no flag --{name}.{meant_flags(name, kind.flags() | SHARED_FLAGS)}"
    return (
        f"--{name} belongs to {', '.join(owners(name))}, not to {name_of(kind)}. "
        f"Drop it, or choose --algorithm={owners(name)[0]}."
    )


def _absolute_paths(values: Mapping[str, Any]) -> dict[str, str]:
    """Every path made absolute, so that a run's flags.cfg works from any folder."""
    train_dir = values.get("train_dir", SHARED_FLAGS["train_dir"].default)
    paths = {
        name: values[name] for name in (*OWN_IMAGES, "teacher", "describe") if values.get(name)
    }
    models = {name: values[name] for name in ("backbone", "guide") if values.get(name)}
    paths |= {name: source for name, source in models.items() if not source.startswith(HUB)}
    if os.path.basename(os.path.normpath(paths.get("teacher", ""))) == LATEST:
        # That link is about to point at the student.
        paths["teacher"] = os.path.realpath(os.path.expanduser(paths["teacher"]))
    paths["data_dir"] = values.get("data_dir") or os.environ.get("ML_DATA") or DEFAULT_DATA_DIR
    paths["cache_dir"] = values.get("cache_dir") or os.path.join(train_dir, "cache")
    return {name: os.path.abspath(os.path.expanduser(path)) for name, path in paths.items()}


def _latest(flags: dict[str, Any]) -> dict[str, Any]:
    """Without the flags that a later one of another name overrides."""
    kept: dict[str, Any] = {}
    for name, value in flags.items():
        if value is None:
            continue
        if name in LENGTH_FLAGS and value:
            kept = {other: kept[other] for other in kept if other not in LENGTH_FLAGS}
        if name == "dataset" and value:
            kept = {other: kept[other] for other in kept if other not in OWN_IMAGES}
        if name == "labeled" and value:
            kept["dataset"] = ""
        if name == "arch":
            kept.pop("backbone", None)
        if name == "augment":
            kept = {other: kept[other] for other in kept if other not in implied_flags(value)}
        kept[name] = value
    return kept


def _with_backbone(
    given: Mapping[str, Any], defaults: Mapping[str, Any], kind: type[Algorithm]
) -> dict[str, Any]:
    """The flags as a backbone needs them.

    It scales its own pixels, so nothing is whitened. Cached features cannot be augmented afresh, so
    they rule out CTAugment, random crops and the rotation loss.
    """
    needy = [f"--{name}" for name in ("w_rot", "crop") if given.get(name)]
    if given.get("strong") == "cta":
        needy.append("--strong=cta")
    is_student = given.get("teacher") or given.get("rounds", 1) > 1
    mode = "finetune" if (needy or is_student) and has_gpu() else "cached"
    flags = {"backbone_mode": mode, **given, "whiten": False}
    if flags["backbone_mode"] != "cached":
        return flags
    if needy:
        raise UserError(
            f"{needy[0]} needs images, and --backbone_mode=cached trains on features. Drop it, or "
            "give --backbone_mode=frozen."
        )
    if _with_defaults(given, defaults, kind).get("strong") == "cta":
        flags["strong"] = "randaugment"
    if not given.keys() & _HEAD_DECAY.keys():
        flags |= _HEAD_DECAY
    flags.setdefault("precision", "auto")
    return flags | ({"w_rot": 0.0} if "w_rot" in kind.flags() else {})


def _with_defaults(
    given: Mapping[str, Any], defaults: Mapping[str, Any], kind: type[Algorithm]
) -> dict[str, Any]:
    """Some defaults follow from other flags: from --augment, from --strong, from --optimizer."""
    defaults = dict(defaults)
    if "strong" in given:
        defaults |= kind.variants.get(given["strong"], {})
    implied = implied_flags({**defaults, **given}.get("augment", "d.d.d"))
    strong = {**defaults, **implied, **given}.get("strong", "none")
    if strong == "none":
        defaults["cutout"] = False
    elif strong == implied.get("strong"):
        defaults |= implied

    recipe = given.get("optimizer", defaults.get("optimizer", "adam"))
    if recipe != kind.defaults.get("optimizer", "adam"):
        # An algorithm's own weight decay was tuned for its own recipe.
        defaults |= RECIPES[recipe]
    return {**RECIPES[recipe], **defaults, **given}
