"""`remixmatch suggest`."""

import dataclasses
import shlex
from collections.abc import Sequence
from typing import ClassVar

from remixmatch_tf import api
from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.console import counted
from remixmatch_tf.labeling.suggest import (
    DEFAULT_BACKBONE,
    DEFAULT_CACHE,
    DEFAULT_SAMPLE,
    MOST_SUGGESTIONS,
)
from remixmatch_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Suggest(Settings):
    """The flags of `remixmatch suggest`."""

    heading: ClassVar[str] = "suggest --images=DIR [--count=10] [--output=to_label.csv]"

    images: str = setting("", "The unlabelled images to pick from, as a folder or a CSV file.")
    count: int = setting(10, "How many images to pick.", at_least=1, at_most=MOST_SUGGESTIONS)
    output: str = setting(
        "to_label.csv", "The CSV file to write for you to fill in. It must not exist yet."
    )
    labeled: str = setting(
        "",
        "The images that are labelled already, as class folders or a CSV file. "
        "By default, those that --model was trained on.",
    )
    model: str = setting(
        "",
        "A run's folder. If it is given, the picks are images that this run is unsure of. "
        "Otherwise they are typical images.",
    )
    backbone: str = setting(
        DEFAULT_BACKBONE,
        "The pretrained network that compares images when there is no --model. "
        "Leave it empty to compare their pixels.",
    )
    cache_dir: str = setting(
        DEFAULT_CACHE, "The folder that keeps decoded images and features. Training can reuse them."
    )
    sample: int = setting(
        DEFAULT_SAMPLE, "Of a larger pool, read only this many images, drawn at random.", at_least=1
    )


def suggest(arguments: Sequence[Argument]) -> None:
    if command := read_command(Suggest, arguments, ["images", "output"]):
        picked = counted(len(api.suggest(**command.values())), "image")
        print(f"Wrote {picked} to label to {command.output}. Fill in its label column, then:")
        flags = [f"--labeled={command.output}", f"--unlabeled={command.images}"]
        print(f"  remixmatch train --preset=photos {shlex.join(flags)}")
