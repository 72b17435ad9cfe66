"""What `suggest` knows of the images that it picks among, with a run's model or without one."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import feature_precision
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.graph.names import name_odds
from remixmatch_tf.graph.neighbors import directions
from remixmatch_tf.graph.walks import neighbor_graph, smooth
from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier
from remixmatch_tf.photos.guide import read_guide, sample_of
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.support.console import Progress
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch


@dataclasses.dataclass(frozen=True)
class View:
    """Each image as a point, and any guesses of its class."""

    points: np.ndarray
    logits: np.ndarray | None = None
    class_names: Sequence[str] = ()

    def guess(self, row: int) -> str:
        return "" if self.logits is None else self.class_names[self.logits[row].argmax()]


def by_model(
    classifier: Classifier,
    checkpoint: Checkpoint,
    class_names: Sequence[str],
    pixels: Images,
    cache_dir: Path,
) -> View:
    front, size = classifier.front, eval_batch(classifier.input_shape)
    inputs = _cache(front, pixels, cache_dir).features(pixels)[:, None, None] if front else pixels
    state = {name: tf.constant(checkpoint.state[name]) for name in INFERENCE_STATE}
    infer, results = tf.function(classifier.infer, autograph=False), []
    with Progress(0, len(inputs), "image", "Guesses") as progress:
        for batch in batches(inputs, size):
            results.append(infer(state, batch))
            progress.advance(len(batch))
    points, logits = (
        np.concatenate([x[name] for x in results]) for name in ("embedding", "logits")
    )
    return View(points, logits, class_names)


def by_backbone(
    source: str, guide: str, names: Mapping[str, str], pixels: Images, cache_dir: Path
) -> View:
    """With `names`, which has each class's description or "", the guide guesses from those."""
    if not source:
        return View(np.asarray(pixels).reshape(len(pixels), -1))
    backbone = Backbone(source, pixels.shape[1], "depths", feature_precision(source))
    cache = _cache(backbone, pixels, cache_dir)
    if not names:
        return View(cache.features(pixels))
    seen = read_guide(guide, sample_of(pixels[:0], pixels), cache, cache_dir, names)
    if not seen.names:
        raise UserError(f"--guide={guide} reads no text. To find classes by name, give a SigLIP.")
    points = cache.features(pixels)
    return View(points, logits_by_name(points, seen, backbone.reading_widths), list(names))


def logits_by_name(points: np.ndarray, guide: Guide, widths: Sequence[int]) -> np.ndarray:
    """For the guide's names, in their order."""
    cosines = guide.imitation(widths).cosines(points, guide.sentences(list(guide.names)))
    odds = name_odds(cosines, cosines)
    if len(points) > 1:  # similar images correct each other's guesses
        odds += smooth(neighbor_graph(directions(points, points), len(guide.names)), odds, 2)
    return np.log(odds + 1e-12)


def _cache(backbone: Backbone, pixels: Images, cache_dir: Path) -> FeatureCache:
    height, width, channels = pixels.shape[1:]
    return FeatureCache(backbone, (height, width, channels), cache_dir)
