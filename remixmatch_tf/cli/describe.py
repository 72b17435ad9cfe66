"""Formats flags as --help shows them."""

import textwrap
from collections.abc import Container, Mapping
from typing import Any

from remixmatch_tf.support.settings import Flag, Settings

WIDTH = 100

_HELP_COLUMN = 26


def describe(
    group: type[Settings], defaults: Mapping[str, Any] | None = None, omitted: Container[str] = ()
) -> str:
    """A paragraph for each of the group's flags. `defaults` overrides the values shown."""
    return "\n".join(
        textwrap.fill(
            meaning(flag),
            WIDTH,
            initial_indent=f"  {spelled(flag, (defaults or {}).get(name, flag.default))}  ".ljust(
                _HELP_COLUMN
            ),
            subsequent_indent=" " * _HELP_COLUMN,
            break_on_hyphens=False,
        )
        for name, flag in group.flags().items()
        if name not in omitted
    )


def spelled(flag: Flag, value: Any) -> str:
    """The flag as one would type it to give it this value."""
    if flag.kind is bool:
        if value is None:
            return f"--[no]{flag.name}"
        return f"--{flag.name}" if value else f"--no{flag.name}"
    return f"--{flag.name}={'' if value is None else value}"


def meaning(flag: Flag) -> str:
    """The flag's help text, followed by its choices if it has any."""
    if choices := ", ".join(map(str, flag.spec.choices)):
        return f"{flag.spec.help} One of {choices}."
    return flag.spec.help
