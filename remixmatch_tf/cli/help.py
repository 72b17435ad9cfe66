"""The text of --help, generated from the settings themselves."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from remixmatch_tf.algorithms import ALGORITHMS, DEFAULT_ALGORITHM
from remixmatch_tf.augment.plan import Augmentation
from remixmatch_tf.cli.arguments import presets
from remixmatch_tf.cli.describe import WIDTH, describe, spelled
from remixmatch_tf.config.config import GROUPS
from remixmatch_tf.config.defaults import algorithm_named, configure
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.own_architecture import OwnArchitecture, architecture_kind
from remixmatch_tf.optim.optimizer import Optimizer
from remixmatch_tf.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainCommand(Settings):
    """The flags that say what `remixmatch train` should do. No run records them."""

    heading: ClassVar[str] = "What to do"

    flagfile: str = setting("", "Read flags from this file, which has one on each line.")
    preset: str = setting("", "Read one of the flagfiles that come with the package.")
    algorithm: str = setting(
        DEFAULT_ALGORITHM, "The semi-supervised method to train with, or your own as FILE.py:Class."
    )
    dry_run: bool = setting(False, "Check the flags and print the settings, without training.")
    eval_ckpt: str = setting("", "Evaluate this checkpoint instead of training.")


TRAIN_GROUPS: tuple[type[Settings], ...] = (TrainCommand, *GROUPS)
_FOR_TUNING = {
    *(Optimizer.flags().keys() - {"optimizer", "lr", "wd", "ema"}),
    *(Augmentation.flags().keys() - {"strong"}),
    *(
        "backbone_lr",
        "layer_decay",
        "cached_views",
        "labeled_views",
        "cached_pool",
        "neighbors",
        "neighbor_search",
    ),
    *("label_skew", "pool_skew", "pool_largest", "known_classes", "select_by"),
    *("pool_sample", "stream", "labeled_in_pool", "shuffle_buffer", "whiten"),
    *("augment_in", "xla", "all_gpus", "nccl", "log_device_placement"),
    *("scales", "bn_momentum", "bn_span"),
    "train_plan",
}


def train_help(algorithm: str | None, is_full: bool = False, arch: str = "") -> str:
    """The short form explains the flags that most runs need, and only lists the others."""
    chosen = algorithm or DEFAULT_ALGORITHM
    defaults = default_values(chosen)
    sections = [
        "Usage: remixmatch train [FLAGS], or python train.py [FLAGS]\n"
        f"Later flags override earlier ones. The defaults shown are those of {chosen};\n"
        "add --algorithm=NAME to see another's. --helpfull explains every flag."
    ]
    for group in TRAIN_GROUPS:
        group = architecture_kind(arch) if group is Architecture else group
        if issubclass(group, OwnArchitecture):
            defaults = {x: defaults[x] for x in defaults if x not in group.flags()}
        listed = [name for name in group.flags() if name in _FOR_TUNING and not is_full]
        parts = describe(group, defaults, listed), _indented(_listed(group, defaults, listed))
        sections.append("\n".join(filter(None, [group.heading, *parts])))
    title = textwrap.fill(f"{chosen}: {summary(chosen)}", WIDTH)
    sections.append(f"{title}\n{describe(algorithm_named(chosen), defaults)}")
    others = [name for name in ALGORITHMS if name != chosen]
    if is_full:
        others = [f"{name}\n{describe(ALGORITHMS[name])}" for name in others]
    else:
        others = [_indented(" ".join(others))]
    shipped = sorted({"".join(name.partition("/")[:2]) for name in presets()})
    sections += [
        "\n".join(["Other algorithms", *others]),
        "Presets (--preset=FOLDER/ lists a folder's)\n"
        + textwrap.fill(" ".join(shipped), WIDTH, initial_indent="  ", subsequent_indent="  "),
    ]
    return "\n\n".join(sections)


def default_values(algorithm: str) -> Mapping[str, Any]:
    """An algorithm's defaults, less the folders whose defaults depend on the machine."""
    values = configure(algorithm, {}).values()
    return {name: value for name, value in values.items() if name not in ("data_dir", "cache_dir")}


def summary(algorithm: str) -> str:
    return (inspect.getdoc(algorithm_named(algorithm)) or "").partition("\n")[0]


def _listed(group: type[Settings], defaults: Mapping[str, Any], names: Iterable[str]) -> str:
    flags = group.flags()
    return " ".join(spelled(flags[name], defaults.get(name, flags[name].default)) for name in names)


def _indented(text: str) -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
