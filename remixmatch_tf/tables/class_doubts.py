"""Warns of classes that are probably a slip. Each could be meant, so none stops a run."""

import collections
import difflib
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

from remixmatch_tf.support.console import counted, listing
from remixmatch_tf.tables import spelling

_VAGUE = {"unknown", "none", "unsure", "unsorted", "unclassified", "todo", "tbd", "pool", "-"}
_VAGUE |= {"uncategorized", "uncategorised", "unsup"}
_NO_LABEL_WITHIN = re.compile(
    r"(?<![a-z])((un|no[nt]?)[ _-]?(labell?ed|annotated)|(no|to)[ _-]?labels?(?![a-z]))"
)
_FEWEST_CLASSES_TO_JUDGE = 21  # with fewer, one label a class is a common start
_USUAL_SIZE = 10  # beside classes this large, one with a single image stands out
_MOST_COMPARISONS = 10**5


def doubts(class_names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """`class_names` are in the order of their numbers, and `labels` has one for each image."""
    counts = collections.Counter(labels)
    joined = sorted(spelling.joined(counts))
    single = [name for name, count in counts.items() if count == 1 and name not in joined]
    return [
        *(f"{name!r} joins several classes, but is trained as one." for name in joined[:5]),
        *_vague(class_names),
        *_twins(class_names),
        *(_one_each(single, counts) or _typos(single, counts)),
        *_order(class_names),
    ]


def _vague(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        folded = name.casefold()
        is_vague = folded.strip("_()[]") in _VAGUE or _NO_LABEL_WITHIN.search(folded)
        if is_vague or spelling.NO_LABEL.fullmatch(name):
            yield (
                f"{name!r} is trained as a class. If its images merely have no label yet, empty "
                "those cells, or give its folder as --unlabeled."
            )


def _twins(names: Sequence[str]) -> Iterator[str]:
    """A table with these is refused, unless it vouches for them. Folders can only be warned of."""
    alike = collections.defaultdict(list)
    for name in names:
        alike[spelling.gist(name)].append(repr(name))
    if pairs := [" and ".join(group) for group in alike.values() if len(group) > 1]:
        yield listing("These are trained as different classes. If they are one, merge them:", pairs)


def _one_each(single: Sequence[str], counts: Mapping[str, int]) -> list[str]:
    if 2 * len(single) <= sum(counts.values()):
        return []
    if len(single) < _FEWEST_CLASSES_TO_JUDGE and not spelling.are_sentences(single):
        return []
    return [
        f"{len(single):,} of the {len(counts):,} classes have one labelled image each, such as "
        f"{single[0][:80]!r}. Check that the labels are classes, and not ids, captions or amounts."
    ]


def _typos(single: Sequence[str], counts: Mapping[str, int]) -> Iterator[str]:
    common = [name for name, count in counts.items() if count > 1]
    stands_out = statistics.median(counts.values()) >= _USUAL_SIZE
    can_compare = len(single) * len(common) <= _MOST_COMPARISONS
    lines = []
    for name in single:
        near = difflib.get_close_matches(name, common if can_compare else [], cutoff=0.75)
        # Names such as type1 and type2 differ by design.
        if near := [x for x in near if re.sub(r"\d", "", x) != re.sub(r"\d", "", name)]:
            lines.append(f"{name!r}, beside {near[0]!r} with {counted(counts[near[0]], 'image')}")
        elif stands_out:
            lines.append(repr(name))
    if lines:
        yield listing(
            "Each of these labels occurs once, and is trained as a class of its own. If it is a "
            "typo, correct it:",
            lines,
        )


def _order(names: Sequence[str]) -> Iterator[str]:
    are_numbers = all(re.fullmatch(r"[0-9]{1,9}", name) for name in names)
    if are_numbers and list(names) != sorted(names, key=int):
        order = ", ".join(names[:12]) + (", …" if names[12:] else "")
        yield (
            f"Classes are ordered as text: {order}. The model's class ids and a plain list in "
            "--p_unlabeled follow that order, not the numbers. Pad the names with zeros, as "
            "in 01, to make the two agree."
        )
