"""The class prior that --p_unlabeled gives."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from remixmatch_tf.support.errors import UserError, did_you_mean

FROM_LABELS = "labels"
ESTIMATE = "estimate"
PRIOR_WORDS = ("", FROM_LABELS, ESTIMATE)
"""The flag's values that give no weights."""

# A name may hold commas and equals signs, so an entry ends only after a number.
_NAMED_WEIGHT = re.compile(r"\s*(.+?)\s*[=:]\s*([-+]?[0-9.]+(?:e[-+]?[0-9]+)?)\s*(?:,|\Z)")
_LISTED_CLASSES = 20


def spelled_out(text: str, label_counts: np.ndarray) -> str:
    """Returns the flag's value, with a word replaced by the labelled set's proportions.

    A survey that has estimated other proportions has put them in the word's place by then.
    """
    return ",".join(map(str, label_counts)) if text in (FROM_LABELS, ESTIMATE) else text


def parse_prior(text: str, class_count: int | None = None) -> np.ndarray:
    """Turns weights such as `1,2,1` into probabilities.

    Named weights can be checked without a `class_count`. To be used, they need `in_class_order`.
    """
    malformed = UserError(
        f"--p_unlabeled={text}: give one weight per class, none negative and not all zero, "
        f"such as 1,2,1 or cat=1,dog=2; or the word {FROM_LABELS} or {ESTIMATE}."
    )
    named = _named(text) if class_count is None else []
    try:
        weights = np.array([weight for _, weight in named] or text.split(","), float)
    except ValueError:
        raise malformed from None
    if (weights < 0).any() or not 0 < weights.sum() < np.inf:
        raise malformed
    if class_count not in (None, len(weights)):
        raise UserError(
            f"--p_unlabeled={text} has {len(weights)} weights, but the data has {class_count} "
            "classes. Give one weight per class."
        )
    return weights / weights.sum()


def in_class_order(text: str, class_names: Sequence[str]) -> str:
    """The weights as a plain list, with one for each class."""
    classes = _listed(class_names)
    if not (entries := _named(text)):
        try:
            parse_prior(text, len(class_names))
        except UserError as error:
            raise UserError(f"{error} The classes are, in order: {classes}.") from None
        return text
    wanted = [unicodedata.normalize("NFC", name).strip() for name in class_names]
    weights = {unicodedata.normalize("NFC", name): weight for name, weight in entries}
    if strangers := [name for name in weights if name not in wanted]:
        problem = f"names {strangers[0]!r}, which is no class.{did_you_mean(strangers[0], wanted)}"
    elif len(weights) < len(entries):
        problem = "names a class twice."
    elif missing := [name for name in wanted if name not in weights]:
        problem = f"has no weight for {_listed(missing)}."
    else:
        return ",".join(weights[name] for name in wanted)
    raise UserError(f"--p_unlabeled={text} {problem} Give one weight for each of: {classes}.")


def described(text: str, class_names: Sequence[str]) -> str:
    """A line that shows which class got which of a plain list of weights."""
    listed = listed_shares(parse_prior(text), class_names)
    return f"--p_unlabeled expects this pool, in class order: {listed}."


def listed_shares(shares: np.ndarray, class_names: Sequence[str], digits: int = 3) -> str:
    pairs = zip(class_names, shares, strict=True)
    return _listed([f"{name} {100 * share:.{digits}g}%" for name, share in pairs])


def _named(text: str) -> list[tuple[str, str]]:
    """The names and weights in `cat=1,dog=2`; nothing if the text is not of that form."""
    entries, position = [], 0
    while found := _NAMED_WEIGHT.match(text, position):
        entries.append((found[1], found[2]))
        position = found.end()
    return entries if position == len(text) else []


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_LISTED_CLASSES]) + (", …" if items[_LISTED_CLASSES:] else "")
