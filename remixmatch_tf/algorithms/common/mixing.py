"""MixUp as the MixMatch family uses it. Equation numbers are those of arXiv 1905.02249."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from remixmatch_tf.support.rng import Key

MIX_MODES = ("xxy.yxy", "xx.yy", "xx.yxy", "xx.yx", "xx.", ".yy", "xxy.", ".yxy", ".")


def blend(first: tf.Tensor, second: tf.Tensor, lambdas: tf.Tensor) -> tf.Tensor:
    """Mixes row by row, always staying nearer to `first` (equations 9 to 11)."""
    share = tf.reshape(tf.maximum(lambdas, 1 - lambdas), [-1] + [1] * (first.shape.rank - 1))
    return share * first + (1 - share) * second


def blend_reversed(rows: tf.Tensor, lambdas: tf.Tensor) -> tf.Tensor:
    """Mixes the first row with the last, the second with the one before it, and so on."""
    return blend(rows, tf.reverse(rows, [0]), lambdas)


def draw_mixes(key: Key, mode: str, batch: int, views: int, beta: float) -> dict[str, tf.Tensor]:
    """Draws the `lambda<i>` and `perm<i>` that `mix` needs."""
    draws = {}
    for number, (mixed, _, _) in enumerate(_mixes(mode, views)):
        rows = batch * len(mixed)
        draws[f"lambda{number}"] = key.fold(f"lambda{number}").beta([rows], beta)
        draws[f"perm{number}"] = key.fold(f"perm{number}").permutation(rows)
    return draws


def mix(batches: Sequence[tf.Tensor], mode: str, draws: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    """Mixes the labelled batch and the unlabelled ones after it. Call it for images and labels."""
    result = list(batches)
    for number, (mixed, pool, kept) in enumerate(_mixes(mode, len(batches) - 1)):
        partners = tf.gather(tf.concat([batches[i] for i in pool], 0), draws[f"perm{number}"])
        rows = blend(tf.concat([batches[i] for i in mixed], 0), partners, draws[f"lambda{number}"])
        for index, batch in zip(mixed, tf.split(rows, len(mixed)), strict=True):
            if index in kept:
                result[index] = batch
    return result


def _mixes(mode: str, views: int) -> list[tuple[list[int], list[int], list[int]]]:
    """Lists a mode's mixes. Each names the batches mixed, their partners, and those kept."""
    labeled, unlabeled = [0], list(range(1, views + 1))
    both = labeled + unlabeled
    if mode == "xxy.yxy":
        return [(both, both, both)]
    parts = {
        "": [],
        "xx": [(labeled, labeled, labeled)],
        "xxy": [(both, both, labeled)],
        "yy": [(unlabeled, unlabeled, unlabeled)],
        "yxy": [(both, both, unlabeled)],
        "yx": [([view], labeled, [view]) for view in unlabeled],
    }
    return [one for part in mode.split(".") for one in parts[part]]


def interleave(batches: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Swaps rows so that the first batch holds a slice of each. It is its own inverse.

    The batch that updates BatchNorm's moving statistics should not be all labelled.
    """
    count, size = len(batches), batches[0].shape[0]
    longer = size % count
    lengths = [size // count + (chunk >= count - longer) for chunk in range(count)]
    # Slices, because the gradient of a gather from joined batches has shapes that depend on data.
    first, others = tf.split(batches[0], lengths), []
    for chunk in range(1, count):
        before, own, after = tf.split(batches[chunk], [sum(lengths[:chunk]), lengths[chunk], -1])
        others.append(tf.concat([before, first[chunk], after], 0))
        first[chunk] = own
    return [tf.concat(first, 0), *others]
