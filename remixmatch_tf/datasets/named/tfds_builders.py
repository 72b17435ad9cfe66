"""Finds the builder of a tensorflow-datasets (TFDS) name, with TFDS kept off Google Cloud."""

import os
import re
from pathlib import Path
from typing import Any

os.environ["NO_GCE_CHECK"] = "true"  # no probing for Google Cloud's metadata server

import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from remixmatch_tf.support.errors import UserError

Builder = Any

# Narrower than TFDS's grammar, whose namespaces and `key=value` arguments reach remote stores.
_NAME = re.compile(
    r"(?P<base>[a-z][a-z0-9_]*)(/(?P<config>[\w.+-]+))?(:\d+(\.(\d+|\*)){2})?", re.ASCII
)
# Builders in other packages classify no images, and some read a bucket as they are constructed.
_IMAGE_PACKAGES = ("datasets", "image", "image_classification")
_REFUSED = {
    **dict.fromkeys(
        ["ble_wind_field", "imagenet2012_fewshot", "pg19", "salient_span_wikipedia"],
        "reads from Google Cloud Storage",
    ),
    **dict.fromkeys(["cifar10_n", "cifar100_n", "lbpp"], "unpickles files, which can run code"),
}
EXPORT_REMEDY = "Choose another set, or save its images as <data_dir>/<set>/train/<class>/… files."


def names() -> list[str]:
    _stay_off_google_cloud()
    return tfds.list_builders(with_community_datasets=False)


def find(set_name: str, data_dir: Path) -> Builder | None:
    """The builder of `name[/config][:version]`, prepared or not; None for an unknown name."""
    match = _NAME.fullmatch(set_name)
    if not match:
        if re.match(r"\w+:[^\d]", set_name):
            raise UserError(
                f"--dataset: {set_name} is a Hugging Face or community name, and only the "
                f"tensorflow-datasets catalogue is supported. {EXPORT_REMEDY}"
            )
        return None
    base = match["base"]
    if base in _REFUSED:
        raise UserError(f"--dataset: the builder of {base} {_REFUSED[base]}. {EXPORT_REMEDY}")
    root = _local(data_dir)
    known = base in names()
    try:
        if known:
            _check_before_constructing(base, match["config"])
        return tfds.builder(set_name, data_dir=root, try_gcs=False)
    except UserError:
        raise
    except Exception as error:  # builders raise whatever they like
        if not known and isinstance(error, tfds.core.registered.DatasetNotFoundError):
            return None
        raise UserError(
            f"--dataset: tensorflow-datasets cannot open {set_name} in {data_dir}: "
            f"{summary(error)} Correct the name, or move away any damaged copy."
        ) from error


def summary(error: BaseException) -> str:
    """A library's error as one sentence of bounded length."""
    text = " ".join(str(error).split()) or type(error).__name__
    return f"{text[:600]}…" if len(text) > 600 else f"{text.rstrip('.')}."


def _stay_off_google_cloud() -> None:
    # This private switch is all that keeps a builder's constructor from querying a bucket.
    if not hasattr(gcs_utils, "_is_gcs_disabled"):
        raise UserError(
            f"tensorflow-datasets {tfds.__version__} cannot be kept off Google Cloud. "
            "Reinstall remixmatch-tf to get the version that it pins."
        )
    gcs_utils._is_gcs_disabled = True
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])


def _local(data_dir: Path) -> str:
    # TFDS takes /gs/… for gs://…, and pathlib has turned a typed gs://… into gs:/…
    root = os.fspath(tfds.core.Path(data_dir.absolute()))
    if "://" in root or re.match(r"\w\w+:/", data_dir.as_posix()):
        raise UserError(f"--data_dir={data_dir} names a remote store. Give a local folder.")
    return root


def _check_before_constructing(base: str, config: str | None) -> None:
    builder_class = tfds.builder_cls(base)
    library, _, rest = builder_class.__module__.partition(".")
    if library == tfds.__name__ and rest.split(".")[0] not in _IMAGE_PACKAGES:
        raise not_classification(base)
    if config and config not in builder_class.builder_configs:
        choices = [base, *(f"{base}/{other}" for other in builder_class.builder_configs)]
        raise UserError(f"--dataset: {base} has no config {config}. Use {', '.join(choices)}.")


def not_classification(set_name: str) -> UserError:
    return UserError(
        f"--dataset: {set_name} is not an image classification set. "
        "Choose one whose examples are an 8-bit image and a single class label."
    )
