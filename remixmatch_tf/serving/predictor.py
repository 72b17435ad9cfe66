"""Loads an export, and runs it in the fastest way that gives its run's answers."""

import glob
import hashlib
import json
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.backbones import int8
from remixmatch_tf.images import image_files, in_memory
from remixmatch_tf.images.decoding import ImageShape
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.serving.saved_model import INT8_FRONT, SCORES, damaged_error, description_of
from remixmatch_tf.support import machine
from remixmatch_tf.support.errors import UserError


class Predictor:
    """An exported model.

    Its methods take an array (N, height, width, channels), or a list of arrays or Pillow images,
    of any sizes. If the model has a value range, that scales all values but uint8.

    It uses all GPUs. On a CPU, a backbone that was read in int8 for training is so here too.
    """

    def __init__(self, export_dir: Path) -> None:
        description = description_of(export_dir)
        height, width, channels = description["image_shape"]
        self.image_shape: ImageShape = (height, width, channels)
        self.class_names: tuple[str, ...] = tuple(description["class_names"])
        self.own_guesses = np.array(description["own_guesses"], int)
        try:
            self.preparation = Preparation.from_json(self.image_shape, description["preparation"])
            self._devices = machine.inference_devices()
            self._models = {device: _load(export_dir, device) for device in self._devices}
            first = self._models[self._devices[0]]
            self._names = first.signatures["pixels"].structured_outputs.keys()
            is_int8 = hasattr(first, "on_features") and not machine.has_gpu()
            self._front = (
                int8.Int8Backbone((export_dir / INT8_FRONT).read_bytes()) if is_int8 else None
            )
            # The index has a checksum of each variable.
            stored = (export_dir / "variables" / "variables.index").read_bytes()
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RuntimeError,
            tf.errors.OpError,
        ) as error:
            raise damaged_error(export_dir) from error
        self.identity = hashlib.sha256(
            stored + json.dumps([description, is_int8]).encode()
        ).hexdigest()
        """A hash of the model and of the arithmetic that it runs in here."""
        self._share = int8.BATCH if is_int8 else machine.eval_batch(self.image_shape)
        self.batch_size: int = self._share * len(self._devices)
        """How many images it takes to keep every device busy."""
        self.has_familiarity: bool = "familiarity" in self._names
        self.has_unknown: bool = "unknown" in self._names

    def probabilities(self, images: Any) -> np.ndarray:
        """float32 (N, classes), in the order of `class_names`."""
        return self.outputs(images)["probabilities"]

    def class_ids(self, images: Any) -> np.ndarray:
        return self.outputs(images, ["class_ids"])["class_ids"]

    def familiarity(self, images: Any) -> np.ndarray:
        """float32 (N,): the share of the run's own images that are more unusual than each."""
        self.check_has_familiarity()
        return self.outputs(images, ["familiarity"])["familiarity"]

    def accepted(self, images: Any) -> np.ndarray:
        """bool (N,): false for each image that is clearly beyond the run's own."""
        outputs = self.outputs(images, ["class_ids", "accepted"])
        return outputs.get("accepted", np.ones(len(outputs["class_ids"]), bool))

    def unknown(self, images: Any) -> np.ndarray:
        """float32 (N,): the probability that each image belongs to none of the classes."""
        if not self.has_unknown:
            raise UserError(
                "This model has no score for unknown images. Train with --algorithm=iomatch, or "
                "use its familiarity."
            )
        return self.outputs(images, ["unknown"])["unknown"]

    def check_has_familiarity(self) -> None:
        if not self.has_familiarity:
            raise UserError(
                "This model has no familiarity, as its run kept no sample of its own images. Run "
                "its training command again: that adds one without training, and exports anew."
            )

    def outputs(
        self, images: Any, names: Collection[str] = ("probabilities", *SCORES)
    ) -> dict[str, np.ndarray]:
        """Those of the named outputs that the model has, from one pass."""
        results: list[dict[str, tf.Tensor]] = []
        for batch in in_memory.model_batches(images, self.preparation, self.batch_size):
            results += machine.divided(self._run, batch, self._share, self._devices)
        return {x: np.concatenate([each[x] for each in results]) for x in names if x in self._names}

    def _run(self, device: str, pixels: np.ndarray) -> dict[str, tf.Tensor]:
        if self._front and len(pixels):
            pixels = np.stack([self._fitted(image) for image in pixels])
            return self._models[device].on_features(pixels, self._front(pixels))
        return self._models[device].signatures["pixels"](pixels=tf.constant(pixels))

    def _fitted(self, image: np.ndarray) -> np.ndarray:
        """As the signature `pixels` does it."""
        if image.shape[2] == len(self.preparation.bands) == 2:
            image = np.pad(image, [(0, 0), (0, 0), (0, 1)])
        return image_files.fitted(image, self.preparation)


def _load(export_dir: Path, device: str) -> Any:
    with tf.device(device), tempfile.TemporaryDirectory() as folder:
        if not glob.has_magic(str(export_dir)):
            return tf.saved_model.load(str(export_dir))
        # TensorFlow takes the path for a pattern, and finds nothing under "runs [old]".
        link = Path(folder, "model")
        link.symlink_to(export_dir.resolve(), target_is_directory=True)
        return tf.saved_model.load(str(link))
