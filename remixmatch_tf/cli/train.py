"""`remixmatch train`."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from remixmatch_tf import resolver
from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.cli.arguments import Argument, expand, parse, wants_help
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.cli.help import TrainCommand, train_help
from remixmatch_tf.config.config import LENGTH_FLAGS, SHARED_FLAGS, Config
from remixmatch_tf.config.defaults import algorithm_named
from remixmatch_tf.config.loading import with_image_size
from remixmatch_tf.job.single_checkpoint import evaluate_checkpoint
from remixmatch_tf.job.start import run_job
from remixmatch_tf.networks.own_architecture import architecture_kind
from remixmatch_tf.reporting.preview import check_output, draw_preview
from remixmatch_tf.runs.records import flagfile_text
from remixmatch_tf.support import own_code
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Assignment, Flag, Settings, Spec, setting
from remixmatch_tf.training import flops

OLD_PIPELINE_FLAGS = ("shuffle", "para_parse", "para_augment")
_SEVERALFOLD = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preview(Settings):
    """The flags that `remixmatch preview` has beside those of `train`."""

    heading: ClassVar[str] = "preview [FLAGS OF train] [--output=preview.png]"

    output: str = setting(
        "preview.png", "The picture to write, as a .png, .jpg, .svg or .pdf file."
    )


@dataclasses.dataclass(frozen=True)
class Resolved(resolver.Resolved):
    """A command line's settings, with what it asks `remixmatch train` to do."""

    command: TrainCommand

    def check_only_settings(self, user: str) -> None:
        """Refuses the flags that ask `remixmatch train` to do something else than train."""
        for name in ("dry_run", "eval_ckpt"):
            if getattr(self.command, name):
                raise UserError(f"{user} cannot do --{name}. Drop it, or use `remixmatch train`.")


def train(arguments: Sequence[Argument], started: float) -> None:
    if wants_help(arguments):
        named = {each.name: each.text or "" for each in arguments}
        is_full = any(each.name == "helpfull" for each in arguments)
        print(train_help(named.get("algorithm"), is_full, named.get("arch", "")))
        return
    resolved = resolve(arguments)
    for notice in resolved.dropped + resolved.notices:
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
        if result.valid_accuracy is not None:
            print(f"Validation accuracy: {result.valid_accuracy:.2f}%")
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
    """Keyword arguments for `remixmatch_tf.train`, from words such as "--preset=quickstart".

    Override one with `read_flags(...) | {"batch": 8}`. An algorithm that you pass to `train` wins
    over the preset's. --dry_run and --eval_ckpt are refused, since only the command can do those.
    """
    resolved = resolve(expand(words))
    resolved.check_only_settings("read_flags")
    for notice in resolved.dropped:  # `train` tells of the others
        warn(notice)
    return resolved.flags


def resolve(arguments: Sequence[Argument]) -> Resolved:
    """Checks the flags and fills in the defaults, without touching any data."""
    own_code.reread()
    arguments = [x for n, x in enumerate(arguments) if not _has_moved(x, arguments[n + 1 :])]
    assignments = parse(arguments, _all_flags(arguments))
    values = {each.name: each.value for each in assignments}
    own = {*TrainCommand.flags(), *OLD_PIPELINE_FLAGS} - {"algorithm"}
    found = resolver.resolve([each for each in assignments if each.name not in own])
    dropped = found.dropped + _old_pipeline(values, found.config)
    dropped += _fewer_updates(assignments, found.config)
    return Resolved(found.config, found.flags, dropped, found.notices, TrainCommand.pick(values))


def _has_moved(argument: Argument, later: Sequence[Argument]) -> bool:
    """Whether this names the user's code in a file that is gone, and a later flag replaces it."""
    if argument.name not in own_code.CODE_FLAGS or not own_code.is_source(argument.text):
        return False
    file = own_code.file_of(own_code.spelled(argument.text))
    return any(each.name == argument.name for each in later) and not Path(file).exists()


def _all_flags(arguments: Sequence[Argument]) -> dict[str, Flag]:
    """Those of every built-in algorithm, and of the user's code that the arguments name."""
    own = {name: Flag(name, int, 0, Spec()) for name in OLD_PIPELINE_FLAGS} | TrainCommand.flags()
    groups: list[type[Settings]] = [*ALGORITHMS.values()]
    groups += [algorithm_named(x.text) for x in arguments if x.name == "algorithm" and x.text]
    groups += [architecture_kind(x.text) for x in arguments if x.name == "arch"]
    flags = SHARED_FLAGS | {name: flag for group in groups for name, flag in group.flags().items()}
    if clash := flags.keys() & own.keys():
        raise UserError(f"Your code has a setting {min(clash)}, and so does train. Rename yours.")
    return flags | own


def _old_pipeline(values: dict[str, Any], config: Config) -> list[str]:
    if not (old := [flag for flag in OLD_PIPELINE_FLAGS if flag in values]):
        return []
    notice = f"Ignoring {resolver.listed(old)}, which only tuned the original's input pipeline."
    is_missed = "shuffle" in values and not config.data.shuffle_buffer
    return [notice + (" For its sampling, give --shuffle_buffer." if is_missed else "")]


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
