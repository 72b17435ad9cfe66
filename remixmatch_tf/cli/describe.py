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
    shown = [
        flag for flag in group.flags().values() if flag.is_typable and flag.name not in omitted
    ]
    entries = [entry(flag, (defaults or {}).get(flag.name, flag.default)) for flag in shown]
    return "\n".join(
        textwrap.fill(
            meaning or "It has no description.",
            WIDTH,
            initial_indent=f"  {usage}  ".ljust(_HELP_COLUMN),
            subsequent_indent=" " * _HELP_COLUMN,
            break_on_hyphens=False,
        )
        for usage, meaning in entries
    )


def entry(flag: Flag, default: Any) -> tuple[str, str]:
    """The flag with its default, and its meaning. A switch is shown as its text describes it."""
    text = flag.spec.help
    if flag.kind is bool:
        usage = f"--{flag.name}" if default is False else f"--[no]{flag.name}"
        return usage, f"{text} It is on by default.".strip() if default else text
    choices = ", ".join(flag.spec.options())
    return spelled(flag, default), f"{text} One of {choices}." if choices else text


def spelled(flag: Flag, value: Any) -> str:
    """The flag as one would type it to give it this value."""
    if flag.kind is bool:
        if value is None:
            return f"--[no]{flag.name}"
        return f"--{flag.name}" if value else f"--no{flag.name}"
    return f"--{flag.name}={'' if value is None else value}"
