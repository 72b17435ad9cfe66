"""CTAugment: ops at strengths that the model still classifies well (ReMixMatch, §3.2.2).

The rates are one array (op, argument, bin), padded with zeros. An op's first argument is its
level; only rescale has a second, its filter.

Each image gets `--adepth` of the 19 ops, drawn with replacement, and uncovered areas are black. A
level's range has 17 bins, or 8 for posterize and 6 for the filter. Each bin's rate starts at 1. At
every update, the *probe* augments the labelled images at uniform levels, and classifies them with
the averaged weights. Each bin that was used moves towards the probability p of the true class:

    rate ← adecay·rate + (1 − adecay)·p

Training views draw their levels by `--cta_variant`:

- `fixmatch`: a bin's weight is rate + 1 − adecay, over the largest such value. A bin is drawn by
  its weight, unless that is below `ath`. Translate changes nothing, since the released code
  mistakes a share of the side for a number of pixels.
- `remixmatch`: the same, but rescale changes nothing either. A level comes from one of the equal
  intervals between the bins, by the sum of two neighbouring weights.
- `paper`: all ops work. A bin is drawn by its rate if that is above `ath`. If none is, the best
  stays.
"""

import dataclasses

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment import geometry, ops
from remixmatch_tf.augment.ops import Edit, Op
from remixmatch_tf.augment.rescale import FILTERS, LARGEST_MARGIN
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

VARIANTS = ("remixmatch", "fixmatch", "paper")

_MOST_BINS = 17
_BIN_COUNTS = np.array(
    [
        {Op.IDENTITY: (0, 0), Op.POSTERIZE: (8, 0), Op.RESCALE: (17, 6)}.get(op, (_MOST_BINS, 0))
        for op in Op
    ]
)
_IS_BIN = np.arange(_MOST_BINS) < _BIN_COUNTS[..., None]

# Both repositories read these ops' shares of the side as pixels, which round to no movement.
_IDLE = {
    "remixmatch": {Op.TRANSLATE_X, Op.TRANSLATE_Y, Op.RESCALE},
    "fixmatch": {Op.TRANSLATE_X, Op.TRANSLATE_Y},
    "paper": set(),
}


