"""Mistakes that the user can mend."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Its message names the cause and the remedy; the command line shows it with no traceback."""


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence, with its leading space, that suggests the nearest known word; or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {prefix}{nearest[0]}?" if nearest else ""
