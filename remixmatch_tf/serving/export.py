"""From a run's checkpoint to a SavedModel."""

import dataclasses
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.backbones.classifiers import build_classifier
from remixmatch_tf.backbones.embedder import int8_model
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.images.pixel_file import batches
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier, ModelMaker
from remixmatch_tf.runs import weights
from remixmatch_tf.runs.assessment import Assessment
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import OWN_NETWORK, RunFolder
from remixmatch_tf.runs.own_sample import OwnSample
from remixmatch_tf.serving import portable, saved_model
from remixmatch_tf.serving.familiarity import Familiarity, appearance
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.refusal import Refusal
from remixmatch_tf.serving.saved_model import Served, stored_description, write_saved_model
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch

FORMATS = ("saved_model", *portable.SUFFIXES)

_MOST_REFERENCE_NUMBERS = 2**21  # so familiarity adds about 8 MB to an export at most
_ASSESSED = ("date", "labels", "accuracy", "temperature")


def export_checkpoint(
    classifier: Classifier,
    checkpoint: Checkpoint,
    folder: RunFolder,
    output: Path,
    format: str = "saved_model",
) -> None:
    """Exports a checkpoint of the run in `folder`, with what that run knows of it."""
    sample, record = OwnSample.load(folder.own_sample), folder.record()
    served = dataclasses.replace(
        served_model(classifier, checkpoint, record.class_names, sample),
        preparation=record.prepared(),
        origin=_origin(folder, checkpoint.step),
    )
    if format == "saved_model":
        if (front := classifier.front) and front.precision == INT8:
            cache = Path(record.locations["cache_dir"])
            content = int8_model(front, classifier.image_shape, cache, stores=False)
            served = dataclasses.replace(served, int8_front=content)
        write_saved_model(served, output)
    else:
        portable.write_portable(format, served, output)


def export_run(
    folder: RunFolder,
    output: Path,
    network: keras.Model | ModelMaker | None = None,
    format: str = "saved_model",
) -> int:
    """Exports the chosen checkpoint, whether or not the run has finished; returns its step."""
    if format not in FORMATS:
        raise UserError(f"--format={format}: must be one of {', '.join(FORMATS)}.")
    _check_output(folder, output, format)
    try:
        classifier, checkpoint = restore(folder, network)
    except UserError as obstacle:
        if network is not None or format != "saved_model" or not _has_current_export(folder):
            raise
        warn(f"Copying {folder.export}, since the model cannot be built anew. {obstacle}")
        saved_model.copy_saved_model(folder.export, output)
        return stored_description(folder.export)["step"]
    export_checkpoint(classifier, checkpoint, folder, output, format)
    return checkpoint.step


def _check_output(folder: RunFolder, output: Path, format: str) -> None:
    if format != "saved_model":
        portable.check_output(format, output)
        return
    saved_model.check_output(output)
    target = Path(os.path.realpath(output))
    for owner in map(RunFolder, target.parents):
        is_other_run = owner.is_run and owner.path != Path(os.path.realpath(folder.path))
        if is_other_run and owner.export == target:
            raise UserError(
                f"{output} is where another run keeps its model, so it was left alone. "
                "Export to a new folder."
            )


def restore(
    folder: RunFolder, network: keras.Model | ModelMaker | None = None
) -> tuple[Classifier, Checkpoint]:
    """A run's classifier and chosen checkpoint, without its data."""
    record, checkpoint = weights.served_run(folder).record(), weights.served(folder)
    height, width, channels = record.image_shape
    task = ((height, width, channels), len(record.class_names), record.heads)
    crop = record.settings.get("crop", 0)
    if network is not None:
        classifier = Classifier(network, *task, crop=crop)
    elif record.settings.get("arch") == OWN_NETWORK:
        raise UserError(
            f"The run in {folder.path} trained a model defined in Python. Export it there, "
            "with remixmatch_tf.export(run_dir, output, network=model)."
        )
    else:
        folder.place("backbone")  # says what to do if it is gone
        settings = record.settings
        how = 0, crop, record.backbone_revision, settings["precision"]
        classifier = build_classifier(
            Architecture.pick(settings), Transfer.pick(settings), *task, *how
        )
        record.check_backbone(classifier.backbone.digest if classifier.backbone else "")
    if record.settings.get("network") not in (None, classifier.outline()):
        raise UserError(
            f"The run in {folder.path} trained a model with other layers. Give that one."
        )
    checkpoint = checkpoint.for_classifier(classifier)
    checkpoint.check_fits(classifier.inference_state(), "Give the model that the run trained.")
    return classifier, checkpoint


