"""Picks which images to label next, and writes them as a CSV that training reads back."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf import files
from remixmatch_tf.cells import path_cell, text_cell
from remixmatch_tf.console import Progress
from remixmatch_tf.data.images.pixel_file import Images, batches
from remixmatch_tf.data.own.candidates import load_candidates
from remixmatch_tf.data.own.label_table import Row
from remixmatch_tf.data.own.own_images import survey
from remixmatch_tf.errors import UserError
from remixmatch_tf.labeling.picks import MOST_SUGGESTIONS, typical, uncertain
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier
from remixmatch_tf.pretrained.backbone import Backbone
from remixmatch_tf.pretrained.feature_cache import FeatureCache
from remixmatch_tf.pretrained.resolution import suited_side
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving.export import restore
from remixmatch_tf.serving.saved_model import eval_batch

DEFAULT_BACKBONE = "hf://facebook/dinov2-small"
DEFAULT_CACHE = "./experiments/cache"
DEFAULT_SAMPLE = 20_000

_PIXEL_SHAPE = (16, 16, 3)


def suggest(
    images: Path,
    output: Path,
    cache_dir: Path,
    *,
    count: int,
    labeled: Path | None,
    run: RunFolder | None,
    backbone: str,
    sample: int = DEFAULT_SAMPLE,
) -> list[Path]:
    if not 1 <= count <= MOST_SUGGESTIONS:
        raise UserError(f"--count={count}: give 1 to {MOST_SUGGESTIONS}.")
    if sample < count:
        raise UserError(f"--sample={sample} is less than --count={count}. Raise it.")
    if output.exists():
        raise UserError(f"{output} exists, and may hold your labels. Give a new name as --output.")
    if run:
        classifier, checkpoint = restore(run)
        shape, place = classifier.image_shape, run.record().locations.get("labeled")
        labeled = labeled or (Path(place) if place else None)
    elif backbone := os.path.expanduser(backbone):
        found = survey("images", images)
        side = suited_side(backbone, found.side, found.count)  # as the photos preset will choose
        shape = (side, side, 3)
    else:
        shape = _PIXEL_SHAPE
    rows, pixels = load_candidates(images, labeled, shape, cache_dir, sample)
    is_open = _open_candidates(rows, pixels)
    if count > is_open.sum():
        raise UserError(
            f"{images} has {is_open.sum():,} different images without a label. Lower --count."
        )

    if run:
        outputs = _outputs(classifier, checkpoint, pixels, cache_dir)
        picks = uncertain(outputs["embedding"], outputs["logits"], is_open, count)
    else:
        if backbone:
            points = _features(Backbone(backbone, shape[0], "depths"), pixels, cache_dir)
        else:
            points = np.asarray(pixels).reshape(len(rows), -1)
        picks = typical(points, is_open, np.array([bool(row.label) for row in rows]), count)
    _write(output, [*(rows[pick] for pick in picks), *(row for row in rows if row.label)])
    return [rows[pick].path for pick in picks]


def _open_candidates(rows: Sequence[Row], pixels: Images) -> np.ndarray:
    """Unlabelled, and no copy of an earlier row. The labelled rows come first."""
    first: dict[int, int] = {}
    is_first = [first.setdefault(hash(x.tobytes()), n) == n for n, x in enumerate(pixels)]
    return np.array(is_first) & np.array([not row.label for row in rows])


def _features(backbone: Backbone, pixels: Images, cache_dir: Path) -> np.ndarray:
    height, width, channels = pixels.shape[1:]
    return FeatureCache(backbone, (height, width, channels), cache_dir).features(pixels)


def _outputs(
    classifier: Classifier, checkpoint: Checkpoint, pixels: Images, cache_dir: Path
) -> dict[str, np.ndarray]:
    front, size = classifier.front, eval_batch(classifier.input_shape)
    inputs = _features(front, pixels, cache_dir)[:, None, None] if front else pixels
    state = {name: tf.constant(checkpoint.state[name]) for name in INFERENCE_STATE}
    infer, results = tf.function(classifier.infer, autograph=False), []
    with Progress(0, len(inputs), "image", "Guesses") as progress:
        for batch in batches(inputs, size):
            results.append(infer(state, batch))
            progress.advance(len(batch))
    return {name: np.concatenate([each[name] for each in results]) for name in results[0]}


def _write(output: Path, rows: Sequence[Row]) -> None:
    """With the byte order mark that Excel needs, and paths from the file's own folder."""
    start = output.resolve().parent
    with files.staged(output) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["path", "label"])
        for row in rows:
            path = Path(os.path.relpath(row.path.parent.resolve() / row.path.name, start))
            writer.writerow([path_cell(path), text_cell(row.label)])
