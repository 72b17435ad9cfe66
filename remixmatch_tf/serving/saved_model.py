"""Writes the SavedModel, which needs neither Keras nor this package."""

import dataclasses
import functools
import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from remixmatch_tf.images.decoding import ImageShape, decode, fit
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.runs import migrate
from remixmatch_tf.runs.assessment import RECOMMENDED
from remixmatch_tf.serving import tf_serving
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

FORMAT = 3

SCORES = ("familiarity", "unknown", "accepted")
"""The outputs with one value an image that a model may have, in the order of their columns."""

_DESCRIPTION = Path("assets.extra", "remixmatch.json")
INT8_FRONT = Path("assets.extra", "backbone_int8.tflite")


@dataclasses.dataclass(frozen=True)
class Served:
    """A model as every export format takes it."""

    network: Callable[..., dict[str, tf.Tensor]]
    """From uint8 images (N, *image_shape) to float32 `logits`, and perhaps some of `SCORES`."""
    variables: Sequence[tf.Variable]
    """Those that `network` reads."""
    preparation: Preparation
    class_names: Sequence[str]
    step: int
    origin: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The run, its date and its measured accuracy."""
    own_guesses: Sequence[int] = ()
    """How many images of the run's sample it takes for each class."""
    int8_front: bytes = b""
    """The backbone that its head was fitted on. `network` takes those features after the images."""

    @property
    def image_shape(self) -> ImageShape:
        return self.preparation.shape

    def outputs(self, pixels: tf.Tensor, *features: tf.Tensor) -> dict[str, tf.Tensor]:
        """Those of `network`. One that has no sample to judge by accepts every image."""
        accepted = tf.ones(tf.shape(pixels)[:1], tf.bool)
        return {"accepted": accepted} | self.network(pixels, *features)

    def description(self) -> dict[str, Any]:
        """The content of the JSON file that accompanies the export."""
        return {
            "format": FORMAT,
            "image_shape": list(self.image_shape),
            "preparation": self.preparation.to_json(),
            "class_names": list(self.class_names),
            "step": int(self.step),
            "recommended": RECOMMENDED,
            "own_guesses": list(self.own_guesses),
            **self.origin,
        }


def check_output(output: Path) -> None:
    """Refuses to replace anything but an empty folder or an earlier export."""
    folder = Path(os.path.realpath(output))
    try:
        obstacle = _obstacle(folder)
    except OSError as error:
        obstacle = f"cannot be checked ({error.strerror})"
    if obstacle:
        example = output / "model" if os.path.isdir(folder) else f"{output}_new"
        raise UserError(
            f"{output} {obstacle}, so it was left alone. Export to a new folder, such as {example}."
        )
    files.check_writable(folder, "--output")


def _obstacle(folder: Path) -> str | None:
    """Why an export may not take this folder's place, if there is a reason."""
    if not os.path.lexists(folder):
        return None
    # The folder is swapped for a new one, which would strand a shell that stands inside it.
    if Path.cwd().is_relative_to(folder):
        return "is the working directory or contains it"
    if (folder / "run.json").exists():
        return "is a run's folder"
    if not folder.is_dir() or (any(folder.iterdir()) and not (folder / _DESCRIPTION).is_file()):
        return "already exists and is not an exported model"
    for name in ("variables", _DESCRIPTION.parent):
        if (folder / name).is_symlink():  # saving would write through it, into another folder
            return f"has a link in place of its {name} folder"
    return None


def write_saved_model(served: Served, output: Path) -> None:
    check_output(output)
    module = tf.Module()
    module.weights = list(served.variables)
    signatures = _signatures(served)
    if served.int8_front:
        specs = (
            tf.TensorSpec([None, *served.image_shape], tf.uint8),
            tf.TensorSpec([None, 1, 1, None]),
        )
        module.on_features = tf.function(
            lambda pixels, features: _answers(served.outputs(pixels, features), served.class_names),
            input_signature=specs,
            autograph=False,
        )
    folder = output.resolve()
    with files.staged(folder) as draft:
        if folder.is_dir():
            # Keeps what the user added, such as warm-up requests of their own.
            shutil.copytree(folder, draft, symlinks=True)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(draft), signatures, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        files.write_json(draft / _DESCRIPTION, served.description())
        (draft / INT8_FRONT).unlink(missing_ok=True)
        if served.int8_front:
            (draft / INT8_FRONT).write_bytes(served.int8_front)
        tf_serving.write_warm_up(draft, served.preparation)
        # First, so that a server never finds no version, and a kill leaves the export still to do.
        tf_serving.publish_version(draft, folder)


