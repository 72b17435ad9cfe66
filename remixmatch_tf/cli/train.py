"""`remixmatch train`."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.cli.arguments import Argument, Assignment, expand, parse, wants_help
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.cli.help import TrainCommand, train_help
from remixmatch_tf.config import resolve as configuration
from remixmatch_tf.config.config import LENGTH_FLAGS, SHARED_FLAGS, Config
from remixmatch_tf.config.loading import with_image_size
from remixmatch_tf.datasets.named.protocol import PROTOCOL_FLAGS
from remixmatch_tf.job.single_checkpoint import evaluate_checkpoint
from remixmatch_tf.job.start import run_job
from remixmatch_tf.optim.optimizer import Optimizer
from remixmatch_tf.reporting.preview import check_output, draw_preview
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.records import flagfile_text
from remixmatch_tf.runs.resume import recorded_defaults, with_recorded_defaults
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Flag, Settings, Spec, setting
from remixmatch_tf.training import flops

OLD_PIPELINE_FLAGS = ("shuffle", "para_parse", "para_augment")
# Every original script took it, even those whose training it cannot change.
_HARMLESS_ELSEWHERE = ("p_unlabeled",)
_SEVERALFOLD = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preview(Settings):
    """The flags that `remixmatch preview` has beside those of `train`."""

    heading: ClassVar[str] = "preview [FLAGS OF train] [--output=preview.png]"

    output: str = setting(
        "preview.png", "The picture to write, as a .png, .jpg, .svg or .pdf file."
    )


@dataclasses.dataclass(frozen=True)
class Resolved:
    """A command line after its flagfiles, conflicts and defaults have been worked out."""

    command: TrainCommand
    config: Config
    flags: dict[str, Any]
    """The keyword arguments with which `remixmatch_tf.train` would arrive at `config`."""
    notices: list[str]
    """What became of flags that `config` doesn't show."""

    def check_only_settings(self, user: str) -> None:
        """Refuses the flags that ask `remixmatch train` to do something else than train."""
        for name in ("dry_run", "eval_ckpt"):
            if getattr(self.command, name):
                raise UserError(f"{user} cannot do --{name}. Drop it, or use `remixmatch train`.")


def train(arguments: Sequence[Argument], started: float) -> None:
    if wants_help(arguments):
        named = [each.text or "" for each in arguments if each.name == "algorithm"]
        is_full = any(each.name == "helpfull" for each in arguments)
        print(train_help(named[-1] if named else None, is_full))
        return
    resolved = resolve(arguments)
    for notice in resolved.notices + resolved.config.cautions():
        warn(notice)
    if resolved.command.dry_run:
        print(flagfile_text(resolved.config.values()), end="")
        try:
            resolved.config.check_complete()
        except UserError as refusal:
            warn(f"A real run would be refused. {refusal}")
    elif resolved.command.eval_ckpt:
        print(evaluate_checkpoint(resolved.config, Path(resolved.command.eval_ckpt).expanduser()))
    else:
        result = run_job(resolved.config, started)
        if result.flops is not None:
            print(f"Training compute: {flops.described(result.flops)}")
        if result.accuracy is not None:
            print(f"Test accuracy: {result.accuracy:.2f}%")
        if result.mean_recall is not None and resolved.config.reports_recall:
            print(f"Test mean recall: {result.mean_recall:.2f}%")
        if result.auroc is not None:
            print(f"Test AUROC for unknown classes: {result.auroc:.2f}%")
        if result.report:
            print(f"Report: {result.report}")
        print(f"SavedModel: {result.export_dir}")
        print(f"TensorBoard: tensorboard --logdir={shlex.quote(str(result.run_dir))}")


def preview(arguments: Sequence[Argument]) -> None:
    own = [each for each in arguments if each.name == "output" or wants_help([each])]
    if command := read_command(Preview, own, []):
        resolved = resolve([each for each in arguments if each not in own])
        resolved.check_only_settings("preview")
        check_output(output := Path(command.output).expanduser())
        config = with_image_size(resolved.config)
        draw_preview(config, config.data.load(say), output)
        print(f"Wrote {command.output}.")


def read_flags(*words: str) -> dict[str, Any]:
    """Keyword arguments for `remixmatch_tf.train`, from words such as "--preset=quickstart"."""
    resolved = resolve(expand(words))
    resolved.check_only_settings("read_flags")
    for notice in resolved.notices:
        warn(notice)
    return resolved.flags


