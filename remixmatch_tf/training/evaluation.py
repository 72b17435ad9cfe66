"""Accuracy and other scores on unaugmented images."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
import scipy.special
import tensorflow as tf

from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier
from remixmatch_tf.support.machine import eval_batch
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.scores import TITLES, Scores, unknown_score

Accuracies = dict[str, float | None]
"""Percent on `train`, `valid` and `test`; None for an empty part."""

REVIEWED_POOL = 2000
"""Pool images that a report looks at."""

_MOST_LABELED = 10_000
_SAMPLED_BATCHES = 4


def scored_parts(data: Data) -> dict[str, Part]:
    # Evenly spread, since a set may be sorted by class.
    spread = slice(None, None, math.ceil(len(data.labeled) / _MOST_LABELED))
    labeled = Part(data.labeled.images[spread], data.labeled.labels[spread])
    return {"train": labeled, "valid": data.valid, "test": data.test}


class Evaluator:
    """Runs a classifier on unaugmented images, with the weights of any training state.

    It uses the export's own float32 graph and batch size, so that the two score alike.
    """

    def __init__(self, classifier: Classifier, data: Data) -> None:
        self._parts = scored_parts(data)
        self.valid, self.class_count = data.valid.known(), len(data.class_names)
        self.has_valid = data.has_valid
        self.size = sum(map(len, self._parts.values()))
        self._batch = eval_batch(data.image_shape)
        self.sample = max(self._parts.values(), key=len).images[: _SAMPLED_BATCHES * self._batch]
        """Enough images to time an evaluation by."""
        initial = classifier.initial_state()
        self._infer = tf.function(
            classifier.infer,
            autograph=False,
            input_signature=[
                {name: tf.TensorSpec(initial[name].shape) for name in INFERENCE_STATE},
                tf.TensorSpec([None, *data.image_shape], data.labeled.images.dtype),
            ],
        )

    def __call__(self, state: Mapping[str, np.ndarray], weights: str = "ema") -> Accuracies:
        return accuracies_of(self.scores(state, weights))

    def scores(self, state: Mapping[str, np.ndarray], weights: str = "ema") -> dict[str, Scores]:
        """On `train`, `valid` and `test`."""
        state = {**state, "ema": state[weights]}
        return {
            name: self.examine(state, part)[1] if len(part) else Scores()
            for name, part in self._parts.items()
        }

    def examine(self, state: Mapping[str, np.ndarray], part: Part) -> tuple[Opinions, Scores]:
        """The opinions of one or more labelled images, and the scores that those earn."""
        by_batch, unknown_scores = [], []
        for outputs in self._results(state, part.images):
            odds = probabilities(outputs["logits"].numpy(), state)
            by_batch.append(Opinions.of(odds))
            unknown_scores.append(unknown_score({**outputs, "probabilities": odds}))
        opinions = Opinions.joined(by_batch)
        return opinions, Scores.of(part.labels, opinions.guesses, np.concatenate(unknown_scores))

    def outputs(self, state: Mapping[str, np.ndarray], images: Images) -> dict[str, np.ndarray]:
        """`logits` and `embedding` for one or more images of the data's kind."""
        results = list(self._results(state, images))
        return {name: np.concatenate([each[name] for each in results]) for name in results[0]}

    def embeddings(self, state: Mapping[str, np.ndarray], images: Images) -> np.ndarray:
        return np.concatenate([each["embedding"] for each in self._results(state, images)])

    def opinions(
        self, state: Mapping[str, np.ndarray], images: Images, labels: np.ndarray | None = None
    ) -> Opinions:
        """Made batch by batch, so that no array has a number for every image and class."""
        claims = itertools.repeat(None) if labels is None else batches(labels, self._batch)
        pairs = zip(self._results(state, images), claims, strict=False)
        return Opinions.joined(
            Opinions.of(probabilities(outputs["logits"].numpy(), state), own)
            for outputs, own in pairs
        )

    def _results(self, state: Mapping[str, np.ndarray], images: Images) -> Iterator[dict]:
        values = {name: tf.constant(state[name]) for name in INFERENCE_STATE}
        for batch in batches(images, self._batch):
            yield self._infer(values, batch)


def accuracies_of(scores: Mapping[str, Scores]) -> Accuracies:
    return {part: own.accuracy for part, own in scores.items()}


def accuracy_line(step: int, scores: Mapping[str, Scores], with_recall: bool = False) -> str:
    """The line that the original prints, less the parts that have no images.

    `with_recall` adds the other measures of the last of those parts.
    """
    known = {part: value for part, value in accuracies_of(scores).items() if value is not None}
    shown = "  ".join(f"{value:.2f}" for value in known.values())
    kimg = f"{step / 1024:.3g}" if step < 100 * 1024 else step // 1024
    line = f"kimg {kimg:<5}  accuracy {'/'.join(known)}  {shown}"
    if not with_recall:
        return line
    part = list(known)[-1]
    others = scores[part].beyond_accuracy().items()
    return f"{line}  {part} " + "  ".join(f"{TITLES[name]} {value:.2f}" for name, value in others)


def probabilities(logits: np.ndarray, state: Mapping[str, np.ndarray]) -> np.ndarray:
    """The probabilities that the export of this state gives."""
    return scipy.special.softmax(logits.astype(float) / state.get("temperature", 1.0), 1)
