"""What a command's other flags tell about a folder or a table, and what its user is told."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path

from remixmatch_tf.support.console import warn

IMAGE_ROOT_HELP = (
    "The folder in which a table's relative paths or ids start. By default, the table's own."
)


@dataclasses.dataclass(frozen=True)
class Hints:
    image_root: Path | None = None
    """Where a table's relative paths start."""
    class_names: frozenset[str] = frozenset()
    """The classes of a model or of --labeled. These are classes, whatever they look like."""
    other_folders: Mapping[str, Path] = dataclasses.field(default_factory=dict)
    """What other flags name, by flag. Such a folder is no class, though it may lie among some."""
    cache_dir: Path | None = None
    """It usually lies in the project, above which a page's short paths are looked for."""

    def vouches_for(self, name: str) -> bool:
        return name in self.class_names


NO_HINTS = Hints()


def note(source: Path, text: str) -> None:
    """One command lists a source several times, but gives each note on it once."""
    _warn_once(text, source.resolve(), source.stat().st_mtime_ns)


@functools.cache
def _warn_once(text: str, *version: object) -> None:
    warn(text)
