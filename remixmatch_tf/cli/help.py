"""The text of --help, generated from the settings themselves."""

import dataclasses
import inspect
import textwrap
from collections.abc import Mapping
from typing import Any, ClassVar

from remixmatch_tf.algorithms import ALGORITHMS, DEFAULT_ALGORITHM
from remixmatch_tf.cli.arguments import presets
from remixmatch_tf.cli.describe import WIDTH, describe, spelled
from remixmatch_tf.config.config import GROUPS
from remixmatch_tf.config.resolve import configure
from remixmatch_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainCommand(Settings):
    heading: ClassVar[str] = "What to do"

    flagfile: str = setting("", "Read flags from this file, one a line.")
    preset: str = setting("", "Read a shipped flagfile.")
    algorithm: str = setting(DEFAULT_ALGORITHM, "The method.")
    dry_run: bool = setting(False, "Check the flags and print the settings; reads no data.")
    eval_ckpt: str = setting("", "Only evaluate this checkpoint.")


TRAIN_GROUPS: tuple[type[Settings], ...] = (TrainCommand, *GROUPS)


def train_help(algorithm: str | None) -> str:
    chosen = algorithm or DEFAULT_ALGORITHM
    defaults = default_values(chosen)
    sections = [
        "Usage: remixmatch train [FLAGS], or python train.py [FLAGS]\n"
        f"Later flags override earlier ones. Defaults are {chosen}'s; --algorithm shows another's.",
        *(f"{group.heading}\n{describe(group, defaults)}" for group in TRAIN_GROUPS),
        f"{chosen}: {summary(chosen)}\n{describe(ALGORITHMS[chosen], defaults)}",
    ]
    others = [
        _hanging(name, " ".join(spelled(flag, flag.default) for flag in kind.flags().values()))
        for name, kind in ALGORITHMS.items()
        if name != chosen
    ]
    shipped = sorted({"".join(name.partition("/")[:2]) for name in presets()})
    sections += [
        "\n".join(["Other algorithms", *others]),
        "Presets (--preset=FOLDER/ lists a folder's)\n"
        + textwrap.fill(" ".join(shipped), WIDTH, initial_indent="  ", subsequent_indent="  "),
    ]
    return "\n\n".join(sections)


def default_values(algorithm: str) -> Mapping[str, Any]:
    """Without the folders, whose defaults are the machine's."""
    values = configure(algorithm, {}).values()
    return {name: value for name, value in values.items() if name not in ("data_dir", "cache_dir")}


def summary(algorithm: str) -> str:
    return (inspect.getdoc(ALGORITHMS[algorithm]) or "").splitlines()[0]


def _hanging(label: str, text: str) -> str:
    first = f"  {label:19} "
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=" " * 22, break_on_hyphens=False
    )
