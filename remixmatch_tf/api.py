"""What Python programs call. Keyword arguments are the command line's flags."""

import dataclasses
import numbers
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from remixmatch_tf import resolver
from remixmatch_tf.algorithms import DEFAULT_ALGORITHM
from remixmatch_tf.algorithms.base import Algorithm
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.config.config import name_of
from remixmatch_tf.config.defaults import (
    algorithm_named,
    configure,
)
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.datasets.given import as_paths
from remixmatch_tf.datasets.load import OWN_IMAGES, DataOptions
from remixmatch_tf.datasets.named.protocol import PROTOCOL_FLAGS
from remixmatch_tf.images.preparation import AUTO, WHOLE_PICTURE
from remixmatch_tf.job.start import run_job
from remixmatch_tf.judging.conclusion import Result
from remixmatch_tf.labeling import suggest as suggestion
from remixmatch_tf.networks.classifier import ModelMaker
from remixmatch_tf.networks.own_architecture import architecture_kind
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving import evaluate as evaluation
from remixmatch_tf.serving import predict as prediction
from remixmatch_tf.serving.abstention import NEVER, Abstention
from remixmatch_tf.serving.export import export_run, open_model
from remixmatch_tf.serving.learnt import learnt_by
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.support import own_code
from remixmatch_tf.support.console import quietly, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Assignment
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import AUDIT, TEST
from remixmatch_tf.tables.listing import list_labeled
from remixmatch_tf.training.callbacks import Callback

AnyPath = str | os.PathLike[str]

_LOADING_FLAGS = {
    *("pool_sample", "stream", "image_size", "channels", "labeled_in_pool"),
    *OWN_IMAGES,
    *PROTOCOL_FLAGS,
}
# Every run's flags.cfg has all of these, and nobody types them all.
_ALWAYS_WRITTEN = {"cache_dir", "channels", "labeled_in_pool", "log_device_placement"}
_READING_FLAGS = {"framing", "value_range", "bands", "background"}
_SOME_FLAGFILE = Path("flagfile")
_FOR_MODELS = (
    "Give the folder of a run or an export, such as the `run_dir` of what `train` returns."
)
_FOR_FILES = "Give the name of one file or folder."


def train(
    method: str | Algorithm | None = None,
    /,
    *,
    algorithm: str | Algorithm | None = None,
    compared_with: str | None = None,
    from_flagfiles: Mapping[str, Any] | None = None,
    data: Data | None = None,
    network: keras.Model | ModelMaker | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    quiet: bool = False,
    **flags: Any,
) -> Result:
    """Trains a classifier, or resumes its run, and exports it.

    Your own `network` follows these rules:

    - An algorithm's heads read the input of its last Dense layer. Any model may return `{"logits":
      …, "embedding": …}` instead.
    - Variables named `kernel` get the weight decay, and weight regularisers are added to the loss.
      Activity regularisers, `add_loss` and constraints have no effect.
    - `precision` applies in training, to all layers but the last and any that are as wide as the
      class count. If the model adds such a layer's output to a 16-bit tensor, only the layer that
      gives the logits is excepted. Logits that are such a sum are cast afterwards.
    - A run tells Keras's own layers apart by their types, shapes, activations, strides, padding and
      dropout rates. After changing any other argument, give `rerun` or a new `run_dir`.
    - With a layer that XLA cannot compile, such as RandomRotation, pass `xla=False` on a GPU.

    `data` replaces a preset's `dataset`, and is used as it is, so flags that would load other
    images are refused. To drop a preset's long tail or unknown classes, add "--dataset=" to
    `read_flags`.

    Each call of the `callbacks` follows a checkpoint. A run that one of them ends counts as
    finished, but is not set beside `compare`'s run or its folds, and a later call without callbacks
    takes it to its full length. They are not called for `compare`, folds, earlier rounds or the
    photos preset, nor on any worker but the chief.

    Args:
        method: The algorithm, as a name that --algorithm takes or an instance of an `Algorithm`.
        algorithm: The same, as `read_flags` gives it. `method` overrides it.
        compared_with: For an algorithm that uses no pool, the one whose data, augmentation and
            optimiser it takes, so that the two runs differ in nothing else.
        from_flagfiles: Those of the flags that `read_flags` found in a flagfile. They need not all
            suit the algorithm.
        data: Your own images, as a `Data`, instead of `dataset`.
        network: Your own Keras model instead of `arch`, or a function that makes one from the
            image shape and the number of classes. It takes images in [-1, 1] and returns logits.
        callbacks: Functions that are given each `Evaluation`. One that returns True ends the
            training, and the model is exported as it then is.
        quiet: Print no progress.
        **flags: Settings by their flags' names, such as `batch=32`. `read_flags` gives a preset's.
    """
    started = time.monotonic()
    own_code.reread()
    _check_kinds(method if method is not None else algorithm, data, network, flags)
    listeners = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listeners)):
        raise UserError("`callbacks` must be functions that take an Evaluation, such as [print].")
    replaced: set[str] = set()
    if data is not None:
        flags, replaced = _without_loading_flags(flags, data), {"dataset"}
    if network is not None:
        replaced |= architecture_kind(flags.get("arch")).flags().keys() | Transfer.flags().keys()
    if ignored := sorted(replaced & flags.keys()):
        warn(f"Your own data or network replaces {', '.join(ignored)}.")
    flags = {name: value for name, value in flags.items() if name not in replaced}
    flags |= {} if data is None else {"dataset": ""}

    if method and isinstance(algorithm, str):
        flags = _without_displaced_flags(flags, algorithm, method)
    assignments = [Assignment("algorithm", x) for x in (compared_with, algorithm, method) if x]
    for name, value in flags.items():
        is_inherited = (name, value) in (from_flagfiles or {}).items()
        assignments.append(Assignment(name, value, _SOME_FLAGFILE if is_inherited else None))
    resolved = resolver.resolve(assignments, None if data is None else len(data.unlabeled) > 0)
    for notice in resolved.dropped + resolved.notices:
        warn(notice)
    with quietly(quiet):
        return run_job(resolved.config, started, data, network, listeners)


