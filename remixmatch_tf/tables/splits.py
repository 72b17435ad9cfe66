"""Recognises the names of a data set's splits, in folders, files and a table's cells."""

import re

# Each word has the flag that takes such images. Of two words for one flag, the first is preferred.
FLAGS = {
    **dict.fromkeys(["train", "training", "trainval"], "labeled"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "eval"], "valid"),
    **dict.fromkeys(["test", "testing", "holdout", "heldout"], "test"),
    **dict.fromkeys(["pred", "predict", "unlabeled", "unlabelled"], "unlabeled"),
}
_FILLER = r"[\W\d_]|set|split|data|images?|imgs?|labels?|public|private"
_NAME = re.compile(rf"(.*[^a-z]|(?:{_FILLER})*)({'|'.join(FLAGS)})([^a-z].*|(?:{_FILLER})*)")


def parse(name: str) -> tuple[str, str]:
    """The word for a split in a name, and the other words, less those that any split may have.

    Train_Data gives ("train", ""), bullet_train gives ("train", "bullet"), and cat gives ("", "").
    """
    found = _NAME.fullmatch(name[:255].casefold())
    return (found[2], re.sub(_FILLER, "", found[1] + found[3])) if found else ("", "")


def flag_of(name: str) -> str:
    """The flag of a name such as Test or val2017, which says nothing else; otherwise ""."""
    word, rest = parse(name)
    return "" if rest else FLAGS.get(word, "")
