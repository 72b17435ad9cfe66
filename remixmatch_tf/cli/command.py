"""Reads the flags of a command that has a single group of settings."""

from collections.abc import Sequence
from typing import TypeVar

from remixmatch_tf.cli.arguments import Argument, parse, wants_help
from remixmatch_tf.cli.describe import describe
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings

Command = TypeVar("Command", bound=Settings)


def read_command(
    kind: type[Command], arguments: Sequence[Argument], required: Sequence[str]
) -> Command | None:
    """Returns the command's settings, or prints its help and returns None if --help was given.

    The class's `heading` serves as the usage line.
    """
    if wants_help(arguments):
        print(f"Usage: remixmatch {kind.heading}\n\n{describe(kind)}")
        return None
    command = kind.pick({each.name: each.value for each in parse(arguments, kind.flags())})
    for name in required:
        if not getattr(command, name):
            raise UserError(f"--{name} is missing. Usage: remixmatch {kind.heading}")
    return command
