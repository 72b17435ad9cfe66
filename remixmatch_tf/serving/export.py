"""From a run's checkpoint to a SavedModel."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from remixmatch_tf.console import warn
from remixmatch_tf.errors import UserError
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier, ModelMaker
from remixmatch_tf.pretrained.classifiers import build_classifier
from remixmatch_tf.pretrained.transfer import Transfer
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import OWN_NETWORK, RunFolder
from remixmatch_tf.serving import portable, saved_model
from remixmatch_tf.serving.saved_model import Predictor, exported_step, write_saved_model

FORMATS = ("saved_model", *portable.SUFFIXES)


def export_checkpoint(
    classifier: Classifier,
    checkpoint: Checkpoint,
    class_names: Sequence[str],
    output: Path,
    format: str = "saved_model",
) -> None:
    logits, variables = _served(classifier, checkpoint)
    model = (classifier.image_shape, class_names, output, checkpoint.step)
    if format == "saved_model":
        write_saved_model(logits, variables, *model)
    else:
        portable.write_portable(format, logits, *model)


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
    classifier, checkpoint = restore(folder, network)
    export_checkpoint(classifier, checkpoint, folder.record().class_names, output, format)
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
    record, checkpoint = folder.record(), chosen_checkpoint(folder)
    height, width, channels = record.image_shape
    task = ((height, width, channels), len(record.class_names), record.heads)
    crop = record.settings["crop"]
    if network is not None:
        classifier = Classifier(network, *task, crop=crop)
    elif record.settings.get("arch") == OWN_NETWORK:
        raise UserError(
            f"The run in {folder.path} trained a model defined in Python. Export it there, "
            "with remixmatch_tf.export(run_dir, output, network=model); or, if the run has "
            f"finished, copy {folder.export}."
        )
    else:
        settings = record.settings
        classifier = build_classifier(
            Architecture.pick(settings), Transfer.pick(settings), *task, crop=crop
        )
        record.check_backbone(classifier.backbone.digest if classifier.backbone else "")
    if record.settings.get("network") not in (None, classifier.outline()):
        raise UserError(
            f"The run in {folder.path} trained a model with other layers. Give that one."
        )
    checkpoint = checkpoint.for_classifier(classifier)
    checkpoint.check_fits(classifier.inference_state(), "Give the model that the run trained.")
    return classifier, checkpoint


def _served(
    classifier: Classifier, checkpoint: Checkpoint
) -> tuple[Callable[[tf.Tensor], tf.Tensor], list[tf.Variable]]:
    """From pixels to calibrated logits, and the variables that this reads."""
    own = {name: tf.Variable(checkpoint.state[name], trainable=False) for name in INFERENCE_STATE}
    temperature = float(checkpoint.state.get("temperature", 1))

    def logits(pixels: tf.Tensor) -> tf.Tensor:
        state = {name: each.value() for name, each in own.items()}
        return classifier.infer(state, pixels)["logits"] / temperature

    return logits, [*own.values(), *(weight.value for weight in classifier.constants)]


def holds_step(export_dir: Path, step: int) -> bool:
    return exported_step(export_dir) == step


def open_model(path: Path) -> Predictor:
    """An export, or a run's chosen weights. It never writes to a run, which may be training."""
    folder = RunFolder(path)
    if not path.is_dir():
        raise UserError(f"--model: there is no folder {path}. Give a run's folder or an export.")
    if not folder.is_run:
        return Predictor(path)
    if exported_step(folder.export) is not None and (
        not checkpoints.listing(folder.tf)
        or holds_step(folder.export, chosen_checkpoint(folder).step)
    ):
        return Predictor(folder.export)
    with tempfile.TemporaryDirectory() as scratch:
        export_run(folder, Path(scratch, "model"))
        return Predictor(Path(scratch, "model"))


def chosen_checkpoint(folder: RunFolder) -> Checkpoint:
    """The best on the user's validation images if the run has any; otherwise the newest."""
    checkpoint = checkpoints.best(folder.tf) or checkpoints.newest(folder.tf, warn)
    if checkpoint is None:
        raise UserError(
            f"The run in {folder.path} has no checkpoint yet. Let it train until it saves one; "
            "--save_kimg sets how often, and Ctrl-C saves at once."
        )
    return checkpoint