def resolve(arguments: Sequence[Argument]) -> Resolved:
    """Checks the flags and fills in the defaults, without touching any data."""
    assignments = parse(arguments, _all_flags())
    latest: dict[str, Assignment] = {}
    for each in assignments:
        latest.pop(each.name, None)  # keeps the order of last mention
        if each.name == "train_dir" and "run_dir" in latest and latest["run_dir"].source:
            del latest["run_dir"]  # or the flagfile's folder would silently win
        if (each.name, bool(each.value)) in (("labeled", True), ("dataset", False)):
            # A flagfile's protocol belongs to its --dataset, which these images replace.
            for name in latest.keys() & PROTOCOL_FLAGS:
                if latest[name].source not in (None, each.source):
                    del latest[name]
        latest[each.name] = each
    values = {name: each.value for name, each in latest.items()}
    command = TrainCommand.pick(values)
    kind = configuration.algorithm_named(command.algorithm)
    labels_only = configuration.is_labels_only(command.algorithm)

    usable = kind.flags() | SHARED_FLAGS
    ignored = [name for name in values if name not in usable and configuration.owners(name)]
    for name in ignored:
        if not (latest[name].source or labels_only or name in _HARMLESS_ELSEWHERE):
            raise UserError(configuration.foreign_flag_message(name, kind))
    # The photos preset has flags for a user who chooses another algorithm. They need no remark.
    if command.algorithm == "graph":
        ignored = [name for name in ignored if not latest[name].is_from_preset]
    earlier = [each.value for each in assignments if each.name == "algorithm"]
    has_pool = configuration.names_a_pool(values)
    partner = configuration.baseline_partner(command.algorithm, earlier, has_pool)
    flags = {name: value for name, value in values.items() if name in usable}
    if "grey" in latest and latest["grey"].is_from_preset:
        flags.setdefault("color_ops", None)
    for source in filter(None, dict.fromkeys(each.source for each in latest.values())):
        if (run := RunFolder(source.resolve().parent)).is_run and source.name == run.flagfile.name:
            flags = recorded_defaults(run) | flags
    config = configuration.configure(command.algorithm, with_recorded_defaults(flags), partner)
    configuration.check_optimizer_flags(config, [x for x in latest if not latest[x].source])
    if config.fits_head:
        flags["for_optimizer"] = {x: flags.pop(x) for x in Optimizer.flags() if x in flags}
    flags = {"algorithm": command.algorithm, **flags}
    if partner:
        flags["compared_with"] = partner
    notices = _notices(config, latest, ignored, partner) + _fewer_updates(assignments, config)
    return Resolved(command, config, flags, notices)


def _all_flags() -> dict[str, Flag]:
    flags = {name: Flag(name, int, 0, Spec()) for name in OLD_PIPELINE_FLAGS}
    for kind in ALGORITHMS.values():
        flags |= kind.flags()
    return flags | SHARED_FLAGS | TrainCommand.flags()


def _notices(
    config: Config, given: dict[str, Assignment], ignored: list[str], partner: str | None
) -> list[str]:
    def listed(names: list[str]) -> str:
        return ", ".join(f"--{name}" for name in names)

    name, notices = config.algorithm_name, []
    if partner:
        notices.append(f"{name} takes its data, augmentation and optimiser from {partner}.")
    if ignored:
        notices.append(f"{name} ignores {listed(ignored)}.")
    if old := [flag for flag in OLD_PIPELINE_FLAGS if flag in given]:
        notices.append(f"Ignoring {listed(old)}, which only tuned the original's input pipeline.")
    if "shuffle" in given and not config.data.shuffle_buffer:
        notices[-1] += " For its sampling, give --shuffle_buffer."
    idle = config.idle_flags() - set(() if config.fits_head else LENGTH_FLAGS)
    # A preset may tune these for another mode or algorithm than the one that was chosen after it.
    tuned = given if config.fits_head else Transfer.flags()
    idle -= {flag for flag in tuned if flag in given and given[flag].source}
    if unused := [flag for flag in given if flag in idle]:
        notices.append(f"With these settings, nothing depends on {listed(unused)}.")
    return notices


def _fewer_updates(assignments: Sequence[Assignment], config: Config) -> list[str]:
    """A note if a larger --batch makes a flagfile's --train_kimg last far fewer updates."""
    lengths = [each for each in assignments if each.name in LENGTH_FLAGS and each.value]
    if not lengths or lengths[-1].name != "train_kimg" or not lengths[-1].source:
        return []
    before = assignments[: assignments.index(lengths[-1])]
    own = [each for each in assignments if each.source == lengths[-1].source or each in before]
    batches = [each.value for each in own if each.name == "batch" and each.source]
    planned, schedule = batches[-1] if batches else SHARED_FLAGS["batch"].default, config.schedule
    if not 0 < _SEVERALFOLD * planned <= schedule.batch:
        return []
    updates = schedule.duration // planned
    return [
        f"--batch={schedule.batch} cuts the run from {updates:,} updates to {schedule.updates:,}, "
        f"because {lengths[-1].source.name} gives its length in images. To keep the number of "
        f"updates, add --train_steps={updates}."
    ]
