"""Reads and writes a run's small files, each of which carries the version of its format."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from remixmatch_tf.runs import migrate
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

WRITE_ANEW = "Delete it, and run the training command again to have it written anew."


def write(path: Path, version: int, content: Mapping[str, Any]) -> None:
    """As JSON or as NumPy's arrays, by the path's ending."""
    if path.suffix == ".json":
        files.write_json(path, {"format": version, **content})
        return
    with files.staged(path) as draft, draft.open("wb") as stream:
        np.savez(stream, format=version, **content)


@contextlib.contextmanager
def opened(path: Path, version: int, remedy: str = WRITE_ANEW) -> Iterator[dict[str, Any]]:
    """Yields the content in today's form. If the block cannot use it, the file is damaged."""
    try:
        if path.suffix == ".json":
            content = json.loads(path.read_text(encoding="utf-8"))
        else:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                content = dict(archive)
        if (found := content.pop("format")) > version:
            raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
        yield migrate.upgraded(path, found, content)
    except UserError:
        raise
    except files.DAMAGED as error:
        raise UserError(f"{path} is damaged. {remedy}") from error
