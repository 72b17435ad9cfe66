"""Learns from the pool which images count as similar.

A reading is one vector that the backbone gives for an image. The last class token suits objects,
and the mean patch token of a middle block suits textures, so the readings are weighted first. Then
the directions in which neighbours differ anyway are shrunk. A guide's view is one more reading.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.special

from remixmatch_tf.graph.neighbors import directions
from remixmatch_tf.graph.spreading import votes
from remixmatch_tf.graph.walks import Graph, neighbor_graph

HEAD_VARIANCE = 384
"""Of all the features that a head reads, so that one weight decay suits every backbone."""

# The class token, then the mean patch token after half, three quarters and all of the blocks.
_TRANSFORMER_MIXES = ((1, 0, 0, 0), (1, 0, 0, 1), (1, 0, 1, 0), (1, 2, 4, 0))
_GUIDED_MIXES = np.array([(0.8, 0.2), (0.5, 0.5), (0.2, 0.8)], np.float32)  # backbone and guide
_TEMPERATURE = 0.05  # in nats: mixes whose votes are about this close share the weight
_BALANCING_ROUNDS = 20
_FEWEST_COMPONENTS, _MOST_COMPONENTS = 128, 256
_SHRINKAGE = 0.3
_ROWS_PER_BLOCK = 8192


@dataclasses.dataclass(frozen=True)
class Metric:
    """A linear map from features to points whose cosines say how similar the images are."""

    reading_weights: np.ndarray
    """Each reading's share of the map. They sum to 1."""
    mean: np.ndarray
    components: np.ndarray
    """From centred features to points of about unit length."""
    whitening: np.ndarray
    """From points to the space in which their neighbours are found."""

    def points(self, features: np.ndarray) -> np.ndarray:
        blocks = np.array_split(features, len(features) // _ROWS_PER_BLOCK + 1)
        return np.concatenate([(block - self.mean) @ self.components for block in blocks])


def learn_metric(
    features: np.ndarray, labels: np.ndarray, widths: Sequence[int], to_guide: np.ndarray | None
) -> Metric:
    """`features` holds the labelled images and then a few thousand of the pool at most.

    `to_guide` is a matrix from features to a guide's vectors. Its weight is then the last.
    """
    own = _weighed(features, labels, widths, candidate_mixes(len(widths)))
    if to_guide is None:
        return own
    guided = to_guide @ _principal_axes((features - own.mean) @ to_guide, own.whitening.shape[0])
    to_both, sizes = np.hstack([own.components, guided]), [len(own.whitening), guided.shape[1]]
    both = _weighed((features - own.mean) @ to_both, labels, sizes, _GUIDED_MIXES)
    weights = np.append(both.reading_weights[0] * own.reading_weights, both.reading_weights[1])
    return Metric(weights, own.mean, to_both @ both.components, both.whitening)


def _weighed(
    features: np.ndarray, labels: np.ndarray, widths: Sequence[int], mixes: np.ndarray
) -> Metric:
    """Weighs these mixes of the readings by how clearly their graphs divide the classes."""
    class_count = int(labels.max()) + 1
    readings = [directions(each, each) for each in np.split(features, np.cumsum(widths)[:-1], 1)]
    graphs = [neighbor_graph(_joined(readings, mix), class_count) for mix in mixes]
    clarity = np.array([_clarity(votes(graph, labels)) for graph in graphs])
    shares = scipy.special.softmax(clarity / _TEMPERATURE)
    weights = shares @ mixes

    mean, scales = features.mean(0), reading_scales(features, widths, weights)
    scaled = (features - mean) * scales
    axes = _principal_axes(scaled, min(max(2 * class_count, _FEWEST_COMPONENTS), _MOST_COMPONENTS))
    consensus = sum(share * graph for share, graph in zip(shares, graphs, strict=True))
    return Metric(weights, mean, scales[:, None] * axes, _whitening(scaled @ axes, consensus))


def reading_scales(features: np.ndarray, widths: Sequence[int], weights: np.ndarray) -> np.ndarray:
    """A factor for each feature that makes each reading's total variance its weight.

    A reading's features share one factor, or its noise would grow to match its signal.
    """
    variances = np.array([each.sum() for each in np.split(features.var(0), np.cumsum(widths)[:-1])])
    variances = np.where(variances > 1e-8, variances, widths)
    return np.repeat(np.sqrt(weights / variances), widths).astype(np.float32)


def candidate_mixes(reading_count: int) -> np.ndarray:
    mixes = np.array(_TRANSFORMER_MIXES, np.float32)
    if reading_count != mixes.shape[1]:  # the first reading alone, and with each of the others
        mixes = np.eye(reading_count, dtype=np.float32)
        mixes[:, 0] = 1
    return mixes / mixes.sum(1, keepdims=True)


def _joined(readings: list[np.ndarray], mix: np.ndarray) -> np.ndarray:
    return np.hstack([each * part**0.5 for each, part in zip(readings, mix, strict=True) if part])


def _clarity(shares: np.ndarray) -> float:
    """The votes' mean negative entropy: high where classes keep to their own parts of the graph.

    They are first scaled to equal classes, or a graph on which one class takes all would win.
    """
    for _ in range(_BALANCING_ROUNDS):
        shares = shares / shares.sum(0)
        shares /= shares.sum(1, keepdims=True)
    return -float(scipy.special.entr(shares).sum(1).mean())


def _principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """An orthonormal basis of about the `count` widest directions, by subspace iteration."""
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], count), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _whitening(points: np.ndarray, graph: Graph) -> np.ndarray:
    """Makes the differences between neighbours about equally large in every direction."""
    scatter = points.T @ (points * graph.sum(1)[:, None] - graph @ points) / graph.sum()
    variances, axes = np.linalg.eigh(scatter.astype(np.float64))
    variances = np.maximum(variances, 0)
    return (axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-12)).astype(np.float32)
