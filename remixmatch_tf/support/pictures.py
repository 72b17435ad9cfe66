"""Saves figures, and names their maker in their metadata so that no run learns from one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from remixmatch_tf.support import files, receipts
from remixmatch_tf.support.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Purpose = Literal["preview", "plot"]

_NAMING_THE_MAKER: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": files.TAG}},
    ".jpg": {"pil_kwargs": {"comment": files.TAG}},
}
_SUFFIXES = (*_NAMING_THE_MAKER, ".svg", ".pdf")
_HEAD_BYTES = 256  # the maker's name lies within these


def check_target(path: Path, purpose: Purpose, flag: str) -> None:
    """Refuses a name of an unknown format, and any file but an earlier picture of this purpose."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"{flag}={path}: end the name in one of {', '.join(_SUFFIXES)}.")
    receipts.check_replaceable(path, flag, purpose)


def save(figure: "Figure", path: Path, purpose: Purpose, flag: str, **options: Any) -> None:
    """Writes the figure in the format that `path` ends in. `options` go to `savefig`."""
    suffix = path.suffix.lower()
    with receipts.writing(path, flag, purpose) as draft:
        figure.savefig(draft, format=suffix[1:], **options, **_NAMING_THE_MAKER.get(suffix, {}))


def is_stamped(path: str) -> bool:
    """Whether this is a PNG or JPEG that `save` wrote, even if it has left its receipt behind."""
    if not (path.lower().endswith(tuple(_NAMING_THE_MAKER)) and os.path.isfile(path)):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return files.TAG.encode() in file.read(_HEAD_BYTES)
    except OSError:
        return False
