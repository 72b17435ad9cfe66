"""Makes a `Data`'s parts of what a program passes: arrays, lists of files, or tf.data.Datasets."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.datasets import checks, given_labels
from remixmatch_tf.datasets.parts import NO_LABEL, Part, Parts
from remixmatch_tf.images import choice, image_files, in_memory
from remixmatch_tf.images.preparation import FRAMINGS, WHOLE_PICTURE, ImageFlags
from remixmatch_tf.images.remarks import FileRemarks, Traits
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Flag, Spec
from remixmatch_tf.tables.listing import skipped_warning

Pairs = dict[str, tuple[Any, Any]]
"""The images and the labels of each part of a `Data`. The pool's labels may be None."""

_FOR_PATHS = "Give files to Data.from_files, or a folder or a CSV file to train(labeled=...)."
_BATCH_SIZE = 256
_MOST_DATASET_BYTES = 2**33  # an endless dataset cannot always be told from a long one


def pairs(images: Any, labels: Any, unlabeled: Any, hidden: Any, valid: Any, test: Any) -> Pairs:
    held_out = {"valid": valid, "test": test}
    for name, pair in held_out.items():
        if pair is not None and (not isinstance(pair, tuple | list) or len(pair) != 2):
            raise UserError(f"`{name}` is not a pair. Pass {name}=(images, labels).")
    return {
        "labeled": (images, labels),
        "unlabeled": ([] if unlabeled is None else unlabeled, hidden),
        **{name: pair or ([], []) for name, pair in held_out.items()},
    }


def image_flags(**values: Any) -> ImageFlags:
    """Refuses values of the wrong kind, as the command line does."""
    specs = {"framing": Spec(choices=FRAMINGS), "image_size": Spec(at_least=0, at_most=4096)}
    for name, value in values.items():
        default = getattr(ImageFlags, name)
        values[name] = Flag(name, type(default), default, specs.get(name, Spec())).checked(value)
    return ImageFlags(**values)


def from_arrays(given: Pairs, class_names: Any) -> Parts:
    images = {
        part: in_memory.as_batch(own, _argument(part, "images"), _FOR_PATHS)
        for part, (own, _) in given.items()
    }
    labels, names = _labels(given, {part: len(own) for part, own in images.items()}, class_names)
    return _checked(_joined(images, labels, names))


def from_files(given: Pairs, class_names: Any, flags: ImageFlags) -> Parts:
    paths = {part: as_paths(own, _argument(part, "paths")) for part, (own, _) in given.items()}
    labels, names = _labels(given, {part: len(own) for part, own in paths.items()}, class_names)
    training, held_out = [paths["labeled"], paths["unlabeled"]], [paths["valid"], paths["test"]]
    preparation, warnings = choice.choose(flags, training, held_out)
    images = {part: image_files.read_images(paths[part], preparation) for part in labels}
    pool = [] if "unlabeled" in labels else paths["unlabeled"]
    if batches := list(image_files.read_batches(pool, preparation, _BATCH_SIZE, len(pool))):
        images["unlabeled"] = np.concatenate([batch.images for batch in batches])
        paths["unlabeled"] = [path for batch in batches for path in batch.paths]
        warnings += filter(None, [skipped_warning([x for b in batches for x in b.unreadable])])
    data = dataclasses.replace(_joined(images, labels, names), paths=paths, preparation=preparation)
    if preparation.value_range and not flags.at(preparation.shape).value_range:
        say(f"Deep images are read with value_range={preparation.range_flag!r}, an estimate.")
    for warning in warnings + checks.check(data):
        warn(warning)
    return _checked(data)


def from_datasets(given: Mapping[str, Any], class_names: Any, flags: ImageFlags) -> Parts:
    parts: Pairs = {
        part: ([], []) if dataset is None else _read_dataset(dataset, part, flags)
        for part, dataset in given.items()
    }
    parts["unlabeled"] = parts["unlabeled"][0], None
    own_names = {part: getattr(dataset, "class_names", None) for part, dataset in given.items()}
    for part in ("labeled", "valid", "test"):
        # Keras numbers each folder's classes by itself, so a missing class shifts the others.
        if own_names[part] and own_names["labeled"] and class_names is None:
            images, numbers = parts[part]
            labels = given_labels.as_labels(numbers, len(images), part)
            parts[part] = images, np.array(own_names[part])[labels]
    data = from_arrays(parts, own_names["labeled"] if class_names is None else class_names)
    if not flags.image_size and flags.framing == WHOLE_PICTURE:
        return data
    return dataclasses.replace(data, preparation=flags.at(data.image_shape))


def as_paths(given: Any, name: str) -> list[Path]:
    items = in_memory.listed(given, name, "a list of the image files' paths")
    for item in items:
        if not isinstance(item, str | bytes | os.PathLike):
            raise UserError(
                f"`{name}` holds {type(item).__name__} values, not paths. Arrays and Pillow "
                "images go to Data.from_arrays, or to load_model(model).probabilities."
            )
    return [Path(os.path.expanduser(os.fsdecode(item))) for item in items]


def _argument(part: str, for_labeled: str) -> str:
    if (part, for_labeled) == ("unlabeled", "labels"):
        return "hidden_labels"
    return for_labeled if part == "labeled" else part


