"""`remixmatch evaluate`, `predict`, `export` and `suggest`."""

import dataclasses
import shlex
import sys
from collections.abc import Sequence
from typing import ClassVar

from remixmatch_tf import api
from remixmatch_tf.cli.arguments import Argument
from remixmatch_tf.cli.command import read_command
from remixmatch_tf.console import counted
from remixmatch_tf.serving.export import FORMATS
from remixmatch_tf.serving.suggest import DEFAULT_BACKBONE, DEFAULT_CACHE, MOST_SUGGESTIONS
from remixmatch_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluate(Settings):
    heading: ClassVar[str] = "evaluate --model=RUN [--test=DIR]"

    model: str = setting("", "A run's folder, or an export.")
    test: str = setting("", "Class folders or a CSV; default: the run's own test set.")
    data_dir: str = setting("", "Where the run's data set is now, if it has moved.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predict(Settings):
    heading: ClassVar[str] = "predict --model=RUN --images=DIR [--output=labels.csv]"

    model: str = setting("", "A run's folder, or an export.")
    images: str = setting("", "An image, or a folder with images at any depth.")
    output: str = setting("", "The CSV file to write; default: standard output.")
    top_k: int = setting(1, "Labels for each image.", at_least=1)
    abstain_below: float = setting(
        0.0, "Leave the label empty under this confidence.", at_least=0, at_most=1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Export(Settings):
    heading: ClassVar[str] = "export --model=RUN --output=DIR [--format=onnx]"

    model: str = setting("", "A run's folder, finished or not.")
    output: str = setting("", "A folder; or a .onnx or .tflite file.")
    format: str = setting("saved_model", "The kind of model.", choices=FORMATS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Suggest(Settings):
    heading: ClassVar[str] = "suggest --images=DIR [--count=10] [--output=to_label.csv]"

    images: str = setting("", "The pool: a folder or a CSV.")
    count: int = setting(10, "Images to pick.", at_least=1, at_most=MOST_SUGGESTIONS)
    output: str = setting("to_label.csv", "The CSV file to fill in; it must be new.")
    labeled: str = setting("", "The labels so far; default: those of --model.")
    model: str = setting("", "A run's folder: pick images that it is unsure of.")
    backbone: str = setting(DEFAULT_BACKBONE, "Compares images without --model; empty uses pixels.")
    cache_dir: str = setting(DEFAULT_CACHE, "Pixels and features, shared with training.")


def evaluate(arguments: Sequence[Argument]) -> None:
    if command := read_command(Evaluate, arguments, ["model"]):
        print(api.evaluate(**command.values()))


def predict(arguments: Sequence[Argument]) -> None:
    if command := read_command(Predict, arguments, ["model", "images"]):
        print(api.predict(**command.values()), file=sys.stdout if command.output else sys.stderr)


def export(arguments: Sequence[Argument]) -> None:
    if command := read_command(Export, arguments, ["model", "output"]):
        step = api.export(command.model, command.output, format=command.format)
        print(f"Exported the checkpoint at step {step} to {command.output}.")


def suggest(arguments: Sequence[Argument]) -> None:
    if command := read_command(Suggest, arguments, ["images", "output"]):
        picked = counted(len(api.suggest(**command.values())), "image")
        print(f"Wrote {picked} to label to {command.output}. Fill in its label column, then:")
        flags = [f"--labeled={command.output}", f"--unlabeled={command.images}"]
        print(f"  remixmatch train --preset=photos {shlex.join(flags)}")
