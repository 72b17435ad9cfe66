"""Reads a folder of class folders, and stops if its levels could mean something else."""

import collections
import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from remixmatch_tf.images import image_files
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import masks, spelling, splits
from remixmatch_tf.tables.hints import Hints, note
from remixmatch_tf.tables.label_table import Row

_MOST_OTHER_FOLDERS = 2  # beside the splits, such as samples
_SERIAL = re.compile(r"\d+|(?<=[\W_])\w$")
_NUMBERED_CLASS = re.compile(r"^c?0$|class|label|grade|stage|level|type", re.IGNORECASE)

_Branches = Mapping[str, set[tuple[str, ...]]]
"""For each top folder, the subfolders that hold its images, as parts of a path; () is itself."""


def read(root: Path, hints: Hints) -> tuple[list[Row], set[str]]:
    """A row for each image, and the classes, among which is any empty folder."""
    found = image_files.find_labeled(root)
    rows = [Row(path, name) for name, paths in found.items() for path in paths]
    unwanted = left_out(root, [row.path for row in rows])
    for flag, folder in hints.other_folders.items():
        own = _images_in(folder, root, [x.path for x in rows if not hints.vouches_for(x.label)])
        if own:
            note(root, f"{folder} is given as --{flag}, so its images are no class of {root}.")
        unwanted |= own
    for name, paths in found.items():
        if root.resolve().is_relative_to((root / name).resolve()):
            note(root, f"{root / name} is a link to a folder that holds it, so it is no class.")
            unwanted.update(paths)
        elif spelling.NO_LABEL.fullmatch(name) and not hints.vouches_for(name):
            note(root, f"{root / name} is taken to mean no label. If it is a class, rename it.")
            rows = [Row(row.path, "") if row.label == name else row for row in rows]
    rows = [row for row in rows if row.path not in unwanted]
    inner = {x: x.relative_to(root).parts[1:] for x in {row.path.parent for row in rows}}
    branches = collections.defaultdict(set)
    for row in (row for row in rows if row.label):
        branches[row.label].add(inner[row.path.parent])
    if not branches:
        raise UserError(f"{root} has no images with a class. Give one folder for each class.")
    _check_levels(root, branches, hints)
    # A folder such as cat/test gives its images that role.
    flags = {x: next(filter(None, map(splits.flag_of, parts)), "") for x, parts in inner.items()}
    empty = {name for name in found if not (found[name] or spelling.NO_LABEL.fullmatch(name))}
    return [row.in_split(flags[row.path.parent]) for row in rows], {*branches, *empty}


def left_out(root: Path, paths: Sequence[Path]) -> set[Path]:
    """The masks among a folder's images."""
    if unwanted := masks.among(root, paths):
        note(root, f"Left out {counted(len(unwanted), 'mask')}, such as {min(unwanted)}.")
    return unwanted


def _images_in(folder: Path, root: Path, paths: Collection[Path]) -> set[Path]:
    """Those of the images that lie in `folder`, if that is one of the folders below the root."""
    real, parents = os.path.realpath(folder.expanduser()), {path.parent for path in paths}
    below = {x for parent in parents for x in (parent, *parent.parents) if root in x.parents}
    same = [x for x in below if os.path.realpath(x) == real]
    return {path for path in paths for x in same if path.is_relative_to(x)}


def _check_levels(root: Path, branches: _Branches, hints: Hints) -> None:
    """Refuses top folders that may be splits, copies of the whole, or sources such as sites."""
    doubted = {name: own for name, own in branches.items() if not hints.vouches_for(name)}
    parsed = {name: splits.parse(name) for name in doubted}
    for _, rest in (x for x in parsed.values() if splits.FLAGS.get(x[0]) == "labeled"):
        # The rest of the names must agree, or bullet_train and test_tube would pass for splits.
        alike = {name: x[0] for name, x in parsed.items() if x[0] and x[1] == rest}
        others = len(branches) - len(alike)
        if not others or (len(alike) > 1 and others <= _MOST_OTHER_FOLDERS):
            raise _splits_error(root, alike, branches)
    for name, own in doubted.items():
        if spelling.JOINED.search(name):
            raise UserError(f"{root / name} names several labels, but an image has one. Rename it.")
        repeated = [{x for x in parts if x != name and () in branches.get(x, ())} for parts in own]
        if all(repeated) or len(set().union(*repeated)) > 1:
            raise UserError(
                f"{root / name} holds folders named like the classes beside it, so it may be a "
                "copy or a split, and no class. Move it out, or give it alone; or, if it is a "
                f"test set, give --test={root / name}. If it is a class, rename its subfolders."
            )
    # A folder with images of its own is a class, whatever its subfolders are called.
    nested = {name: own for name, own in doubted.items() if () not in own}
    for depth in range(max((len(parts) for own in nested.values() for parts in own), default=0)):
        levels = [{x[depth] for x in own if x[depth:]} for own in nested.values()]
        uses = collections.Counter(name for level in levels for name in level)
        shared = sorted(name for name, count in uses.items() if count > 1)
        if len(shared) < 2 or 2 * sum(uses[name] for name in shared) <= uses.total():
            continue
        if not all(map(splits.flag_of, shared)) and (
            _are_serial(nested) or not _are_serial(shared)
        ):
            raise UserError(
                f"The classes in {root} could be its folders ({', '.join([*nested][:5])}) or the "
                f"subfolders that they share ({', '.join(shared[:5])}). For the folders, put at "
                "least one image directly in each. For the subfolders, give one folder, such as "
                f"{root / next(iter(nested))}, or list all images in a CSV of path and label."
            )


def _are_serial(names: Collection[str]) -> bool:
    """Whether these are dates, or count something other than classes, as cam1 and site_b do."""
    stems = {_SERIAL.sub("", name.casefold()) for name in names}
    return len(stems) == 1 and not any(map(_NUMBERED_CLASS.search, names))


def _splits_error(root: Path, words: Mapping[str, str], branches: _Branches) -> UserError:
    """A split without class folders is a pool, or holds the images of a table."""
    flags: dict[str, Path] = {}
    for name in sorted(words, key=lambda name: list(splits.FLAGS).index(words[name])):
        start, flag, own = root / name, splits.FLAGS[words[name]], branches[name]
        for inner in (name, "images"):  # an archive often unpacks into a folder of its own name
            if all(parts[:1] == (inner,) for parts in own):
                start, own = start / inner, {parts[1:] for parts in own}
        if () in own:
            flag = "image_root" if flag == "labeled" else "unlabeled"
        flags.setdefault(flag, start)
    if "labeled" not in flags:
        flags = {"labeled": next(iter(sorted(root.glob("*.csv"))), Path("LABELS.csv"))} | flags
    command = shlex.join(f"--{flag}={path}" for flag, path in flags.items())
    return UserError(
        f"{root} holds the splits of a data set ({', '.join(words)}), not classes. To train on "
        f"it, give {command}. If these folders are classes, rename them."
    )
