"""`remixmatch summarize`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.console import warn
from remixmatch_tf.errors import UserError
from remixmatch_tf.reporting import table as tables
from remixmatch_tf.reporting.curves import plot_curves
from remixmatch_tf.reporting.results import SCORED_REPORTS
from remixmatch_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summarize(Settings):
    heading: ClassVar[str] = "summarize DIR [--format=markdown] [--plot=curves.png]"

    format: str = setting("text", "The table's form.", choices=tuple(tables.FORMATS))
    error: bool = setting(False, "Show error rates, as the papers do, instead of accuracy.")
    last: int = setting(SCORED_REPORTS, "Score the median of this many reports.", at_least=1)
    plot: str = setting("", "Draw the learning curves in this .png, .svg or .pdf file.")
    plot_x: str = setting("kimg", "The curves' horizontal axis.", choices=("kimg", "seconds"))


def summarize(arguments: Sequence[Argument]) -> None:
    flags, folders = [], []
    for each in arguments:
        # In `--error DIR`, the folder is not the switch's value.
        if each.name in ("", "error", "noerror") and each.text and Path(each.text).is_dir():
            folders.append(each.text)
            flags += [dataclasses.replace(each, text=None)] * bool(each.name)
        elif each.name:
            flags.append(each)
        else:
            raise UserError(f"There is no folder {each.text}. Give one that holds runs.")
    if not (command := read_command(Summarize, flags, [])):
        return
    if len(folders) != 1:
        raise UserError(f"Give one folder of runs. Usage: remixmatch {Summarize.heading}")
    table = tables.summarize(Path(folders[0]), command.error, command.last)
    if command.plot:
        plot_curves(table, Path(command.plot).expanduser(), command.plot_x)
    print(table.render(command.format), end="")
    if command.format == "csv":
        for note in table.notes:
            warn(note)
