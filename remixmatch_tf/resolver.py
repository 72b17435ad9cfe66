"""Turns the flags of a command line or of a Python call into a `Config`.

Here it matters where a flag came from: one that was typed must be honoured or refused, while a
flagfile may hold flags for other algorithms and data. `config/defaults.py` fills in the rest.
"""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from remixmatch_tf.algorithms import DEFAULT_ALGORITHM
from remixmatch_tf.algorithms.base import Algorithm
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.resolution import affords_guide
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.config import defaults
from remixmatch_tf.config.config import LENGTH_FLAGS, Config
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.protocol import PROTOCOL_FLAGS
from remixmatch_tf.job.features import SHARE_BEFORE_TUNING
from remixmatch_tf.networks.own_architecture import architecture_kind
from remixmatch_tf.optim.optimizer import Optimizer
from remixmatch_tf.runs import resume
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support import own_code
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Assignment

# Every original script took it, even those whose training it cannot change.
_HARMLESS_ELSEWHERE = ("p_unlabeled",)


@dataclasses.dataclass(frozen=True)
class Resolved:
    """The settings, and what became of the flags that they don't show."""

    config: Config
    flags: dict[str, Any]
    """The keyword arguments with which `remixmatch_tf.train` would arrive at `config`."""
    dropped: list[str]
    """A notice of any flags that are not among those."""
    notices: list[str]


def resolve(assignments: Sequence[Assignment], has_pool: bool | None = None) -> Resolved:
    """Reads no images. Without `has_pool`, the flags tell whether some will be unlabelled."""
    algorithms = [each.value for each in assignments if each.name == "algorithm"]
    algorithm = algorithms[-1] if algorithms else DEFAULT_ALGORITHM
    latest = _latest([each for each in assignments if each.name != "algorithm"])
    ignored = _of_other_algorithms(latest, algorithms or [algorithm])
    given = {name: each for name, each in latest.items() if name not in ignored}
    flags = {name: each.value for name, each in given.items()}
    if "grey" in given and given["grey"].is_from_preset:
        flags.setdefault("color_ops", None)  # a preset cannot know that colour is no class
    for source in dict.fromkeys(each.source for each in given.values()):
        flags = _recorded_beside(source) | flags

    partner = _baseline_partner(algorithms, _names_a_pool(flags) if has_pool is None else has_pool)
    config = defaults.configure(algorithm, resume.with_recorded_defaults(flags), partner)
    guide_notices = []
    if (guide := _fitting_guide(config, given.get("guide"))) != config.transfer.guide:
        if not resume.begun_run(config.run.run_dir):
            guide_notices = ["The time budget is too short for the guide, so no names are read."]
        flags["guide"] = guide
        config = defaults.configure(algorithm, resume.with_recorded_defaults(flags), partner)
    typed = [name for name, each in given.items() if not each.source]
    if config.fits_head and (refused := [name for name in typed if name in Optimizer.flags()]):
        raise UserError(
            f"--{refused[0]} is for an optimiser, and this linear head is fitted without one. Drop "
            "it, or train with --preset=photos_finetune or --algorithm=fixmatch."
        )
    if "precision" in typed and flags["precision"] == INT8 != config.run.precision:
        raise UserError("--precision=int8 is for a backbone's cached features alone. Drop it.")

    name = config.algorithm_name
    # The photos preset has flags for a user who chooses another algorithm. They need no remark.
    told = [x for x in ignored if not (config.has_graph_teacher and latest[x].is_from_preset)]
    dropped = [f"{name} ignores {listed(told)}."] if told else []
    notices = [f"{name} takes its data, augmentation and optimiser from {partner}."] * bool(partner)
    flags = {"algorithm": algorithm, **flags, **({"compared_with": partner} if partner else {})}
    flags["from_flagfiles"] = {name: each.value for name, each in given.items() if each.source}
    dropped += guide_notices
    return Resolved(config, flags, dropped, notices + _idle(config, given) + config.cautions())


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"--{name}" for name in names)


def _latest(assignments: Sequence[Assignment]) -> dict[str, Assignment]:
    """Each flag's last value, in the order of those."""
    latest: dict[str, Assignment] = {}
    for each in assignments:
        latest.pop(each.name, None)
        if each.name == "train_dir" and "run_dir" in latest and latest["run_dir"].source:
            del latest["run_dir"]  # or the flagfile's folder would silently win
        if (each.name, bool(each.value)) in (("labeled", True), ("dataset", False)):
            # A flagfile's protocol belongs to its --dataset, which these images replace.
            for name in latest.keys() & PROTOCOL_FLAGS:
                if latest[name].source not in (None, each.source):
                    del latest[name]
        arch = latest.get("arch")
        if each.name == "backbone" and each.value and arch and own_code.is_source(arch.value):
            del latest["arch"]  # and with it, its function's flags
        latest[each.name] = each
    if _is_guide_of_another_backbone(latest):
        del latest["guide"]
    if _is_amount_of_other_images(latest):
        del latest["cached_pool"]
    return latest


