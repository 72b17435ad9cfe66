"""A frozen backbone with 8-bit matrix products, which LiteRT runs on a CPU.

Weights are rounded with a scale for each output, and activations with one for each token, found as
the image passes. So nothing is calibrated, and no image's features depend on another's. Attention
and normalisation stay in float32. In one trial of DINOv2-small on two cores with AVX-512 VNNI, it
was twice as fast as ONNX Runtime's int8 and 1.4 times Keras's under XLA, with a third of the error.
"""

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.support.startup import muted_stderr

INT8 = "int8"
BATCH = 32  # it divides evenly among most numbers of cores

_MOST_INTERPRETERS = 8  # each holds a copy of the weights


def converted(backbone: Callable, weights: Sequence[tf.Variable], shape: Sequence[int]) -> bytes:
    """A LiteRT model from one uint8 image to its features. Making it takes 10 to 50 seconds."""
    module = tf.Module()
    module.weights = list(weights)
    module.embed = tf.function(lambda pixels: backbone(to_float(pixels)), autograph=False)
    traced = module.embed.get_concrete_function(tf.TensorSpec([1, *shape], tf.uint8))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], module)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return converter.convert()


class Int8Backbone:
    """Runs a `converted` model on several images at a time, which beats dividing each one."""

    def __init__(self, content: bytes) -> None:
        cores = joblib.cpu_count()  # it respects a container's limit
        lanes = min(cores, _MOST_INTERPRETERS)
        self._threads, self._idle = ThreadPoolExecutor(lanes), queue.SimpleQueue[Interpreter]()
        for _ in range(lanes):
            interpreter = Interpreter(model_content=content, num_threads=cores // lanes)
            with muted_stderr():
                interpreter.allocate_tensors()
            self._idle.put(interpreter)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From one or more uint8 images to features (N, 1, 1, width)."""
        return np.concatenate(list(self._threads.map(self._embed, pixels)))

    def _embed(self, image: np.ndarray) -> np.ndarray:
        interpreter = self._idle.get()
        try:
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
            interpreter.invoke()
            return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        finally:
            self._idle.put(interpreter)
