"""Heads as plain data in a run's record, so that a run can be exported without its algorithm.

A record names no module and holds no code. Only the layers in one table can be rebuilt from it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from remixmatch_tf.support.errors import UserError

# The built-in layers of a served head, with the arguments that bear on their inference.
_ARGUMENTS = {
    "Dense": ("units", "activation", "use_bias"),
    "Activation": ("activation",),
    "ReLU": ("max_value", "negative_slope", "threshold"),
    "LeakyReLU": ("negative_slope",),
    "BatchNormalization": ("axis", "epsilon", "center", "scale"),
    "LayerNormalization": ("axis", "epsilon", "center", "scale", "rms_scaling"),
    "UnitNormalization": ("axis",),
    "Rescaling": ("scale", "offset"),
    "Dropout": ("rate",),
}


def describe(head: keras.Layer, is_exported: bool) -> dict[str, Any]:
    """Returns the head's variables. If the export runs it, also its layers, or None for others."""
    if not is_exported:
        return {"variables": _variables(head)}
    layers = [_layer_entry(layer) for layer in _in_sequence(head)]
    return {"variables": _variables(head), "layers": layers if all(layers) else None}


def rebuild(
    name: str, stored: Mapping[str, Any], inputs: tf.Tensor
) -> tuple[keras.Layer, tf.Tensor | None]:
    """Returns the stored head and its output; or a placeholder, if the export doesn't run it."""
    is_exported = bool(stored.keys() & {"layers", "served", "open_set"})
    if is_exported and stored.get("layers") is None:
        raise UserError(
            f"This run serves the head {name!r}, which only its Python program can build. Run that "
            "program to the end, and use the export in the run's folder. A served head can be "
            f"rebuilt without it if it is a Sequential of {', '.join(_ARGUMENTS)}."
        )
    try:
        if not is_exported:
            return _Placeholder(stored["variables"]), None
        head = keras.Sequential([_layer_from(entry) for entry in stored["layers"]])
        outputs = head(inputs)
        if _variables(head) != stored["variables"]:
            raise ValueError("its layers don't have the recorded variables")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(name) from error
    return head, outputs


def damaged(name: str) -> UserError:
    return UserError(
        f"The head {name!r} in this run's run.json is damaged, or comes from a later version. "
        "Restore the file from a backup, or upgrade remixmatch-tf."
    )


class _Placeholder(keras.Layer):
    """A layer that is never called. It holds an unserved head's place among the weights."""

    def __init__(self, variables: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        for each in variables:
            name = "kernel" if each["kernel"] else "other"
            self.add_weight(tuple(each["shape"]), "zeros", trainable=each["trainable"], name=name)
        self.built = True


def _variables(head: keras.Layer) -> list[dict[str, Any]]:
    """Returns what decides where each of the head's variables lies in a checkpoint."""
    groups = ((True, head.trainable_weights), (False, head.non_trainable_weights))
    return [
        {"shape": list(each.shape), "trainable": trainable, "kernel": each.name.endswith("kernel")}
        for trainable, weights in groups
        for each in weights
    ]


def _in_sequence(layer: keras.Layer) -> list[keras.Layer]:
    if type(layer) is keras.Sequential:
        return [inner for each in layer.layers for inner in _in_sequence(each)]
    return [layer]


def _layer_entry(layer: keras.Layer) -> dict[str, Any] | None:
    kind = type(layer).__name__
    if kind not in _ARGUMENTS or type(layer) is not getattr(keras.layers, kind):
        return None
    if layer.dtype_policy.name != "float32" or getattr(layer, "lora_enabled", False):
        return None
    arguments = {name: getattr(layer, name) for name in (*_ARGUMENTS[kind], "trainable")}
    if "activation" in arguments:
        arguments["activation"] = getattr(layer.activation, "__name__", "")
        if getattr(keras.activations, arguments["activation"], None) is not layer.activation:
            return None
    arguments = {k: list(v) if isinstance(v, list | tuple) else v for k, v in arguments.items()}
    return {"kind": kind, **arguments} if all(map(_is_plain, arguments.values())) else None


def _layer_from(entry: Mapping[str, Any]) -> keras.Layer:
    arguments = {name: entry[name] for name in (*_ARGUMENTS[entry["kind"]], "trainable")}
    # Keras would take a dict for the description of an object to import.
    if not all(map(_is_plain, arguments.values())):
        raise ValueError("an argument is not a plain value")
    return getattr(keras.layers, entry["kind"])(**arguments)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(each, int | float) for each in value)
    return value is None or isinstance(value, str | int | float)
