"""Calls to an algorithm, with its mistakes explained before TensorFlow trips over them."""

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    POOL_LABELS,
    POOL_ROWS,
    Algorithm,
    Batch,
    Context,
    Loss,
    Network,
    Sizes,
    Tensors,
)
from remixmatch_tf.support.errors import UserError


def initial_state(algorithm: Algorithm, sizes: Sizes) -> dict[str, np.ndarray]:
    """Returns the algorithm's whole state, banks included, in float32."""
    state, banks = algorithm.initial_state(sizes.classes), algorithm.initial_banks(sizes)
    if twice := state.keys() & banks.keys():
        raise UserError(
            f"initial_state() and initial_banks() both have {min(twice)!r}. Keep it in one."
        )
    return {name: np.asarray(value, "float32") for name, value in {**state, **banks}.items()}


def loss(algorithm: Algorithm, net: Network, batch: Batch, context: Context) -> Loss:
    if not algorithm.reads_whole_batch():
        batch = batch._replace(whole=_undeclared_whole)
    result = algorithm.loss(net, batch, context._replace(state=_State(context.state)))
    if not isinstance(result, Loss):
        raise UserError(f"loss() returned a {type(result).__name__}. Return rm.Loss(total).")
    return result


def rows_to_gather(algorithm: Algorithm, result: Loss, batch: Batch) -> dict[str, tf.Tensor]:
    """Returns this replica's part of what `update_banks` will be given."""
    if result.rows and type(algorithm).update_banks is Algorithm.update_banks:
        raise UserError(
            "The loss returns rows, but nothing stores them. Define update_banks(self, state, "
            "rows), and return the new values of the state from it."
        )
    rows = dict(result.rows)
    if algorithm.keeps_pool_labels:
        rows |= {POOL_LABELS: result.pool_labels, POOL_ROWS: batch.pool_rows}
    for name, value in rows.items():
        if not tf.is_tensor(value) or value.shape.rank == 0:
            raise UserError(
                f"The loss must give {name!r} as a tensor with a first axis, along which replicas' "
                "rows are joined. A value that should be averaged belongs in Loss.state."
            )
    return rows


def updated_banks(algorithm: Algorithm, state: Tensors, rows: Tensors) -> dict[str, tf.Tensor]:
    return changes(algorithm.update_banks(_State(state), rows), state, "update_banks()")


def changes(values: Tensors, state: Tensors, source: str) -> dict[str, tf.Tensor]:
    """Returns `values` in float32, if each can replace the entry of `state` with its name."""
    if not hasattr(values, "items"):
        raise UserError(f"{source} gives a {type(values).__name__}. Give a dict of new values.")
    changed = {name: tf.cast(value, tf.float32) for name, value in values.items()}
    for name, value in changed.items():
        if name not in state:
            raise UserError(f"{source} sets {name!r}, but {_lacks(state)}")
        if not value.shape.is_compatible_with(state[name].shape):
            raise UserError(
                f"{source} gives {name!r} the shape {value.shape}, but it began as "
                f"{state[name].shape}. An entry of the state must keep its shape."
            )
    return changed


def _undeclared_whole(rows: tf.Tensor) -> tf.Tensor:
    # One device could do without, but then the mistake would first show on a machine with two.
    raise UserError("The loss calls batch.whole. Define reads_whole_batch(self), and return True.")


class _UnknownEntryError(UserError, KeyError):
    """A read of an entry that the state lacks. An algorithm may catch it as a KeyError."""

    __str__ = UserError.__str__  # KeyError's would put the message in quotes


class _State(dict[str, tf.Tensor]):
    """An algorithm's state, which explains a read of an entry that it lacks."""

    def __missing__(self, name: str) -> tf.Tensor:
        raise _UnknownEntryError(f"The algorithm reads {name!r}, but {_lacks(self)}")


def _lacks(state: Tensors) -> str:
    return f"its state has only {list(state)}. Add it in initial_state() or initial_banks()."
