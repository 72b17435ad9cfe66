"""Writes ONNX and LiteRT models, which map uint8 images of one shape to probabilities.

Both converters choose the outputs' order themselves. It is then changed to that of `predict`'s
columns, so that a program that takes outputs by position is not misled when a model has more.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as litert_schema
from tensorflow.lite.python.convert_phase import ConverterError

from remixmatch_tf.serving.saved_model import SCORES, Served
from remixmatch_tf.support import files, receipts
from remixmatch_tf.support.errors import UserError

SUFFIXES = {"onnx": ".onnx", "litert": ".tflite"}

_ORDER = ("probabilities", *SCORES)
_PURPOSE = "export"


def check_output(format: str, output: Path) -> None:
    """Refuses to replace any file but an earlier export and its description."""
    for target in _targets(format, output):
        receipts.check_replaceable(target, "--output", _PURPOSE)


def write_portable(format: str, served: Served, output: Path) -> None:
    """Writes the model, and beside it a description whose name has .json added.

    `output` is the model's file, or the folder to put it in.
    """
    check_output(format, output)
    model_file, description_file = _targets(format, output)

    def classify(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = served.outputs(pixels)
        return {"probabilities": tf.nn.softmax(outputs.pop("logits")), **outputs}

    signature = [tf.TensorSpec([None, *served.image_shape], tf.uint8, "pixels")]
    function = tf.function(classify, input_signature=signature, autograph=False)
    content = _to_onnx(function) if format == "onnx" else _to_litert(function)
    with (
        receipts.writing(model_file, "--output", _PURPOSE) as model_draft,
        receipts.writing(description_file, "--output", _PURPOSE) as description_draft,
    ):
        model_draft.write_bytes(content)
        files.write_json(description_draft, served.description())


def _targets(format: str, output: Path) -> tuple[Path, Path]:
    """The model's file and its description's."""
    suffix = SUFFIXES[format]
    if output.suffix in SUFFIXES.values() and output.suffix != suffix:
        raise UserError(f"--format={format} writes a {suffix} file, not {output}. Change either.")
    model = output if output.suffix == suffix else output / f"model{suffix}"
    return model, model.with_name(f"{model.name}.json")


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
    model.graph.output.sort(key=lambda output: _ORDER.index(output.name))
    return model.SerializeToString()


class _Erfc:
    """A tf2onnx rule that writes erfc as 1 − erf. GELU needs erfc, and ONNX lacks it."""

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
        model = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module).convert()
    except ConverterError as error:
        if unknown := set(re.findall(r"'tf\.(\w+)' op is neither", str(error))):
            raise _unsupported("litert", unknown) from error
        raise
    content = bytearray(model)
    root = litert_schema.Model.GetRootAs(content)
    signature = root.SignatureDefs(0)
    entries = map(signature.Outputs, range(signature.OutputsLength()))
    tensors = {entry.Name().decode(): entry.TensorIndex() for entry in entries}
    outputs = root.Subgraphs(0).OutputsAsNumpy()  # a view
    outputs[:] = [tensors[name] for name in _ORDER if name in tensors]
    return bytes(content)


def _unsupported(format: str, ops: set[str]) -> UserError:
    return UserError(
        f"--format={format} has no equivalent of this network's {', '.join(sorted(ops))}. "
        "Export it as saved_model."
    )
