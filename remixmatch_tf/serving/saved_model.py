"""Writes and loads the SavedModel, which needs neither Keras nor this package."""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf import files
from remixmatch_tf.data.images.decoding import ImageShape, decode, fit
from remixmatch_tf.data.images.pixel_file import Images, batches
from remixmatch_tf.errors import UserError

FORMAT = 1

_DESCRIPTION = Path("assets.extra", "remixmatch.json")


def eval_batch(image_shape: ImageShape) -> int:
    """How many images go through the network at once.

    Rounding can depend on this number, so training's evaluations use the same one.
    """
    height, width, _ = image_shape
    return max(1, min(256, 2**19 // (height * width)))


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


def write_saved_model(
    logits: Callable[[tf.Tensor], tf.Tensor],
    variables: Sequence[tf.Variable],
    image_shape: ImageShape,
    class_names: Sequence[str],
    output: Path,
    step: int,
) -> None:
    """Writes a model whose `logits` map uint8 images (N, *image_shape) to float32 logits.

    `variables` are the ones that `logits` reads.
    """
    check_output(output)
    module = tf.Module()
    module.weights = list(variables)
    signatures = _signatures(logits, image_shape, class_names)
    folder = output.resolve()
    with files.staged(folder) as draft:
        if folder.is_dir():
            # Keeps what the user added, such as TensorFlow Serving's warm-up requests.
            shutil.copytree(folder, draft, symlinks=True)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(draft), signatures, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        files.write_json(draft / _DESCRIPTION, describe(image_shape, class_names, step))


def describe(image_shape: ImageShape, class_names: Sequence[str], step: int) -> dict[str, Any]:
    """The content of the JSON file that accompanies an export in any format."""
    return {
        "format": FORMAT,
        "image_shape": list(image_shape),
        "class_names": list(class_names),
        "step": int(step),
    }


def exported_step(export_dir: Path) -> int | None:
    """The training step of the export in this folder; None if there is none."""
    return _description(export_dir)["step"] if (export_dir / _DESCRIPTION).is_file() else None


class Predictor:
    """An exported model. Its methods take uint8 images (N, height, width, channels) of any size."""

    def __init__(self, export_dir: Path) -> None:
        description = _description(export_dir)
        height, width, channels = description["image_shape"]
        self.image_shape: ImageShape = (height, width, channels)
        self.class_names: tuple[str, ...] = tuple(description["class_names"])
        try:
            self._model = _load(export_dir)
            self._classify = self._model.signatures["pixels"]
        except (OSError, ValueError, KeyError, IndexError, tf.errors.OpError) as error:
            raise _damaged(export_dir) from error

    def probabilities(self, images: Images) -> np.ndarray:
        """float32 (N, classes), in the order of `class_names`."""
        return self._output("probabilities", images)

    def class_ids(self, images: Images) -> np.ndarray:
        return self._output("class_ids", images)

    def _output(self, name: str, images: Images) -> np.ndarray:
        if images.dtype != np.uint8 or len(images.shape) != 4 or not 1 <= images.shape[3] <= 4:
            raise UserError(
                f"The images are {images.dtype} with shape {images.shape}. "
                "Give uint8 pixels from 0 to 255 with shape (N, height, width, channels)."
            )
        parts = batches(images, eval_batch(self.image_shape))
        return np.concatenate([self._classify(pixels=tf.constant(part))[name] for part in parts])


def _signatures(
    logits: Callable[[tf.Tensor], tf.Tensor], image_shape: ImageShape, class_names: Sequence[str]
) -> dict[str, Any]:
    network = tf.function(logits, input_signature=[tf.TensorSpec([None, *image_shape], tf.uint8)])

    def classify(images: tf.Tensor) -> dict[str, tf.Tensor]:
        # Not every layer accepts an empty batch.
        scores = tf.cond(
            tf.size(images) > 0, lambda: network(images), lambda: tf.zeros([0, len(class_names)])
        )
        scores = tf.ensure_shape(scores, [None, len(class_names)])
        class_ids = tf.argmax(scores, axis=1)
        return {
            "probabilities": tf.nn.softmax(scores),
            "class_ids": class_ids,
            "class_names": tf.gather(tf.constant(list(class_names)), class_ids),
        }

    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        spec = tf.TensorSpec(image_shape, tf.uint8)
        return classify(
            tf.map_fn(lambda file: decode(file, image_shape), image_bytes, fn_output_signature=spec)
        )

    def from_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        fits = tf.reduce_all(tf.equal(tf.shape(pixels)[1:], image_shape))
        images = tf.cond(fits, lambda: pixels, lambda: fit(pixels, image_shape))
        return classify(tf.ensure_shape(images, [None, *image_shape]))

    def traced(function: Callable, spec: tf.TensorSpec) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(spec)

    return {
        "serving_default": traced(from_files, tf.TensorSpec([None], tf.string, "image_bytes")),
        "pixels": traced(from_pixels, tf.TensorSpec([None] * 4, tf.uint8, "pixels")),
    }


def _load(export_dir: Path) -> Any:
    if not glob.has_magic(str(export_dir)):
        return tf.saved_model.load(str(export_dir))
    # TensorFlow takes the path for a pattern, and finds nothing under a name like "runs [old]".
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "model")
        link.symlink_to(export_dir.resolve(), target_is_directory=True)
        return tf.saved_model.load(str(link))


def _description(export_dir: Path) -> dict[str, Any]:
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
        raise _damaged(export_dir) from error
    if is_newer:
        raise UserError(
            f"{export_dir} has format {description['format']}, and this version reads up to "
            f"{FORMAT}. Upgrade remixmatch-tf."
        )
    if not description.keys() >= {"image_shape", "class_names", "step"}:
        raise _damaged(export_dir)
    return description


def _damaged(export_dir: Path) -> UserError:
    return UserError(
        f"The model in {export_dir} is incomplete or damaged. "
        "Copy it again, or write it anew with `remixmatch export`."
    )