def copy_saved_model(source: Path, output: Path) -> None:
    with files.staged(folder := output.resolve()) as draft:
        for each in filter(Path.is_dir, (folder, source)):  # the first keeps what the user added
            shutil.copytree(each, draft, symlinks=True, dirs_exist_ok=True)
        tf_serving.publish_version(draft, folder)


def stored_description(export_dir: Path) -> dict[str, Any]:
    """The JSON of the export in this folder; empty if there is no export."""
    return description_of(export_dir) if (export_dir / _DESCRIPTION).is_file() else {}


def _signatures(served: Served) -> dict[str, Any]:
    preparation, class_names = served.preparation, served.class_names
    image_shape = preparation.shape
    network = tf.function(served.outputs, autograph=False).get_concrete_function(
        tf.TensorSpec([None, *image_shape], tf.uint8)
    )
    shapes = {"logits": (len(class_names),), **dict.fromkeys(SCORES, ())}

    def for_no_images() -> dict[str, tf.Tensor]:
        outputs = network.structured_outputs.items()
        return {name: tf.zeros([0, *shapes[name]], each.dtype) for name, each in outputs}

    def classify(images: tf.Tensor) -> dict[str, tf.Tensor]:
        # Not every layer accepts an empty batch.
        outputs = tf.cond(tf.size(images) > 0, lambda: network(images), for_no_images)
        outputs = {name: tf.ensure_shape(x, [None, *shapes[name]]) for name, x in outputs.items()}
        return _answers(outputs, class_names)

    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        spec = tf.TensorSpec(image_shape, tf.uint8)
        read = functools.partial(decode, preparation=preparation)
        # One at a time, as each file may hold as many pixels as are allowed at once.
        images = tf.map_fn(read, image_bytes, parallel_iterations=1, fn_output_signature=spec)
        return classify(images)

    def from_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        if len(preparation.bands) == 2:  # they would be taken for grey and alpha
            lacking = tf.cast(tf.equal(tf.shape(pixels)[3], 2), tf.int32)
            pixels = tf.pad(pixels, [[0, 0], [0, 0], [0, 0], [0, lacking]])
        fits = tf.reduce_all(tf.equal(tf.shape(pixels)[1:], image_shape))
        how = preparation.framing, preparation.background
        images = tf.cond(fits, lambda: pixels, lambda: fit(pixels, image_shape, *how))
        return classify(tf.ensure_shape(images, [None, *image_shape]))

    def traced(function: Callable, spec: tf.TensorSpec) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(spec)

    return {
        "serving_default": traced(from_files, tf.TensorSpec([None], tf.string, "image_bytes")),
        "pixels": traced(from_pixels, tf.TensorSpec([None] * 4, tf.uint8, "pixels")),
    }


def _answers(outputs: dict[str, tf.Tensor], class_names: Sequence[str]) -> dict[str, tf.Tensor]:
    logits = outputs.pop("logits")
    class_ids = tf.argmax(logits, axis=1)
    return outputs | {
        "probabilities": tf.nn.softmax(logits),
        "class_ids": class_ids,
        "class_names": tf.gather(tf.constant(list(class_names)), class_ids),
    }


def description_of(export_dir: Path) -> dict[str, Any]:
    path = export_dir / _DESCRIPTION
    if not path.is_file():
        raise UserError(
            f"{export_dir} is not an exported model: it has no {_DESCRIPTION}. "
            "Give a run's folder, or one that `remixmatch export` wrote."
        )
    try:
        description = json.loads(path.read_text(encoding="utf-8"))
        is_newer = description["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged_error(export_dir) from error
    if is_newer:
        raise UserError(
            f"{export_dir} has format {description['format']}, and this version reads up to "
            f"{FORMAT}. Upgrade remixmatch-tf."
        )
    if not description.keys() >= {"image_shape", "class_names", "step"}:
        raise damaged_error(export_dir)
    return migrate.export_description(description)


def damaged_error(export_dir: Path) -> UserError:
    return UserError(
        f"The model in {export_dir} is incomplete or damaged. "
        "Copy it again, or write it anew with `remixmatch export`."
    )
