"""Which images an update sees.

Each pass over a set is a fresh permutation that is computed, not stored; or, as in the original,
the set repeats through a shuffle buffer. Any position in either stream can be read directly, at a
cost that doesn't depend on the set's size.

With 250 labels, the original's buffer of 8,192 holds about 33 copies of each, so a batch is nearly
drawn with replacement. Two things differ from tf.data's buffer. The set goes in after one fixed
shuffle, and an image that would wait for over ten lengths of the buffer, one in 22,000, is replaced
by another.
"""

import tensorflow as tf

from remixmatch_tf.support.rng import Key

_ROUNDS = 4
_WORD = 2**31 - 1
_LONGEST_WAIT = 10  # in lengths of the buffer; a real one keeps 1 image in 22,000 for longer


def stream_indices(start: tf.Tensor, count: int, size: int, key: Key) -> tf.Tensor:
    """`count` int64 indices below `size`, from position `start` of an endless shuffled stream."""
    positions = start + tf.range(count, dtype=tf.int64)
    return _permuted(positions % size, positions // size, size, key)


def buffered_indices(start: tf.Tensor, count: int, size: int, buffer: int, key: Key) -> tf.Tensor:
    """Like `stream_indices`, for the stream that tf.data's `repeat().shuffle(buffer)` makes.

    At each position, that gives out the image in a random slot and puts the next one there. So the
    image given out is the one put in when its slot was last drawn, and the draws can be replayed.
    """
    past = _LONGEST_WAIT * buffer
    slots = buffer_slots(start - past + tf.range(past + count, dtype=tf.int64), buffer, key)
    last_drawn = tf.math.unsorted_segment_max(tf.range(past), slots[:past], buffer)
    # top_k breaks ties by position, so each draw follows any earlier one of its slot in this batch.
    drawn, order = tf.math.top_k(slots[past:], count)
    repeats = tf.concat([[False], drawn[1:] == drawn[:-1]], 0)
    previous = tf.where(
        repeats, past + tf.concat([[0], order[:-1]], 0), tf.gather(last_drawn, drawn)
    )
    previous = tf.scatter_nd(order[:, None], tf.maximum(previous, order), [count])
    entered = start - past + tf.cast(previous, tf.int64) + buffer
    # One fixed shuffle first, because no buffer could mix a large set that is sorted by class.
    return _permuted(entered % size, tf.zeros_like(entered), size, key)


def buffer_slots(positions: tf.Tensor, buffer: int, key: Key) -> tf.Tensor:
    """The int32 slot that is drawn at each position. Negative positions fill the slots in turn."""
    salts = tf.unstack(tf.cast(key.fold("slots").integers([3], _WORD), tf.int64))
    mixed = _scramble(positions + salts[0]) + positions // (_WORD + 1)
    mixed = _scramble(_scramble(mixed ^ salts[1]) + salts[2])
    slots = tf.where(positions < 0, positions % buffer, mixed * buffer // (_WORD + 1))
    return tf.cast(slots, tf.int32)


def _permuted(index: tf.Tensor, epoch: tf.Tensor, size: int, key: Key) -> tf.Tensor:
    """Where each epoch's own permutation of the set takes each index."""
    salts = tf.cast(key.integers([3, _ROUNDS, 1], _WORD), tf.int64)
    turns, lows, highs = map(tf.unstack, tf.unstack(_scramble(_scramble(salts + epoch) ^ salts)))
    # Every move is one-to-one. Only a stretch whose length is a power of two can be scrambled, but
    # it is over half the set, so scrambling from both ends reaches every index.
    mask = (1 << size.bit_length() - 1) - 1
    for turn, *factors in zip(turns, lows, highs, strict=True):
        index = (index + turn) % size
        for factor in factors:
            index = size - 1 - tf.where(index <= mask, _scramble(index * (factor | 1), mask), index)
    return index


def _scramble(values: tf.Tensor, mask: int = _WORD) -> tf.Tensor:
    """A one-to-one mix of the bits under `mask`."""
    values = (values & mask) * 0x2C1B3C6D & mask
    shift = tf.constant(mask.bit_length() // 2 + 1, tf.int64)
    return values ^ tf.bitwise.right_shift(values, shift)
