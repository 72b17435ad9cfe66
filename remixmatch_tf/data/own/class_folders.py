"""Reads a folder of class folders, of which some may be no class."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from remixmatch_tf.console import counted
from remixmatch_tf.data.images import image_files
from remixmatch_tf.data.own.hints import Hints
from remixmatch_tf.data.own.spelling import NO_LABEL
from remixmatch_tf.errors import UserError

_SPLIT_FLAGS = {
    **dict.fromkeys(["train", "training"], "labeled"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "eval"], "valid"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
    **dict.fromkeys(["pred", "predict"], "unlabeled"),
}
# Matches seg_train, Training, train2017 and TrainSet.
_SPLIT = re.compile(
    rf"(?P<before>.*[^a-z]|)(?P<word>{'|'.join(_SPLIT_FLAGS)})(?P<after>[^a-z].*|set|data|images|)"
)
_MOST_OTHER_FOLDERS = 2  # beside the splits, such as samples or masks


def read(root: Path, hints: Hints, note: Callable[[str], None]) -> dict[str, list[Path]]:
    """Each class's images. Under the name "" are any that a folder's name calls unlabelled."""
    classes = image_files.find_labeled(root)
    if hints.is_legacy:
        return classes
    for name in list(classes):
        if (root / name).is_symlink() and root.resolve().is_relative_to((root / name).resolve()):
            note(f"{root / name} is a link to a folder that holds it, so it is no class.")
            del classes[name]
    for flag, folder in hints.other_folders.items():
        classes = _without(classes, root, flag, folder, hints, note)
    for name in list(classes):
        if NO_LABEL.fullmatch(name) and not hints.vouches_for(name):
            note(
                f"{root / name} is taken to hold {counted(len(classes[name]), 'image')} without a "
                "label. If it is a class, rename it."
            )
            classes.setdefault("", []).extend(classes.pop(name))
    _check_not_splits(root, classes, hints)
    if not any(paths for name, paths in classes.items() if name):
        raise UserError(
            f"{root} has no class folders with images. Give one folder for each class, as in "
            f"{root / 'cat' / '1.jpg'}."
        )
    return classes


def _without(
    classes: Mapping[str, list[Path]],
    root: Path,
    flag: str,
    folder: Path,
    hints: Hints,
    note: Callable[[str], None],
) -> dict[str, list[Path]]:
    """Less the images in another flag's folder. A class that this empties was never one."""
    real = Path(os.path.realpath(folder.expanduser()))
    if Path(os.path.realpath(root)).is_relative_to(real):  # a pool may hold the labelled images
        return dict(classes)
    parents = {path.parent for paths in classes.values() for path in paths}
    inside = {x for x in parents if Path(os.path.realpath(x)).is_relative_to(real)}
    # Class folders that are links into the pool are classes, unless one is the whole pool.
    if not any(os.path.realpath(x) == str(real) for x in _folders_between(root, inside)):
        return dict(classes)
    kept = {}
    for name, paths in classes.items():
        own = [path for path in paths if path.parent not in inside or hints.vouches_for(name)]
        if len(own) < len(paths):
            note(f"{folder} is given as --{flag}, so its images are no class of {root}.")
        if own or not paths:
            kept[name] = own
    return kept


def _folders_between(root: Path, folders: set[Path]) -> set[Path]:
    return {x for folder in folders for x in (folder, *folder.parents) if root in x.parents}


def _check_not_splits(root: Path, classes: Mapping[str, Sequence[Path]], hints: Hints) -> None:
    filled = [name for name, paths in classes.items() if name and paths]
    found = {name: _SPLIT.fullmatch(name.casefold()) for name in filled}
    parts = {name: x for name, x in found.items() if x and not hints.vouches_for(name)}
    for train in (x for x in parts.values() if _SPLIT_FLAGS[x["word"]] == "labeled"):
        # The rest of the names must agree, or bullet_train and test_tube would pass for splits.
        alike = [name for name, x in parts.items() if _rest(x) == _rest(train)]
        others = len(filled) - len(alike)
        if not others or (len(alike) > 1 and others <= _MOST_OTHER_FOLDERS):
            raise _splits_error(root, {name: parts[name]["word"] for name in alike}, classes)


def _rest(split: re.Match[str]) -> str:
    """The name's other words, less those that any split may have, as in train_data."""
    return re.sub(r"[\W\d_]|set|data|images?|imgs?", "", split["before"] + split["after"])


def _splits_error(
    root: Path, words: Mapping[str, str], classes: Mapping[str, Sequence[Path]]
) -> UserError:
    """A split without class folders is a pool, or holds the images of a table."""
    flags: dict[str, Path] = {}
    for name in sorted(words, key=lambda name: list(_SPLIT_FLAGS).index(words[name])):
        start, flag = root / name, _SPLIT_FLAGS[words[name]]
        for inner in (name, "images"):  # an archive often unpacks into a folder of its own name
            if all(path.is_relative_to(start / inner) for path in classes[name]):
                start /= inner
        if all(path.parent != start for path in classes[name]):
            flags.setdefault(flag, start)
        else:
            flags.setdefault("image_root" if flag == "labeled" else "unlabeled", start)
    if "labeled" not in flags:
        flags = {"labeled": next(iter(sorted(root.glob("*.csv"))), Path("LABELS.csv"))} | flags
    command = shlex.join(f"--{flag}={path}" for flag, path in flags.items())
    return UserError(
        f"{root} holds the splits of a data set ({', '.join(words)}), not classes. To train on "
        f"it, give {command}. If these folders are classes, rename them."
    )