@dataclasses.dataclass(frozen=True)
class CTAugment:
    """A strong policy that learns a rate for each strength of each op, and draws by those rates."""

    depth: int = 2
    threshold: float = 0.8
    decay: float = 0.99
    variant: str = "fixmatch"
    idle: frozenset[Op] = frozenset()  # still drawn, but they change nothing

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise UserError(
                f"CTAugment has no variant {self.variant!r}. Choose from {', '.join(VARIANTS)}."
            )

    def initial_rates(self) -> np.ndarray:
        return _IS_BIN.astype(np.float32)

    def augment(self, images: tf.Tensor, rates: tf.Tensor, key: Key, static: bool) -> tf.Tensor:
        """Applies `depth` random ops to each uint8 image, at levels drawn by their rates."""
        chosen = key.fold("ops").integers([images.shape[0], self.depth], len(Op))
        levels = self.draw_levels(chosen, rates, key.fold("levels"))
        return self.apply(images, chosen, levels, key, static)

    def probe(self, images: tf.Tensor, key: Key, static: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Augments at uniformly drawn levels, and also returns the bins that `update` needs."""
        chosen = key.fold("ops").integers([images.shape[0], self.depth], len(Op))
        levels = _uniform(key.fold("levels"), [images.shape[0], self.depth, 2])
        return self.apply(images, chosen, levels, key, static), bins_of(chosen, levels)

    def update(self, rates: tf.Tensor, bins: tf.Tensor, proximity: tf.Tensor) -> tf.Tensor:
        """Sets rate ← decay·rate + (1 − decay)·proximity at the bins of each image in turn."""
        scores = tf.broadcast_to(tf.cast(proximity, tf.float32)[:, None, None], tf.shape(bins))
        hits = tf.one_hot(tf.reshape(bins, [-1]), _IS_BIN.size)
        # Unrolled, a score is decayed once for every later visit to its bin.
        later = tf.reduce_sum(hits * tf.cumsum(hits, exclusive=True, reverse=True), 1)
        gains = (1 - self.decay) * self.decay**later * tf.reshape(scores, [-1])
        kept = tf.reshape(self.decay ** tf.reduce_sum(hits, 0), _IS_BIN.shape)
        return kept * rates + tf.reshape(tf.reduce_sum(hits * gains[:, None], 0), _IS_BIN.shape)

    def weights(self, rates: tf.Tensor) -> tf.Tensor:
        """Returns each bin's relative chance, which is 0 below the threshold and in the padding."""
        rates = tf.cast(rates, tf.float64)
        if self.variant == "paper":
            best = tf.argmax(rates, -1)
            is_best = tf.one_hot(best, _MOST_BINS, dtype=tf.float64)
            passed = rates * tf.cast(rates > self.threshold, tf.float64)
            return tf.where(tf.reduce_max(passed, -1, keepdims=True) > 0, passed, is_best) * _IS_BIN
        lifted = rates + (1 - self.decay)
        relative = lifted / tf.reduce_max(lifted, -1, keepdims=True)
        return tf.where(_IS_BIN & (relative >= self.threshold), relative, tf.zeros_like(relative))

    def draw_levels(self, chosen: tf.Tensor, rates: tf.Tensor, key: Key) -> tf.Tensor:
        """Draws levels in [0, 1), shaped (N, depth, argument), for the ops `chosen` (N, depth)."""
        weights, choices = self.weights(rates), _BIN_COUNTS
        if self.variant == "remixmatch":  # it draws the interval between two neighbouring bins
            weights, choices = (
                (weights[..., :-1] + weights[..., 1:]) * _IS_BIN[..., 1:],
                choices - 1,
            )
        cumulative = tf.gather(tf.cumsum(weights, -1), chosen)
        point = _uniform(key.fold("bin"), [*chosen.shape, 2, 1]) * cumulative[..., -1:]
        index = tf.reduce_sum(tf.cast(cumulative <= point, tf.float64), -1)
        within = _uniform(key.fold("within"), [*chosen.shape, 2])
        return (index + within) * tf.gather((choices > 0) / np.maximum(choices, 1), chosen)

    def apply(
        self, images: tf.Tensor, chosen: tf.Tensor, levels: tf.Tensor, key: Key, static: bool
    ) -> tf.Tensor:
        """Applies the ops `chosen` (N, depth) at `levels`; `key` only places the cutouts."""
        _, height, width, _ = images.shape
        low, high = tf.unstack(tf.gather(_ranges(height, width), chosen), axis=-1)
        amount = (high + low) / 2 + (2 * levels[..., 0] - 1) * (high - low) / 2
        centre = key.fold("centre").integers(chosen.shape, height * width)
        method = tf.cast(levels[..., 1] * (len(FILTERS) - 0.01), tf.int32)
        detail = tf.where(chosen == Op.CUTOUT, centre, method)
        active = frozenset(Op) - _IDLE[self.variant] - self.idle
        for turn in range(chosen.shape[1]):
            edit = Edit(chosen[:, turn], amount[:, turn], detail[:, turn])
            images = ops.apply(images, edit, active, static)
        return images

    def describe(self, rates: np.ndarray) -> str:
        """Returns one line of sampling weights for each op."""
        weights = self.weights(rates).numpy()
        return "\n".join(
            f"{op.name.lower():20}"
            + " / ".join(" ".join(f"{w:.2f}" for w in row) for row in _unpadded(weights, op))
            for op in Op
        )

    def named_rates(self, rates: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the rates without their padding, by names such as "rescale filter"."""
        return {
            op.name.lower() + suffix: row
            for op in Op
            for suffix, row in zip(("", " filter"), _unpadded(rates, op), strict=False)
        }


def bins_of(chosen: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
    """Returns each level's index in the flattened rates, or -1 if the op lacks that argument."""
    counts = tf.gather(_BIN_COUNTS.astype(np.float64), chosen)
    first = (chosen[..., None] * 2 + [0, 1]) * _MOST_BINS
    return tf.where(counts > 0, first + tf.cast(levels * counts * 0.999, tf.int32), -1)


def final_cutout(images: tf.Tensor, key: Key) -> tf.Tensor:
    """Applies the cutout at level 1, which FixMatch adds to its strong view."""
    count, height, width, _ = images.shape
    size = int(_ranges(height, width)[Op.CUTOUT, 1])
    return geometry.cutout(images, size, key.integers([count], height * width))


def _ranges(height: int, width: int) -> np.ndarray:
    """Returns each op's amounts at levels 0 and 1."""
    ranges = dict.fromkeys(ops.ENHANCEMENTS, (0.1, 2.0)) | {
        Op.CUTOUT: (1, 1 + 0.499 * min(height, width)),
        Op.POSTERIZE: (1, 8.999),
        Op.RESCALE: (0, LARGEST_MARGIN),
        Op.ROTATE: (-45, 45),
        Op.SHEAR_X: (-0.3, 0.3),
        Op.SHEAR_Y: (-0.3, 0.3),
        Op.SOLARIZE: (0, 255.999),
        Op.TRANSLATE_X: (-0.3 * width, 0.3 * width),
        Op.TRANSLATE_Y: (-0.3 * height, 0.3 * height),
    }
    return np.array([ranges.get(op, (0, 1)) for op in Op])


def _unpadded(padded: np.ndarray, op: Op) -> list[np.ndarray]:
    return [row[:count] for row, count in zip(padded[op], _BIN_COUNTS[op], strict=True) if count]


def _uniform(key: Key, shape: list[int]) -> tf.Tensor:
    return tf.cast(key.uniform(shape), tf.float64)
