"""`remixmatch summarize`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.reporting import table as tables
from remixmatch_tf.reporting.curves import check_plot, plot_curves
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting

_SWITCHES = ("error", "noerror", "by_date", "noby_date")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summarize(Settings):
    """The flags of `remixmatch summarize`."""

    heading: ClassVar[str] = "summarize DIR [--format=markdown] [--plot=curves.png]"

    format: str = setting(
        "text", "The format to print the table in.", choices=tuple(tables.FORMATS)
    )
    error: bool = setting(False, "Show error rates, as the papers do, instead of accuracy.")
    by_date: bool = setting(
        False, "Print only the list of runs on your own images, and not the papers' table."
    )
    last: int | None = setting(
        None,
        "Score each run by the median of its last N test accuracies. By default N is 20, as in "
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
    for each in arguments:
        # In `--error DIR`, the folder is not the switch's value.
        if each.name in ("", *_SWITCHES) and each.text and os.path.isdir(each.text):
            folders.append(each.text)
            if each.name:
                flags.append(dataclasses.replace(each, text=None))
        elif each.name:
            flags.append(each)
        else:
            raise UserError(f"There is no folder {each.text}. Give one that holds runs.")
    if not (command := read_command(Summarize, flags, [])):
        return
    if len(folders) != 1:
        raise UserError(f"Give one folder of runs. Usage: remixmatch {Summarize.heading}")
    plot = Path(os.path.expanduser(command.plot))
    if command.plot:
        check_plot(plot)
    table = tables.summarize(Path(folders[0]), command.error, command.last, command.by_date)
    if command.plot:
        plot_curves(table, plot, command.plot_x)
    print(table.render(command.format), end="")
    if command.format == "csv":
        for note in (table.heading, *table.notes):
            warn(note)
        if table.columns and table.by_date:
            warn("Give --by_date for the list of the runs on your own images.")
