"""`remixmatch evaluate`, `predict`, `export` and `serve`."""

import dataclasses
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from remixmatch_tf import api
from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.serving.answers import answer
from remixmatch_tf.serving.export import FORMATS
from remixmatch_tf.serving.predict import check_output
from remixmatch_tf.support.settings import Settings, setting
from remixmatch_tf.tables.hints import IMAGE_ROOT_HELP
from remixmatch_tf.training.distributed import crew
from remixmatch_tf.training.distributed.cluster import joined_cluster


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluate(Settings):
    """The flags of `remixmatch evaluate`."""

    heading: ClassVar[str] = "evaluate --model=RUN [--test=DIR] [--against=RUN]"

    model: str = setting("", "The model to score: a run's folder or an exported SavedModel.")
    test: str = setting(
        "",
        "The labelled images to score, as class folders or a CSV file. "
        "By default, the run's own test set is scored, or else its audit.",
    )
    image_root: str = setting("", IMAGE_ROOT_HELP)
    data_dir: str = setting("", "The folder that holds the run's data set, if it has moved.")
    abstain_below: float = setting(
        0.0, "Count an image as refused if its confidence is below this.", at_least=0, at_most=1
    )
    abstain_unfamiliar: float | None = setting(
        None, "Count an image as refused if its familiarity is below this.", at_least=0, at_most=1
    )
    against: str = setting("", "Another run or export, to compare with on the same images.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predict(Settings):
    """The flags of `remixmatch predict`."""

    heading: ClassVar[str] = "predict --model=RUN --images=DIR [--output=predictions.csv]"

    model: str = setting("", "The model to use: a run's folder or an exported SavedModel.")
    images: str = setting("", "The image to label, or a folder with images at any depth.")
    output: str = setting(
        "",
        "The CSV file to write. It must be new, or hold earlier predictions that nobody has "
        "edited or trained on. By default, the rows go to standard output.",
    )
    sort_into: str = setting(
        "",
        "A folder in which to link the images into a folder for each class, with the doubtful "
        "ones in no_label. No file is moved or replaced.",
    )
    top_k: int = setting(1, "How many of the likeliest classes to list for each image.", at_least=1)
    abstain_below: float = setting(
        0.0, "Leave an image's label empty if its confidence is below this.", at_least=0, at_most=1
    )
    abstain_unfamiliar: float | None = setting(
        None,
        "Leave an image's label empty if its familiarity is below this. By default, only images "
        "that are clearly beyond the run's own get none. 0.05 also refuses about 5% of ordinary "
        "images, and more of another kind. 0 refuses none.",
        at_least=0,
        at_most=1,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Export(Settings):
    """The flags of `remixmatch export`."""

    heading: ClassVar[str] = "export --model=RUN --output=DIR [--format=onnx]"

    model: str = setting("", "The folder of the run to export. It need not have finished.")
    output: str = setting(
        "",
        "The folder to write, or the name of a .onnx or .tflite file. "
        "Only an earlier export is ever replaced.",
    )
    format: str = setting("saved_model", "The format to write the model in.", choices=FORMATS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Serve(Settings):
    """The flags of `remixmatch serve`."""

    heading: ClassVar[str] = "serve --model=RUN [--port=8501]"

    model: str = setting(
        "", "A run's folder, an exported SavedModel, or a folder of numbered exports."
    )
    port: int = setting(
        8501, "The port to listen on. 0 takes a free one.", at_least=0, at_most=65535
    )
    host: str = setting(
        "127.0.0.1",
        "The address to listen on. With 0.0.0.0, anyone who reaches this machine may use it.",
    )


def evaluate(arguments: Sequence[Argument]) -> None:
    if command := read_command(Evaluate, arguments, ["model"]):
        print(api.evaluate(**command.values()))


def predict(arguments: Sequence[Argument]) -> None:
    if not (command := read_command(Predict, arguments, ["model", "images"])):
        return
    if (cluster := joined_cluster()) and cluster.rank:
        model = functools.cache(api.load_model)  # within a task, so that the chief hears of errors
        crew.helping(cluster, {"answer": lambda task: answer(model(command.model), task)})
        return
    with crew.leading(cluster):
        if command.output:  # before the model is loaded, which can take a while
            check_output(Path(os.path.expanduser(command.output)))
        print(api.predict(**command.values()), file=sys.stdout if command.output else sys.stderr)


def export(arguments: Sequence[Argument]) -> None:
    if command := read_command(Export, arguments, ["model", "output"]):
        step = api.export(command.model, command.output, format=command.format)
        print(f"Exported the checkpoint at step {step} to {command.output}.")


def serve(arguments: Sequence[Argument]) -> None:
    if command := read_command(Serve, arguments, ["model", "host"]):
        from remixmatch_tf.serving.server import app  # late, since no other command needs FastAPI

        app.serve(Path(os.path.expanduser(command.model)), command.host, command.port)