def load_data(dataset: str = "", **flags: Any) -> Data:
    """The images that a --dataset name, or `labeled` and the other data flags, stand for."""
    _check_kinds(None, None, None, {"dataset": dataset, **flags})
    return configure(DEFAULT_ALGORITHM, {"dataset": dataset, **flags}).data.load()


def export(
    run_dir: AnyPath,
    output: AnyPath,
    *,
    network: keras.Model | ModelMaker | None = None,
    format: str = "saved_model",
) -> int:
    """Writes a run's model as `saved_model`, `onnx` or `litert`, and returns its step.

    Pass `network` if the run trained your own.
    """
    _check_kinds(None, None, network, {})
    return export_run(
        RunFolder(_path(run_dir, "run_dir")), _path(output, "output"), network, format
    )


def load_model(model: AnyPath) -> Predictor:
    """Opens a run or an export, to classify arrays and Pillow images.

    The result has the attributes `class_names`, `image_shape` and `has_unknown`.
    """
    return open_model(_path(model, "model"))


def evaluate(
    model: AnyPath,
    test: AnyPath | None = None,
    *,
    data_dir: AnyPath | None = None,
    abstain_below: float = 0.0,
    abstain_unfamiliar: float | None = None,
    against: AnyPath | None = None,
    image_root: AnyPath | None = None,
) -> evaluation.Evaluation:
    """Scores a model on class folders or a CSV; by default, a run on its own test set or audit.

    `against` is another model, to be compared with it on the same images.

    The result has `accuracy`, `recall`, `mean_recall`, `auroc`, `open_recall`, `confusion`,
    `coverage`, `error`, `strangers`, `strangers_refused`, the count of twins that were `left_out`,
    and `against.gain` with its `value`, `low` and `high`. Of a table that holds rows out, the test
    rows are scored, or else the audit, or else the validation rows.
    """
    asked = abstain_below or abstain_unfamiliar
    abstention = Abstention(abstain_below, abstain_unfamiliar) if asked else NEVER
    test, against = _optional_path(test, "test"), _optional_path(against, "against")
    predictor, folder = load_model(model), RunFolder(_path(model, "model"))
    other = load_model(against) if against else None
    hints = folder.record().hints() if folder.is_run else Hints()
    start = _optional_path(image_root, "image_root") or (None if test else hints.image_root)
    hints = dataclasses.replace(hints, image_root=start)
    if test := test or _own_test_files(folder, hints):
        learnt = [learnt_by(path) for path in (folder.path, against) if path]
        return evaluation.evaluate(predictor, _path(test, "test"), abstention, other, hints, learnt)
    own = _own_test_set(folder, data_dir)
    return evaluation.evaluate_part(predictor, own, abstention, other)


