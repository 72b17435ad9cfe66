"""Guesses which flag someone meant by one that doesn't exist."""

import difflib
import re
from collections.abc import Mapping

from remixmatch_tf.support.settings import Flag

_LIKENESS_OF_A_TYPO = 0.8
_MOST_SUGGESTED = 2


def meant_flags(wrong: str, flags: Mapping[str, Flag]) -> str:
    """Sentences that suggest flags, each with a leading space; nothing if no flag is likely.

    A misspelt name counts first, then a description that has the wrong flag's words, and then a
    name that is one of those words.
    """
    words = re.findall(r"[^\W_]+", wrong.lower())
    typos = difflib.get_close_matches(wrong, list(flags), 1, _LIKENESS_OF_A_TYPO)
    names = typos or _described_by(words, flags) or [word for word in words if word in flags]
    return "".join(
        f" {'Or' if number else 'Did you mean'} --{name}? {flags[name].spec.help}".rstrip()
        for number, name in enumerate(names[:_MOST_SUGGESTED])
    )


def _described_by(words: list[str], flags: Mapping[str, Flag]) -> list[str]:
    """The sooner a description has the words, the more it is about them. Each may be cut short."""
    if len("".join(words)) < 4:
        return []
    phrase = re.compile(r"\b" + r"\w*(?: of| the)* ".join(map(re.escape, words)))
    places = {name: phrase.search(flag.spec.help.lower()) for name, flag in flags.items()}
    starts = {name: found.start() for name, found in places.items() if found}
    return sorted(starts, key=starts.__getitem__)