def _fitting_guide(config: Config, given: Assignment | None) -> str:
    """A preset's --guide gives way to what a begun run has, and to a short time budget."""
    if not (given and given.source and config.has_graph_teacher) or _recorded_beside(given.source):
        return config.transfer.guide
    if run := resume.begun_run(config.run.run_dir):
        return run.record().settings.get("guide", "")
    seconds = (config.schedule.seconds or math.inf) * (
        1 if config.fits_head else SHARE_BEFORE_TUNING
    )
    return config.transfer.guide if affords_guide(seconds) else ""


def _is_guide_of_another_backbone(latest: dict[str, Assignment]) -> bool:
    """A flagfile's --guide goes with its --backbone, so one flag chooses a lighter model."""
    guide, backbone, order = latest.get("guide"), latest.get("backbone"), list(latest)
    if not (guide and backbone) or guide.source in (None, backbone.source):
        return False
    return backbone.source is None or order.index("backbone") > order.index("guide")


def _is_amount_of_other_images(latest: dict[str, Assignment]) -> bool:
    """A run's flagfile says how much of the pool it happened to read, which binds no new images."""
    source = latest["cached_pool"].source if "cached_pool" in latest else None
    if not (run := _run_of(source)) or "cached_pool" in run.record().changed:
        return False
    return any(latest[x].source != source for x in ("labeled", "unlabeled") if x in latest)


def _of_other_algorithms(
    latest: dict[str, Assignment], algorithms: Sequence[str | Algorithm]
) -> list[str]:
    """The flags of algorithms and networks that were not chosen.

    A typed one is refused, unless the algorithm is a baseline for the one that has it.
    """
    *displaced, kind = (
        defaults.algorithm_named(each) if isinstance(each, str) else type(each)
        for each in algorithms
    )
    network = architecture_kind(latest["arch"].value if "arch" in latest else "")
    usable, foreign = defaults.flags_of(kind, network), []
    for name in (name for name in latest if name not in usable):
        is_owned = defaults.owners(name) or any(name in each.flags() for each in displaced)
        is_baseline = is_owned and _is_labels_only(algorithms[-1])
        if not (latest[name].source or is_baseline or name in _HARMLESS_ELSEWHERE):
            raise UserError(defaults.foreign_flag_message(name, kind))
        foreign.append(name)
    return foreign


def _recorded_beside(flagfile: Path | None) -> dict[str, Any]:
    """A run's own flagfile is completed by that run's record."""
    return resume.recorded_defaults(run) if (run := _run_of(flagfile)) else {}


def _run_of(flagfile: Path | None) -> RunFolder | None:
    run = RunFolder(flagfile.resolve().parent) if flagfile else None
    return run if flagfile and run and flagfile.name == run.flagfile.name and run.is_run else None


def _is_labels_only(algorithm: str | Algorithm) -> bool:
    if not isinstance(algorithm, str) or algorithm == "graph":
        return False
    return defaults.algorithm_named(algorithm)().views().number == 0


def _baseline_partner(algorithms: Sequence[str | Algorithm], has_pool: bool) -> str | None:
    """The semi-supervised algorithm that a labels-only run is compared with, if any.

    That is the one its flags named before; failing that the default, if the data has a pool.
    """
    if not (algorithms and _is_labels_only(algorithms[-1])):
        return None
    named = [each for each in algorithms if isinstance(each, str) and not _is_labels_only(each)]
    return named[-1] if named else DEFAULT_ALGORITHM if has_pool else None


def _names_a_pool(flags: dict[str, Any]) -> bool:
    if flags.get("labeled"):
        return True
    return bool(flags.get("dataset")) and DatasetName.parse(flags["dataset"]).labels is not None


def _idle(config: Config, given: dict[str, Assignment]) -> list[str]:
    """A notice of the flags that have no effect."""
    idle = config.idle_flags() - set(() if config.fits_head else LENGTH_FLAGS)
    # A flagfile may tune these for another mode or algorithm than the one that was chosen after it.
    tuned = given if config.fits_head else {*Transfer.flags(), *config.architecture.idle_flags()}
    unused = [x for x, each in given.items() if x in idle and not (each.source and x in tuned)]
    return [f"With these settings, nothing depends on {listed(unused)}."] if unused else []
