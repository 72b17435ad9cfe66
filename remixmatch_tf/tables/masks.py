"""Tells segmentation masks from the images that they belong to."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.images import file_reader

_WORDS = r"(?:mask|seg|segmentation|gt|ground[ _-]?truth|label|annotation|trimap)s?"
_AFFIX = re.compile(rf"^{_WORDS}[ ._-]|[ ._-]{_WORDS}(?:[ _-]?\d+)?$", re.IGNORECASE)
_FOLDER = re.compile(rf"(?<![a-z]){_WORDS}(?![a-z])", re.IGNORECASE)
_PAIRS_READ = 3
_MOST_BITS = 2  # of a pixel's entropy: a mask has a few flat areas, even when saved as a JPEG


def among(root: Path, paths: Sequence[Path]) -> set[Path]:
    """The files that are named after another image, and are its mask.

    x_mask.png beside x.png is one by name alone. x.png beside x.jpg, or masks/x.png, could be a
    picture in its own right, so a few such pairs of each folder are read.
    """
    beside, anywhere = collections.defaultdict(list), {}
    folders = {path.parent for path in paths}
    marked = {folder for folder in folders if _FOLDER.search(os.path.relpath(folder, root))}
    for path in paths:
        beside[path.parent, path.stem].append(path)
        if path.parent not in marked:
            anywhere[path.stem] = path
    masks, suspects = set(), collections.defaultdict(list)
    for path in paths:
        stem = _AFFIX.sub("", path.stem)
        image = next((x for x in beside.get((path.parent, stem), ()) if x != path), None)
        if image and stem != path.stem:
            masks.add(path)
        elif image := image or (anywhere.get(stem) if path.parent in marked else None):
            suspects[path.parent, path.suffix].append((path, image))
    for pairs in suspects.values():
        if all(_bits(x) < min(_bits(image) / 2, _MOST_BITS) for x, image in pairs[:_PAIRS_READ]):
            masks.update(path for path, _ in pairs)
    return masks


def _bits(path: Path) -> float:
    """The entropy of an image's first band. An unreadable file gets NaN, which fails any test."""
    with file_reader.libraries_quiet():
        picture = file_reader.read(path, (1,))
    if isinstance(picture, file_reader.Unreadable):
        return np.nan
    shares = np.unique(picture.values, return_counts=True)[1] / picture.values.size
    return float(-shares @ np.log2(shares))
