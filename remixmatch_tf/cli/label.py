"""`remixmatch label`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.datasets.load import DataOptions
from remixmatch_tf.images.preparation import AUTO, FRAMINGS, WHOLE_PICTURE
from remixmatch_tf.labeling.live.app import LivePage
from remixmatch_tf.labeling.live.label import serve, sitting
from remixmatch_tf.labeling.suggest import DEFAULT_BACKBONE, DEFAULT_CACHE, DEFAULT_GUIDE
from remixmatch_tf.support.console import say
from remixmatch_tf.support.paths import as_typed
from remixmatch_tf.support.settings import Settings, setting

_READING_FLAGS = ("image_size", "framing", "value_range", "bands")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Label(Settings):
    """The flags of `remixmatch label`."""

    heading: ClassVar[str] = "label --images=DIR [--classes=cat,dog]"

    images: str = setting("", "The images to label, as a folder or a CSV file.")
    output: str = setting(
        "",
        "The CSV file that keeps the labels. If it exists, labelling goes on from it. By default "
        "it lies beside the images: heap-labels.csv for the folder heap.",
    )
    labeled: str = setting("", "Earlier labels to copy into --output, in any form that trains.")
    classes: str = setting("", "The classes' names, separated by commas. The page can add more.")
    describe: str = setting("", "As in training. It also names the classes.")
    backbone: str = setting(DEFAULT_BACKBONE, "The pretrained network that compares images.")
    guide: str | None = setting(
        None,
        f"As in the photos preset, whose guide is {DEFAULT_GUIDE} unless you give a --backbone.",
    )
    image_size: int = setting(0, "As in training.", at_least=0)
    framing: str = setting(WHOLE_PICTURE, "As in training.", choices=FRAMINGS)
    value_range: str = setting(AUTO, "As in training.")
    bands: str = setting("", "As in training.")
    cache_dir: str = setting(DEFAULT_CACHE, "The folder that keeps features. Training reuses them.")
    port: int = setting(0, "The port on 127.0.0.1. 0 takes a free one.", at_least=0, at_most=65535)
    open: bool = setting(True, "Open the page in your browser.")


def label(arguments: Sequence[Argument]) -> None:
    if not (command := read_command(Label, arguments, ["images", "backbone"])):
        return
    guide, images = command.guide, Path(os.path.expanduser(command.images))
    if guide is None:
        guide = "" if any(each.name == "backbone" for each in arguments) else DEFAULT_GUIDE
    output = _path(command.output) or _table_beside(images)
    with sitting(
        images,
        output,
        labeled=_path(command.labeled),
        classes=command.classes,
        describe=_path(command.describe),
        backbone=os.path.expanduser(command.backbone),
        guide=os.path.expanduser(guide),
        cache_dir=Path(os.path.expanduser(command.cache_dir)),
        image_flags=DataOptions.pick(
            {x: getattr(command, x) for x in _READING_FLAGS}
        ).image_flags(),
    ) as session:
        say(f"Your labels are kept in {output}.")
        page = LivePage(session, lambda: _train_flags(command, output, session.heap.guide_source))
        serve(page, command.port, command.open)


def _path(text: str) -> Path | None:
    return Path(os.path.expanduser(text)) if text else None


def _table_beside(images: Path) -> Path:
    whole = Path(os.path.abspath(images))
    table = whole.parent / f"{whole.name if whole.is_dir() else whole.stem}-labels.csv"
    return Path(os.path.expanduser(as_typed(table) or table))


def _train_flags(command: Label, table: Path, guide: str) -> list[str]:
    given = {x: getattr(command, x) for x in ("backbone", "describe", "cache_dir", *_READING_FLAGS)}
    flags = [
        f"--{name}={value}" for name, value in given.items() if value != getattr(Label(), name)
    ]
    if guide != (DEFAULT_GUIDE if command.backbone == DEFAULT_BACKBONE else ""):
        flags.append(f"--guide={guide}")
    return ["--preset=photos", f"--labeled={table}", f"--unlabeled={command.images}", *flags]
