"""`remixmatch suggest`."""

import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from remixmatch_tf import api
from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.images.preparation import AUTO, FRAMINGS, WHOLE_PICTURE
from remixmatch_tf.labeling import label_studio, page
from remixmatch_tf.labeling.suggest import (
    DEFAULT_BACKBONE,
    DEFAULT_CACHE,
    DEFAULT_GUIDE,
    DEFAULT_SAMPLE,
    MOST_SUGGESTIONS,
)
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting
from remixmatch_tf.tables import label_table
from remixmatch_tf.tables.hints import IMAGE_ROOT_HELP


@dataclasses.dataclass(frozen=True, kw_only=True)
class Suggest(Settings):
    """The flags of `remixmatch suggest`."""

    heading: ClassVar[str] = "suggest --images=DIR [--count=10] [--audit=N] [--output=to_label.csv]"

    images: str = setting(
        "",
        "The unlabelled images to pick from, as a folder or a CSV file. By default, the pool that "
        "--model was trained on.",
    )
    count: int = setting(10, "How many images to pick.", at_least=0, at_most=MOST_SUGGESTIONS)
    audit: int = setting(
        0,
        "How many more images to draw at random. Models are scored on them, and never trained "
        "on them.",
        at_least=0,
        at_most=MOST_SUGGESTIONS,
    )
    output: str = setting(
        "to_label.csv",
        "The CSV file to write. It must not exist yet. A page to label the images in is written "
        "beside it, with the ending .html.",
    )
    label_studio: bool = setting(
        False, "Also write tasks and a labelling configuration for Label Studio, beside --output."
    )
    labeled: str = setting(
        "",
        "The images that are labelled already, as class folders, a CSV file or an export of "
        "Label Studio. By default, those that --model was trained on.",
    )
    image_root: str = setting("", IMAGE_ROOT_HELP)
    model: str = setting(
        "",
        "A run's folder. If it is given, the picks are images that this run is unsure of. "
        "Otherwise they are typical images.",
    )
    classes: str = setting(
        "",
        "Pick likely images of these classes, whose names are separated by commas. Without a "
        "--model, name all the classes: their images are then found and guessed by their names.",
    )
    describe: str = setting("", "As in training. Without a --model, it also names the classes.")
    guide: str = setting(DEFAULT_GUIDE, "The SigLIP that reads the names of the classes.")
    backbone: str = setting(
        DEFAULT_BACKBONE,
        "The pretrained network that compares images when there is no --model. "
        "Leave it empty to compare their pixels.",
    )
    image_size: int = setting(0, "As in training. A --model brings its own.", at_least=0)
    framing: str = setting(
        WHOLE_PICTURE, "As in training. A --model brings its own.", choices=FRAMINGS
    )
    value_range: str = setting(AUTO, "As in training. A --model brings its own.")
    bands: str = setting("", "As in training. A --model brings its own.")
    cache_dir: str = setting(
        DEFAULT_CACHE, "The folder that keeps decoded images and features. Training can reuse them."
    )
    sample: int = setting(
        DEFAULT_SAMPLE, "Of a larger pool, read only this many images, drawn at random.", at_least=1
    )


def suggest(arguments: Sequence[Argument]) -> None:
    if command := read_command(Suggest, arguments, ["output"]):
        command = dataclasses.replace(command, images=command.images or _own_pool(command.model))
        asked = api.suggest(**command.values())
        print("\n".join(_next_steps(command, asked)))


def _own_pool(model: str) -> str:
    """Without --unlabeled, a run's pool is the rows of its table that have no label."""
    run = RunFolder(Path(model).expanduser())
    flag = "unlabeled" if model and "unlabeled" in run.record().locations else "labeled"
    if not model or not (pool := run.place(flag, "give --images.")):
        raise UserError(f"--images is missing. Usage: remixmatch {Suggest.heading}")
    return str(pool)


def _next_steps(command: Suggest, asked: Sequence[Path]) -> Iterator[str]:
    output, audited = Path(command.output), _waiting_audit(command)
    share = f", {audited:,} of them for the audit" if audited else ""
    yield f"Wrote {counted(len(asked), 'image')} to label to {output}{share}."
    saved, opening = f"~/Downloads/{page.saved_name(output)}", page.path_beside(output)
    yield f"Label them by opening {opening}. Then, with the file that it saves:"
    yield f"  remixmatch {shlex.join(_next_command(command, saved))}"
    yield f"Or fill in the label column of {output}, and give that file instead."
    if command.label_studio:
        tasks, configuration = label_studio.paths_beside(output)
        yield "Or, in Label Studio:"
        yield f"  1. Make a project with the code in {configuration} as its labelling interface."
        yield f"  2. Import {tasks}, label, export as JSON, and give the export as --labeled."


def _waiting_audit(command: Suggest) -> int:
    rows = label_table.read(Path(command.output).expanduser())
    return sum(row.role == label_table.AUDIT and not row.label for row in rows)


def _next_command(command: Suggest, saved: str) -> list[str]:
    if command.model:
        flagfile = f"--flagfile={RunFolder(Path(command.model)).flagfile}"
        words = ["train", flagfile, f"--labeled={saved}", f"--unlabeled={command.images}"]
    elif command.count or command.labeled:
        words = ["train", "--preset=photos", f"--labeled={saved}", f"--unlabeled={command.images}"]
    else:  # an audit alone gives nothing to train on
        output = Path(command.output)
        picks = f"--output={output.with_stem(f'{output.stem}-picks')}"
        words = ["suggest", f"--labeled={saved}", f"--images={command.images}", picks]
    if command.image_root and not Path(command.images).expanduser().is_dir():
        words.append(f"--image_root={command.image_root}")
    for name in ("image_size", "framing", "value_range", "bands", "describe", "guide"):
        if (value := getattr(command, name)) != getattr(Suggest(), name):
            words.append(f"--{name}={value}")
    return words
