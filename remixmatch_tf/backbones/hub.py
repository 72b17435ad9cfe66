"""Loads a published image model through keras-hub, with its publisher's preprocessing."""

import contextlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from remixmatch_tf.backbones import siglip
from remixmatch_tf.backbones.families import FAMILIES, Family
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.snapshot import NEEDS_EXTRA, find, first_line
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import has_gpu

_WEIGHTS = ("model.safetensors", "model.weights.h5")
_LISTS_OF_SHARDS = ("model.safetensors.index.json", "model.weights.json")
_PREFIXED = ("vit", "deit")  # keras-hub expects their weights' names to begin with these
_NARROWEST_INT8 = 256  # a smaller model would not repay its conversion
_CUBIC = -0.75  # PyTorch's bicubic kernel; TensorFlow's has -0.5


def load_published(source: str, side: int) -> keras.Model:
    """Returns a keras-hub backbone for images of about `side` pixels, if it can take that size."""
    try:
        import keras_hub
    except ImportError as error:
        raise UserError(NEEDS_EXTRA) from error
    family, arguments = _configuration(source)
    is_dino = family is FAMILIES["DINOV2Backbone"]
    options = {}
    if is_dino:
        fitted = max(round(side / arguments["patch_size"]), 1) * arguments["patch_size"]
        options["image_shape"] = (fitted, fitted, 3)
    folder = _folder_with_weights(source)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # MobileNet's converter names every weight
            if arguments.get("model_type") == "siglip":
                model = siglip.image_tower(Path(folder), arguments)
            elif arguments.get("model_type") in _PREFIXED:
                model = keras_hub.models.Backbone.from_preset(folder, load_weights=False)
                _port_weights(model, folder, arguments)
            else:
                model = keras_hub.models.Backbone.from_preset(folder, **options)
    except Exception as error:  # keras-hub passes on whatever its readers raise
        raise UserError(
            f"keras-hub cannot load --backbone={source}: {first_line(error)} Choose another model, "
            "such as hf://facebook/dinov2-small."
        ) from error
    if len(model.inputs) != 1 or len(model.inputs[0].shape) != 4 or len(model.outputs) != 1:
        raise UserError(
            f"--backbone={source} does not map images to features. Choose an image model, such "
            "as hf://facebook/dinov2-small."
        )
    if is_dino and not model.embeddings.antialias_in_interpolation:
        _resize_positions(model.embeddings)
    return model


def embed_sentences(source: str, sentences: Sequence[str]) -> np.ndarray | None:
    """Returns vectors to compare with the model's first reading; None if it reads no text."""
    _, arguments = _configuration(source)
    if arguments.get("model_type") != "siglip":
        return None
    if not (vocabulary := find(source, *siglip.VOCABULARIES)):
        raise UserError(
            f"{source} has no {' or '.join(siglip.VOCABULARIES)}, so it cannot read the classes' "
            "names. Put its publisher's file beside its config.json."
        )
    folder = Path(_folder_with_weights(source))
    return siglip.embed_sentences(folder, arguments, vocabulary, sentences)


def check_faithful(source: str) -> None:
    """Refuses a model whose features aren't known to be its publisher's. It reads no weights."""
    family, arguments = _configuration(source)
    if family.doubt:
        raise UserError(
            f"--backbone={source} is a {family.name}, whose features {family.doubt}. {_choices()} "
            "A run that began on it still resumes with its --run_dir."
        )
    size = arguments.get("architecture")
    if "fused" in arguments.get("stackwise_block_types", ()):  # a preset doesn't name its size
        size = "EfficientNet-Edge or V2"
    if family.timm_sizes and size and size not in family.timm_sizes:
        raise UserError(
            f"keras-hub converts {size} wrongly or not at all, so --backbone={source} cannot be "
            f"used. Choose one of these sizes: {', '.join(family.timm_sizes)}."
        )


def native_side(source: str) -> int | None:
    """Returns the only side of image that a model takes, or None if it takes any.

    It reads config.json and no weights.
    """
    family, arguments = _configuration(source)
    if arguments.get("model_type") == "siglip":
        arguments = siglip.tower_config(arguments, "vision")
    if family.has_fixed_size and "image_size" in arguments:
        return int(arguments["image_size"])
    if family is FAMILIES["DINOV2Backbone"]:  # its positions are resized to suit the images
        return None
    return (arguments.get("image_shape") or [None])[0]


def feature_precision(source: str, wanted: str = "auto") -> str:
    """Whether features are computed in int8 or float32, if --precision is int8 or auto."""
    family, arguments = _configuration(source)
    if arguments.get("model_type") == "siglip":
        arguments = siglip.tower_config(arguments, "vision")
    is_wide = (arguments.get("hidden_size") or arguments.get("hidden_dim", 0)) >= _NARROWEST_INT8
    gains = wanted == INT8 or (is_wide and not has_gpu())
    return INT8 if family.takes_int8 and gains else "float32"