def served_model(
    classifier: Classifier,
    checkpoint: Checkpoint,
    class_names: Sequence[str],
    sample: OwnSample | None = None,
) -> Served:
    """From pixels to calibrated logits, any `unknown`, and what a sample tells of an image."""
    own = {name: tf.Variable(checkpoint.state[name], trainable=False) for name in INFERENCE_STATE}
    temperature = float(checkpoint.state.get("temperature", 1))
    familiarity, guesses = (
        read_sample(classifier, checkpoint.state, sample) if sample else (None, [])
    )

    def network(pixels: tf.Tensor, features: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        state = {name: each.value() for name, each in own.items()}
        inferred = classifier.infer(state, pixels if features is None else features)
        outputs = {"logits": inferred["logits"] / temperature}
        if sample and familiarity:
            looks = appearance(pixels, sample.counts_margins)
            outputs |= familiarity.outputs(inferred["embedding"], looks)
        if "unknown" in inferred:
            outputs["unknown"] = inferred["unknown"]
        return outputs

    variables = [*own.values(), *(weight.value for weight in classifier.constants)]
    preparation = Preparation(classifier.image_shape)
    return Served(network, variables, preparation, class_names, checkpoint.step, {}, guesses)


def read_sample(
    classifier: Classifier, state: Mapping[str, np.ndarray], sample: OwnSample
) -> tuple[Familiarity, list[int]]:
    """Also counts the images that the model takes for each class."""
    values = {name: tf.constant(state[name]) for name in INFERENCE_STATE}
    shape, kind = sample.inputs.shape[1:], "uint8" if sample.inputs.dtype == "uint8" else "float32"
    infer = tf.function(
        lambda batch: classifier.infer(values, batch),
        input_signature=[tf.TensorSpec([None, *shape], kind)],
        autograph=False,
    )

    def read(inputs: np.ndarray) -> list[np.ndarray]:
        parts = [infer(x) for x in batches(inputs.astype(kind), eval_batch(shape))]
        return [np.concatenate([x[name] for x in parts]) for name in ("embedding", "logits")]

    most = max(_MOST_REFERENCE_NUMBERS // read(sample.inputs[:1])[0].size, 2)
    own, logits = read(sample.inputs[:most])
    refusal = None
    if len(sample.others):
        refusal = Refusal(own, read(sample.others)[0], int(sample.example_count))
    guessed = logits.argmax(1).repeat(sample.counts[:most] if len(sample.counts) else 1)
    guesses = np.bincount(guessed, minlength=classifier.class_count).tolist()
    return Familiarity(own, sample.appearances[: len(own)], refusal), guesses


def _origin(folder: RunFolder, step: int) -> dict[str, Any]:
    """What an export's JSON says of its run. An unfinished one is dated by its last checkpoint."""
    name = os.fsencode(folder.path.resolve().name).decode(errors="backslashreplace")
    if assessment := Assessment.load(weights.served_run(folder).assessment, step):
        stored = dataclasses.asdict(assessment)
        return {"run": name, **{key: stored[key] for key in _ASSESSED}}
    return {"run": name, **dict.fromkeys(_ASSESSED), "date": weights.date(folder)}


def is_exported(folder: RunFolder, step: int) -> bool:
    """Whether the run's own export has this checkpoint, as the run last assessed it."""
    stored, wanted = stored_description(folder.export), folder.record().prepared()
    # A `Data` of square images resumes its run under another framing, as the pixels are the same.
    if (reading := stored.get("preparation")) and wanted.from_json(wanted.shape, reading) != wanted:
        return False
    if stored.get("step") != step or not Assessment.load(
        weights.served_run(folder).assessment, step
    ):
        return stored.get("step") == step
    return all(stored.get(key) == _origin(folder, step)[key] for key in _ASSESSED)


def _has_current_export(folder: RunFolder) -> bool:
    """An export counts too if the weights that it was made from have been deleted."""
    return bool(stored_description(folder.export)) and (
        not weights.exist(folder) or is_exported(folder, weights.served(folder).step)
    )


def open_model(path: Path) -> Predictor:
    """An export, or a run's chosen weights. It never writes to a run, which may be training."""
    folder = RunFolder(path)
    if not path.is_dir():
        raise UserError(f"--model: there is no folder {path}. Give a run's folder or an export.")
    if not folder.is_run:
        return Predictor(path)
    if _has_current_export(folder):
        return Predictor(folder.export)
    with tempfile.TemporaryDirectory() as scratch:
        export_run(folder, Path(scratch, "model"))
        return Predictor(Path(scratch, "model"))
