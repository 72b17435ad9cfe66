"""ONNX and LiteRT models: from uint8 images of the model's own shape to probabilities."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from remixmatch_tf import files
from remixmatch_tf.data.images.decoding import ImageShape
from remixmatch_tf.errors import UserError
from remixmatch_tf.serving.saved_model import describe

SUFFIXES = {"onnx": ".onnx", "litert": ".tflite"}


def write_portable(
    format: str,
    logits: Callable[[tf.Tensor], tf.Tensor],
    image_shape: ImageShape,
    class_names: Sequence[str],
    output: Path,
    step: int,
) -> None:
    """`output` is the file, or its folder. The description goes beside it, with .json added."""
    suffix = SUFFIXES[format]
    if output.suffix in SUFFIXES.values() and output.suffix != suffix:
        raise UserError(f"--format={format} writes a {suffix} file, not {output}. Change either.")
    target = output if output.suffix == suffix else output / f"model{suffix}"
    description = target.with_name(f"{target.name}.json")
    if target.exists() and not (target.is_file() and description.is_file()):
        raise UserError(f"{target} already exists and is not an earlier export. Name a new file.")

    def classify(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(logits(pixels))}

    signature = [tf.TensorSpec([None, *image_shape], tf.uint8, "pixels")]
    function = tf.function(classify, input_signature=signature, autograph=False)
    content = _to_onnx(function) if format == "onnx" else _to_litert(function)
    with files.staged(target) as draft:
        draft.write_bytes(content)
    files.write_json(description, describe(image_shape, class_names, step))


def _to_onnx(function: Any) -> bytes:
    try:
        import onnx
        import tf2onnx.convert
        import tf2onnx.handler
    except ImportError as error:
        raise UserError(
            '--format=onnx needs tf2onnx. In a checkout, run pip install ".[onnx]".'
        ) from error
    tf2onnx.handler.tf_op("Erfc")(_Erfc)
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=17)
    # tf2onnx keeps what it cannot translate, and the file would fail only when it is loaded.
    if unknown := {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}:
        raise _unsupported("onnx", unknown)
    return model.SerializeToString()


class _Erfc:
    """TensorFlow's GELU uses erfc, which ONNX lacks. It becomes 1 − erf."""

    @classmethod
    def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
        one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
        erf = graph.make_node("Erf", list(node.input))
        node.type = "Sub"
        graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _to_litert(function: Any) -> bytes:
    module = tf.Module()
    module.classify = function
    concrete = function.get_concrete_function()
    module.weights = list(concrete.variables)
    try:
        return tf.lite.TFLiteConverter.from_concrete_functions([concrete], module).convert()
    except ConverterError as error:
        if unknown := set(re.findall(r"'tf\.(\w+)' op is neither", str(error))):
            raise _unsupported("litert", unknown) from error
        raise


def _unsupported(format: str, ops: set[str]) -> UserError:
    return UserError(
        f"--format={format} has no equivalent of this network's {', '.join(sorted(ops))}. "
        "Export it as saved_model."
    )
