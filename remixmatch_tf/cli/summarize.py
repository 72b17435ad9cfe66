"""`remixmatch summarize`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.reporting import reference
from remixmatch_tf.reporting import table as tables
from remixmatch_tf.reporting.curves import check_plot, plot_curves, save_plot
from remixmatch_tf.reporting.results import PARTS
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting

_REFERENCE_PLOT = Path("reference.png")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summarize(Settings):
    """The flags of `remixmatch summarize`."""

    heading: ClassVar[str] = "summarize DIR… [--format=markdown] [--plot=curves.png]"

    format: str = setting(
        "text", "The format to print the table in.", choices=tuple(tables.FORMATS)
    )
    on: str | None = setting(
        None,
        "The images to compare the runs on. The default is valid, if every run has such images.",
        choices=tuple(PARTS),
    )
    best: bool = setting(False, "Score each run by its best evaluation, as USB does.")
    reference: bool = setting(
        False, "Say whether each run, finished or not, is near the known curve for its settings."
    )
    error: bool = setting(False, "Show error rates, as the papers do, instead of accuracy.")
    by_date: bool = setting(
        False, "Print only the list of runs on your own images, and not the papers' table."
    )
    last: int | None = setting(
        None,
        "Score each run by the median of its last N accuracies. By default N is 20, as in "
        "the papers, if those all lie in the run's last tenth. Otherwise it is 1.",
        at_least=1,
    )
    plot: str = setting("", "Draw the learning curves in this .png, .jpg, .svg or .pdf file.")
    plot_x: str = setting(
        "kimg",
        "What the curves' horizontal axis counts: labelled images seen, or training time.",
        choices=("kimg", "seconds"),
    )


def summarize(arguments: Sequence[Argument]) -> None:
    flags, folders = [], []
    switches = [name for name, flag in Summarize.flags().items() if flag.kind is bool]
    for each in arguments:
        # In `--error DIR`, the folder is not the switch's value.
        if (
            each.name.removeprefix("no") in ("", *switches)
            and each.text
            and os.path.isdir(each.text)
        ):
            folders.append(Path(each.text))
            if each.name:
                flags.append(dataclasses.replace(each, text=None))
        elif each.name:
            flags.append(each)
        else:
            raise UserError(f"There is no folder {each.text}. Give one that holds runs.")
    if not (command := read_command(Summarize, flags, [])):
        return
    if not folders:
        raise UserError(f"Give a folder of runs. Usage: remixmatch {Summarize.heading}")
    plot = Path(os.path.expanduser(command.plot))
    if command.plot:
        check_plot(plot)
    if command.reference:
        found = reference.checks(folders)
        print("\n\n".join(map(str, found)))
        picture = plot if command.plot else _REFERENCE_PLOT
        save_plot(lambda: reference.draw(found), picture)
        print(f"\nWrote {picture}.")
        return
    table = tables.summarize(
        folders, command.error, command.last, command.by_date, on=command.on, best=command.best
    )
    if command.plot:
        plot_curves(table, plot, command.plot_x)
    print(table.render(command.format), end="")
    if command.format == "csv":
        for note in (table.heading, *table.notes):
            warn(note)
        if table.columns and table.by_date:
            warn("Give --by_date for the list of the runs on your own images.")
