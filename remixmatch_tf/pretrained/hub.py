"""Loads a published image model through keras-hub, with its publisher's preprocessing."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import keras
import numpy as np

from remixmatch_tf.errors import UserError
from remixmatch_tf.pretrained.families import FAMILIES, Family

HUB = "hf://"

_FROM_SCRATCH = "To train from scratch instead, give --preset=quickstart --image_size=32."
_NEEDS_EXTRA = (
    f'--backbone needs keras-hub. In a checkout, run pip install ".[pretrained]". {_FROM_SCRATCH}'
)
_CUBIC = -0.75  # PyTorch's bicubic kernel; TensorFlow's has -0.5


def load_published(source: str, side: int) -> keras.Model:
    """Returns a keras-hub backbone for images of about `side` pixels, if it can take that size."""
    try:
        import keras_hub
    except ImportError as error:
        raise UserError(_NEEDS_EXTRA) from error
    family, arguments = _configuration(source)
    is_dino = family is FAMILIES["DINOV2Backbone"]
    options = {}
    if is_dino:
        fitted = max(round(side / arguments["patch_size"]), 1) * arguments["patch_size"]
        options["image_shape"] = (fitted, fitted, 3)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # MobileNet's converter names every weight
            model = keras_hub.models.Backbone.from_preset(source, **options)
    except Exception as error:  # keras-hub passes on whatever its readers and the hub raise
        raise _refusal(source, error) or UserError(
            f"keras-hub cannot load --backbone={source}: {_first_line(error)} It takes image "
            "models with safetensors weights, such as hf://facebook/dinov2-small."
        ) from error
    if len(model.inputs) != 1 or len(model.inputs[0].shape) != 4 or len(model.outputs) != 1:
        raise UserError(
            f"--backbone={source} does not map images to features. Choose an image model, such "
            "as hf://facebook/dinov2-small."
        )
    if is_dino and not model.embeddings.antialias_in_interpolation:
        _resize_positions(model.embeddings)
    return model


def native_side(source: str) -> int | None:
    """Returns the only side of image that a model takes, or None if it takes any.

    It reads config.json and no weights.
    """
    family, arguments = _configuration(source)
    if family.has_fixed_size and "image_size" in arguments:
        return int(arguments["image_size"])
    if family is FAMILIES["DINOV2Backbone"]:  # its positions are resized to suit the images
        return None
    return (arguments.get("image_shape") or [None])[0]


def pixel_moments(source: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and deviation that the publisher takes out of pixels from 0 to 1."""
    if timm := (_read(source, "config.json") or {}).get("pretrained_cfg"):
        return np.array(timm["mean"]), np.array(timm["std"])
    processor = _read(source, "preprocessor_config.json", is_optional=True) or {}
    if "image_mean" in processor:
        return np.array(processor["image_mean"]), np.array(processor["image_std"])
    if converter := (_read(source, "image_converter.json", is_optional=True) or {}).get("config"):
        deviation = 1 / (255 * np.array(converter.get("scale") or 1))
        return -np.array(converter.get("offset") or 0) * deviation, deviation
    raise UserError(
        f"--backbone={source} doesn't say how to scale its pixels. Put its "
        "preprocessor_config.json or image_converter.json beside its config.json."
    )


def _configuration(source: str) -> tuple[Family, dict[str, Any]]:
    """Returns the model's family and the arguments that it is built with."""
    config = _read(source, "config.json")
    if config is None:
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
    known = FAMILIES.values()
    raise UserError(
        f"--backbone={source} is a model of the kind {preset or model_type or architecture!r}, "
        "which cannot be read. Choose one of these families: "
        f"{', '.join(each.name for each in known if each.model_types)} from transformers; "
        f"{', '.join(each.name for each in known if each.timm_prefixes)} from timm; "
        "or a keras-hub preset of those or of "
        f"{', '.join(each.name for each in known if not each.model_types + each.timm_prefixes)}."
    )


def _read(source: str, name: str, is_optional: bool = False) -> dict[str, Any] | None:
    is_remote = source.startswith(HUB)
    path = _download(source, name, is_optional) if is_remote else Path(source, name)
    if path is None or not path.is_file():
        return None
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"--backbone: {path} is damaged. Download it again.") from error


def _download(source: str, name: str, is_optional: bool) -> Path | None:
    try:
        import huggingface_hub
        from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
    except ImportError as error:
        raise UserError(_NEEDS_EXTRA) from error
    try:
        return Path(huggingface_hub.hf_hub_download(source.removeprefix(HUB), name))
    except RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        # Offline, a file that the model never had looks like one that cannot be reached.
        if is_optional and isinstance(error, LocalEntryNotFoundError):
            return None
        raise _refusal(source, error) or _unreachable(source) from error


def _refusal(source: str, error: BaseException | None) -> UserError | None:
    """Explains why the hub gave no file, if that is what caused `error`."""
    if error is None or not source.startswith(HUB):
        return None
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return UserError(
            f"--backbone={source} is gated: its publisher gives it only to accounts that accept "
            f"its terms. Ask for access at https://huggingface.co/{source.removeprefix(HUB)}, and "
            "then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return UserError(
            f"Hugging Face has no public model for --backbone={source}. Check its name. If it is "
            "private, run `hf auth login` or set HF_TOKEN."
        )
    is_offline = isinstance(error, errors.LocalEntryNotFoundError)
    return _refusal(source, error.__cause__) or (_unreachable(source) if is_offline else None)


def _unreachable(source: str) -> UserError:
    return UserError(
        f"Cannot download --backbone={source}. Check its name and the network, or download "
        f"it elsewhere and give --backbone=FOLDER. {_FROM_SCRATCH}"
    )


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


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