def pixel_moments(source: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and deviation that the publisher takes out of pixels from 0 to 1."""
    if timm := _read(source, "config.json").get("pretrained_cfg"):
        return np.array(timm["mean"]), np.array(timm["std"])
    processor = _read(source, "preprocessor_config.json", "image_converter.json")
    if "image_mean" in processor:
        return np.array(processor["image_mean"]), np.array(processor["image_std"])
    if converter := processor.get("config"):
        deviation = 1 / (255 * np.array(converter.get("scale") or 1))
        return -np.array(converter.get("offset") or 0) * deviation, deviation
    raise UserError(
        f"--backbone={source} doesn't say how to scale its pixels. Put its "
        "preprocessor_config.json or image_converter.json beside its config.json."
    )


def _configuration(source: str) -> tuple[Family, dict[str, Any]]:
    """Returns the model's family and the arguments that it is built with."""
    config = _read(source, "config.json")
    if not config:
        raise UserError(
            f"--backbone={source} has no config.json. Give hf://OWNER/NAME, or a folder with such "
            "a model's files."
        )
    # These are the keys of a keras-hub preset, of the transformers library and of timm.
    preset, model_type, architecture = map(config.get, ("class_name", "model_type", "architecture"))
    for class_name, family in FAMILIES.items():
        if preset == class_name:
            return family, config["config"]
        if model_type in family.model_types or str(architecture).startswith(family.timm_prefixes):
            return family, config
    raise UserError(
        f"--backbone={source} is a model of the kind {preset or model_type or architecture!r}, "
        f"which cannot be read. {_choices()}"
    )


def _choices() -> str:
    faithful = [each for each in FAMILIES.values() if not each.doubt]
    return (
        "Choose one of these families: "
        f"{', '.join(each.name for each in faithful if each.model_types)} from transformers; "
        f"{', '.join(each.name for each in faithful if each.timm_prefixes)} from timm; "
        "or a keras-hub preset of those."
    )


def _read(source: str, *names: str) -> dict[str, Any]:
    """Returns the content of one of these files, which is empty if the model has none of them."""
    path = find(source, *names)
    try:
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"--backbone: {path} is damaged. Delete or replace it.") from error


def _folder_with_weights(source: str) -> str:
    """Returns the model's local folder, after downloading any weights that it lacks."""
    weights = find(source, *_WEIGHTS, *_LISTS_OF_SHARDS)
    if weights is None:
        raise UserError(
            f"keras-hub cannot load --backbone={source}, which has no {' or '.join(_WEIGHTS)}. "
            "Choose a model that has, such as hf://facebook/dinov2-small."
        )
    if weights.name in _LISTS_OF_SHARDS:
        for shard in set(keras.tree.flatten(_read(source, weights.name).get("weight_map", {}))):
            find(source, shard)
    return str(weights.parent.absolute())


def _port_weights(model: keras.Model, folder: str, config: dict[str, Any]) -> None:
    """Loads as keras-hub does, but also without the prefix, like `vit.`, that a classifier adds."""
    from keras_hub.src.utils.preset_utils import get_preset_loader
    from keras_hub.src.utils.transformers.safetensor_utils import SafetensorLoader

    class Weights(SafetensorLoader):
        def get_prefixed_key(self, name: str, stored: Any) -> str:
            return super().get_prefixed_key(name.removeprefix(f"{config['model_type']}."), stored)

    with Weights(folder, prefix=f"{config['model_type']}.") as weights:
        get_preset_loader(folder).converter.convert_weights(model, weights, config)


def _resize_positions(embeddings: keras.Layer) -> None:
    """Fits DINOv2's position table to the image as its publisher does, and keras-hub doesn't."""
    table = embeddings.position_embeddings.numpy()[0]
    before = round((len(table) - 1) ** 0.5)
    weights = _bicubic(before, embeddings.image_shape[0] // embeddings.patch_size)
    grid = table[1:].reshape(before, before, -1)
    resized = np.einsum("ai,bj,ijc->abc", weights, weights, grid, optimize=True)
    rows = np.concatenate([table[:1], resized.reshape(-1, table.shape[1])])
    embeddings.interpolated_position_embeddings.assign(rows[None])


def _bicubic(before: int, after: int) -> np.ndarray:
    """Returns the (after, before) matrix of Keys's cubic convolution, with the edges repeated."""
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    x = np.abs(taps - centres[:, None])
    near, far = ((_CUBIC + 2) * x - _CUBIC - 3) * x**2 + 1, _CUBIC * (((x - 5) * x + 8) * x - 4)
    matrix = np.zeros((after, before))
    places = (np.arange(after)[:, None], taps.clip(0, before - 1).astype(int))
    np.add.at(matrix, places, np.where(x <= 1, near, far))
    return matrix