def predict(
    model: AnyPath,
    images: AnyPath | Iterable[AnyPath],
    output: AnyPath | None = None,
    *,
    top_k: int = 1,
    abstain_below: float = 0.0,
    abstain_unfamiliar: float | None = None,
    sort_into: AnyPath | None = None,
) -> prediction.Summary:
    """Labels an image, a folder or a list of either, as CSV in `output` or on standard output.

    `sort_into` is a folder in which each class gets a folder of links to its images.

    Images with a confidence under `abstain_below`, or else under 0.7, go to its folder `no_label`.
    An image that has a link already is left alone. The result has the `counts` by class, and a
    sentence for each kind of `drift`.
    """
    is_one = isinstance(images, str | os.PathLike)
    sources = _path(images, "images") if is_one else as_paths(images, "images")
    target, folder = _optional_path(output, "output"), _optional_path(sort_into, "sort_into")
    abstention = Abstention(abstain_below, abstain_unfamiliar)
    return prediction.predict(load_model(model), sources, target, top_k, abstention, folder)


def suggest(
    images: AnyPath,
    output: AnyPath,
    count: int = 10,
    *,
    audit: int = 0,
    labeled: AnyPath | None = None,
    model: AnyPath | None = None,
    backbone: str = suggestion.DEFAULT_BACKBONE,
    cache_dir: AnyPath = suggestion.DEFAULT_CACHE,
    sample: int = suggestion.DEFAULT_SAMPLE,
    label_studio: bool = False,
    classes: str | Sequence[str] = (),
    describe: AnyPath | None = None,
    guide: str = suggestion.DEFAULT_GUIDE,
    image_root: AnyPath | None = None,
    image_size: int = 0,
    framing: str = WHOLE_PICTURE,
    value_range: str = AUTO,
    bands: str = "",
) -> list[Path]:
    """Picks images to label, writes a CSV and a page to label them in, and returns their paths.

    They are typical ones, unlike those in `labeled`; or, given a run as `model`, uncertain ones.
    With `classes`, they are images that the run takes for those classes. Without a run, the
    `guide` finds at least one for each by its name, or by its sentence in the table `describe`.
    Of a larger pool, only a random `sample` is read. After the picks come `audit` images drawn
    at random, to score models on, and any of an earlier audit that still wait for a label.
    With `label_studio`, its tasks and labelling configuration are written too. Without a
    `model`, give the `image_size`, `framing`, `value_range` and `bands` that you will train with.
    """
    for name, value in (("count", count), ("audit", audit), ("sample", sample)):
        if not isinstance(value, numbers.Integral):
            raise UserError(f"--{name}={value!r}: must be a whole number.")
    if not isinstance(classes, Iterable):
        raise UserError(f"--classes={classes!r}: give a list of class names.")
    reading: dict[str, Any] = {"framing": framing, "value_range": value_range, "bands": bands}
    run = _optional_path(model, "model")
    return suggestion.suggest(
        _path(images, "images"),
        _path(output, "output"),
        _path(cache_dir, "cache_dir"),
        count=count,
        audit=audit,
        labeled=_optional_path(labeled, "labeled"),
        run=RunFolder(run) if run else None,
        backbone=str(backbone or ""),
        sample=sample,
        for_label_studio=label_studio,
        classes=classes if isinstance(classes, str) else list(classes),
        describe=_optional_path(describe, "describe"),
        guide=str(guide or ""),
        image_root=_optional_path(image_root, "image_root"),
        image_flags=DataOptions.pick(reading | {"image_size": image_size}).image_flags(),
    )


