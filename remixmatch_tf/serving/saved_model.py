"""Writes and loads the SavedModel, which needs neither Keras nor this package."""

import glob
import json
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
    """Images per inference call. Rounding can depend on it, so training evaluates with it too."""
    height, width, _ = image_shape
    return max(1, min(256, 2**19 // (height * width)))


def write_saved_model(
    logits: Callable[[tf.Tensor], tf.Tensor],
    variables: Sequence[tf.Variable],
    image_shape: ImageShape,
    class_names: Sequence[str],
    output: Path,
    step: int,
) -> None:
    """`logits` maps uint8 images (N, *image_shape) to float32 logits and reads `variables`."""
    is_export = (output / _DESCRIPTION).is_file()
    if output.exists() and not is_export and (not output.is_dir() or any(output.iterdir())):
        raise UserError(
            f"{output} already exists and is not an exported model, so it was left alone. "
            "Export to a new or empty folder."
        )
    module = tf.Module()
    module.weights = list(variables)
    signatures = _signatures(logits, image_shape, class_names)
    with files.staged(output.resolve()) as draft:
        if is_export:  # keeps what the user added, such as TensorFlow Serving's warm-up requests
            shutil.copytree(output, draft, symlinks=True)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(draft), signatures, options)
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        files.write_json(draft / _DESCRIPTION, describe(image_shape, class_names, step))


def describe(image_shape: ImageShape, class_names: Sequence[str], step: int) -> dict[str, Any]:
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