def _labels(
    given: Pairs, counts: Mapping[str, int], class_names: Any
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """The class numbers of each part that has labels, and the classes' names."""
    if not counts["labeled"]:
        raise UserError("`images` is empty. Pass at least one labelled image per class.")
    labels = {
        part: given_labels.as_labels(own, counts[part], _argument(part, "labels"))
        for part, (_, own) in given.items()
        if part != "unlabeled" or own is not None
    }
    for part, own in labels.items():
        has_no_order = class_names is None and labels["labeled"].dtype.kind == "U"
        if has_no_order and len(own) and own.dtype.kind != "U":
            raise UserError(
                f"`labels` has names, but `{part}` has numbers. Use names in both, or give "
                "their order in `class_names`."
            )
    names = given_labels.class_names_of(class_names, labels["labeled"])
    return {
        part: given_labels.numbered(own, names, _argument(part, "labels"))
        for part, own in labels.items()
    }, names


def _joined(
    images: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], names: tuple[str, ...]
) -> Parts:
    shape, parts = images["labeled"].shape[1:], {}
    for part in ("labeled", "unlabeled", "valid", "test"):
        own = images[part] if len(images.get(part, ())) else np.empty((0, *shape), np.uint8)
        if own.shape[1:] != shape:
            raise UserError(
                f"The images in `{part}` are {own.shape[1:]}, but the labelled ones are {shape}. "
                "Give all images one size and channel count."
            )
        parts[part] = Part(own, labels.get(part, np.full(len(own), NO_LABEL, np.int32)))
    return Parts(parts["labeled"], parts["unlabeled"], parts["valid"], parts["test"], names)


def _checked(data: Parts) -> Parts:
    for warning in checks.faint_images(data):
        warn(warning)
    return data


def _read_dataset(dataset: Any, name: str, flags: ImageFlags) -> tuple[Any, list]:
    images: list[np.ndarray] = []
    levels, labels, size = in_memory.Levels(name), [], 0
    side = flags.image_size
    remarks = FileRemarks(flags.at((side, side, 3)))
    for image, label in _examples(dataset, name):
        values = levels.rounded(in_memory.values_of(image, name))
        pixels = image_files.opaque(values, flags.background)
        if side:
            height, width, channels = pixels.shape
            remarks.add([f"row {len(images)} of `{name}`"], [Traits(height, width)])
            pixels = image_files.fitted(pixels, flags.at((side, side, channels)))
        images.append(pixels)
        labels.append(label)
        if (size := size + images[-1].size) > _MOST_DATASET_BYTES:
            raise UserError(
                f"`{name}` has over {_MOST_DATASET_BYTES // 2**30} GiB of pixels. Remove any "
                "repeat(), or lower image_size. Files given to train(labeled=...) can be streamed."
            )
    levels.check()
    for warning in remarks.warnings():
        warn(warning)
    remedy = "Choose the size to train at, such as image_size=64."
    return in_memory.stacked(images, name, remedy) if images else [], labels


def _examples(dataset: Any, name: str) -> Iterator[tuple[np.ndarray, Any]]:
    """Each image with its label, whether or not the dataset is batched."""
    if not isinstance(dataset, tf.data.Dataset):
        raise UserError(
            f"`{name}` is of the type {type(dataset).__name__}, not a tf.data.Dataset. Arrays go "
            "to Data.from_arrays, and paths to Data.from_files."
        )
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError(f"`{name}` never ends. Pass it without repeat().")
    try:
        for element in dataset:
            image, label = _image_and_label(element, name)
            if not _is_batch(image, label):
                yield image, _from_one_hot(label)
            elif label is None or name == "unlabeled":
                yield from ((each, None) for each in image)
            elif label.shape[:1] == image.shape[:1]:
                yield from zip(image, map(_from_one_hot, label), strict=True)
            else:
                raise UserError(
                    f"`{name}` has images of shape {image.shape} with labels of shape "
                    f"{label.shape}. Give each image one label, and put the channels last."
                )
    except tf.errors.OpError as error:
        raise UserError(f"Reading `{name}` failed. Mend this in it: {error.message}") from error


def _image_and_label(element: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    if isinstance(element, Mapping):
        element = element.get("image"), element.get("label")
    image, label, *others = (*element, None) if isinstance(element, tuple) else (element, None)
    has_label = isinstance(label, tf.Tensor)
    if not isinstance(image, tf.Tensor) or others[1:] or not (has_label or name == "unlabeled"):
        raise UserError(
            f"The elements of `{name}` are neither (image, label) nor dicts with those two keys. "
            "Map them to that. Only `unlabeled` may have bare images."
        )
    if image.dtype == tf.string:
        raise UserError(
            f"`{name}` holds paths or encoded files. Decode them, or else: {_FOR_PATHS}"
        )
    return image.numpy(), np.asarray(label) if has_label else None


def _is_batch(image: np.ndarray, label: np.ndarray | None) -> bool:
    """Three axes are a batch of grey images if the last is too long to be the channels."""
    has_one_label = label is not None and label.ndim == 0
    return image.ndim == 4 or (image.ndim == 3 and image.shape[2] > 4 and not has_one_label)


def _from_one_hot(label: Any) -> Any:
    if label is None or np.ndim(label) != 1 or len(label) < 2 or label.dtype.kind not in "biuf":
        return label
    return label.argmax() if np.count_nonzero(label) == 1 == label.sum() else label