def _check_kinds(method: Any, data: Any, network: Any, flags: dict[str, Any]) -> None:
    """Refuses objects that were passed in the place of others."""
    makers = "Data.from_arrays, Data.from_files or Data.from_dataset"
    if not isinstance(method, str | Algorithm | None):
        raise UserError(
            f"The algorithm is of the type {type(method).__name__}. Give its name, or an instance "
            "such as MyAlgorithm(). Pass images as data= and a model as network=."
        )
    if not isinstance(data, Data | None):
        raise UserError(f"data is a {type(data).__name__}. Make it with {makers}.")
    if not (network is None or callable(network)):
        raise UserError(
            f"network is a {type(network).__name__}. Pass a Keras model or a function that makes "
            "one. Built-in networks are named with arch= or backbone=."
        )
    for name in ("dataset", *OWN_IMAGES):
        if not isinstance(flags.get(name), str | os.PathLike | None):
            raise UserError(
                f"`{name}` is of the type {type(flags[name]).__name__}, not a name or a path. "
                f"Give your images to {makers}, and pass the result as data=."
            )


def _without_loading_flags(flags: dict[str, Any], data: Data) -> dict[str, Any]:
    """Refuses the flags that would load other images than `data` has, and drops those it meets."""
    height, width, channels = data.image_shape
    names = _LOADING_FLAGS
    met: set[tuple[str, Any]] = {("channels", channels), ("image_size", height == width and width)}
    if flags.get("dataset"):  # the papers' flagfiles say this of the set that `data` replaces
        met.add(("labeled_in_pool", True))
    # Of arrays, the reading flags tell the export how the program prepared them.
    if prepared := data.preparation:
        names = names | _READING_FLAGS
        met |= {("framing", prepared.framing), ("bands", ",".join(map(str, prepared.bands)))}
        met |= {("value_range", AUTO), ("value_range", prepared.range_flag)}
    is_recorded = flags.keys() >= _ALWAYS_WRITTEN
    for name, value in flags.items():
        if name in names and value and (name, value) not in met and not is_recorded:
            raise UserError(
                f"{name}={value!r} says how to load images, and those in `data` are used as they "
                "are. Drop it, or apply it with `load_data` or `data.with_protocol`."
            )
    return {name: value for name, value in flags.items() if name not in names}


def _without_displaced_flags(
    flags: dict[str, Any], displaced: str, method: str | Algorithm
) -> dict[str, Any]:
    """A preset's flags, less those of its own algorithm that `method` lacks or has set itself."""
    own = algorithm_named(method)() if isinstance(method, str) else method
    unset = {name for name, flag in own.flags().items() if getattr(own, name) == flag.default}
    ignored = [name for name in flags if name in algorithm_named(displaced).flags().keys() - unset]
    if ignored:
        warn(f"{name_of(type(own))} replaces {displaced}, and ignores its {', '.join(ignored)}.")
    return {name: value for name, value in flags.items() if name not in ignored}


def _own_test_files(folder: RunFolder, hints: Hints) -> Path | None:
    """A run's --test; or else its --labeled, if that holds out labelled test or audit images."""
    remedy = "give the images to score as --test."
    if not folder.is_run:
        return None
    if test := folder.place("test", remedy):
        return test
    labeled = folder.place("labeled", remedy)
    return labeled if labeled and list_labeled(labeled, hints).only(TEST, AUDIT).rows else None


def _own_test_set(folder: RunFolder, data_dir: AnyPath | None) -> Part:
    missing = UserError(f"{folder.path} has no test set of its own. Give one with --test=DIR.")
    if not folder.is_run or not (record := folder.record()).settings["dataset"]:
        raise missing
    root = _path(data_dir or record.locations["data_dir"], "data_dir")
    places = {"data_dir": root, "cache_dir": record.locations["cache_dir"]}
    scaling = {"value_range": record.prepared().range_flag}
    data = DataOptions.pick(record.settings | places | scaling).load()
    if not len(data.test):
        raise missing
    if list(data.class_names) != record.class_names:
        raise UserError(
            f"The classes of {record.settings['dataset']} have changed since training. "
            "Give the test images with --test=DIR."
        )
    return data.test


def _path(path: Any, name: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        remedy = _FOR_MODELS if name in ("model", "run_dir", "against") else _FOR_FILES
        raise UserError(f"`{name}` is of the type {type(path).__name__}, not a path. {remedy}")
    return Path(os.path.expanduser(path))


def _optional_path(path: Any, name: str) -> Path | None:
    return None if path is None or (isinstance(path, str) and not path) else _path(path, name)
