"""Checks the labels that a program passes, which are class numbers or class names."""

import numbers
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from remixmatch_tf.images.in_memory import listed
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.tables.class_doubts import doubts

_AS_POOL = "pass images without a label as `unlabeled`"


def as_labels(given: Any, count: int, name: str) -> np.ndarray:
    """(count,) of int32 or of str."""
    # NumPy would turn a missing value among names into the name "nan".
    items = given if hasattr(given, "__array__") else _as_objects(given, name)
    labels = np.asarray(items)
    if labels.shape not in ((count,), (count, 1)):  # keras.datasets gives CIFAR's as a column
        hint = " For one-hot labels, that is argmax(axis=1)." if labels.ndim == 2 else ""
        raise UserError(
            f"`{name}` has labels of shape {labels.shape} for {count} images. "
            f"Pass one class number or name per image.{hint}"
        )
    labels = labels.reshape(count)
    if not count:
        return np.empty(0, np.int32)
    if labels.dtype.kind not in "biuf":
        labels = _of_one_kind(labels.tolist(), name)
    return labels if labels.dtype.kind == "U" else _as_numbers(labels, name)


def class_names_of(given: Any, labels: np.ndarray) -> tuple[str, ...]:
    """The names in the order of the model's outputs, from the labelled images' labels."""
    if isinstance(given, Set):
        raise UserError("`class_names` is a set, which has no order. Pass a list.")
    if given is None:
        given = np.unique(labels)
        if labels.dtype.kind != "U" and given[-1] >= len(given):
            raise UserError(
                f"`labels` goes up to {given[-1]} but has no image of class "
                f"{np.argmax(given != np.arange(len(given)))}. Number the classes from 0 without "
                "gaps, or list all in `class_names`."
            )
    names = tuple(map(_text, listed(given, "class_names", "a list of names, in class order")))
    if len(names) < 2:
        raise UserError("There are fewer than two classes. Pass labelled images of two or more.")
    if len(set(names)) < len(names):
        raise UserError("`class_names` repeats a name. Give each class its own.")
    if labels.dtype.kind == "U":
        for doubt in doubts(names, labels.tolist()):
            warn(doubt)
    return names


def numbered(labels: np.ndarray, class_names: Sequence[str], name: str) -> np.ndarray:
    if labels.dtype.kind != "U":
        if labels.max(initial=0) >= len(class_names):
            raise UserError(
                f"`{name}` has the label {labels.max()}, but the classes are 0 to "
                f"{len(class_names) - 1}. Count from 0, or list all in `class_names`."
            )
        return labels
    places = {each: number for number, each in enumerate(class_names)}
    if strangers := sorted(set(labels.tolist()) - places.keys()):
        raise UserError(
            f"`{name}` has the label {strangers[0]!r}, which is not one of the classes. Rename "
            f"it, or list all in `class_names`.{did_you_mean(strangers[0], class_names)}"
        )
    return np.array([places[each] for each in labels.tolist()], np.int32)


def _as_objects(given: Any, name: str) -> np.ndarray:
    items = listed(given, name, "one class number or name per image")
    plain = [np.asarray(x).tolist() if hasattr(x, "__array__") else x for x in items]
    return np.array(plain, object)


def _of_one_kind(labels: list, name: str) -> np.ndarray:
    for row, label in enumerate(labels):
        is_nan = isinstance(label, float) and np.isnan(label)
        if is_nan or not isinstance(label, str | bytes | numbers.Real) or label in ("", b""):
            raise UserError(
                f"`{name}` has the label {label!r} in row {row}. Give each image one class "
                f"number or name, and {_AS_POOL}."
            )
    is_name = [isinstance(label, str | bytes) for label in labels]
    if all(is_name):
        return np.array(list(map(_text, labels)))
    if any(is_name):
        raise UserError(
            f"`{name}` mixes names and numbers, such as {labels[is_name.index(True)]!r} and "
            f"{labels[is_name.index(False)]!r}. Use one kind, and {_AS_POOL}."
        )
    return np.array(labels, np.float64)


def _as_numbers(labels: np.ndarray, name: str) -> np.ndarray:
    if labels.dtype.kind == "f" and (odd := labels[labels != np.round(labels)]).size:
        raise UserError(
            f"`{name}` has {labels.dtype.name} labels such as {odd[0]:g}, not class numbers. "
            f"Give each image one class number or name, and {_AS_POOL}."
        )
    low, high = float(labels.min()), float(labels.max())
    if low < 0 or high > np.iinfo(np.int32).max:
        raise UserError(
            f"`{name}` has labels from {low:.0f} to {high:.0f}. Number the classes from 0, and "
            f"{_AS_POOL}."
        )
    return labels.astype(np.int32)


def _text(name: object) -> str:
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
