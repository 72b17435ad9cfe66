"""The worker processes that TF_CONFIG lists, and small exchanges among them."""

import contextlib
import json
import os
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.distributed.interface import confining, own_interface

_EXAMPLE = (
    '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
)

_Options = tf.distribute.experimental.CommunicationOptions
_RING = _Options(implementation=tf.distribute.experimental.CommunicationImplementation.RING)
_NCCL = _Options(implementation=tf.distribute.experimental.CommunicationImplementation.NCCL)


def place_in_cluster() -> tuple[int, list[str]]:
    """This process's rank, where the chief's is 0, and the address of each; none if alone."""
    try:
        described = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not described.get("cluster"):
            return 0, []
        jobs, task = described["cluster"], described["task"]
        addresses = [*jobs.get("chief", []), *jobs.get("worker", [])]
        own = dict(enumerate(jobs[task["type"]]))[task["index"]]
        is_sound = jobs.keys() <= {"chief", "worker"} and len(jobs.get("chief", [])) <= 1
        is_sound &= len(set(addresses)) == len(addresses)
        if is_sound and all(address.rpartition(":")[2].isdecimal() for address in addresses):
            return addresses.index(own), addresses if addresses[1:] else []
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(
        "TF_CONFIG must list distinct workers, at most one chief and no other job, and name this "
        f"process among them. Unset it to train alone, or set it like {_EXAMPLE}"
    )


class Cluster:
    """The processes that train one run together. All must make the same calls, in one order."""

    def __init__(self, rank: int, addresses: list[str], nccl: bool) -> None:
        self.rank, self.size, self.nccl = rank, len(addresses), nccl
        port = int(addresses[rank].rpartition(":")[2])
        try:
            with confining(port, own_interface(addresses, rank)):
                # TensorFlow uses NCCL only when asked, and then only for GPUs.
                self.strategy = tf.distribute.MultiWorkerMirroredStrategy(
                    communication_options=_NCCL if nccl else _RING
                )
        except RuntimeError as error:
            raise UserError(
                "With TF_CONFIG, workers must join before TensorFlow runs anything. Train first, "
                "and give `network` as a function that builds the model."
            ) from error
        except tf.errors.OpError as error:
            cause = error.message.strip().partition("\n")[0]
            raise UserError(
                "The workers in TF_CONFIG could not be joined. Check that all are started, and "
                f"that their ports are free and reachable. TensorFlow says: {cause}"
            ) from error
        self.devices: tuple[str, ...] = tuple(self.strategy.extended.worker_devices)
        """This process's own."""
        self._total = tf.function(self._sum_over_workers, autograph=False)

    def total(self, numbers: np.ndarray) -> np.ndarray:
        """The sum of every process's int64 array."""
        return self._total(tf.constant(numbers, tf.int64)).numpy()

    def share(self, payload: bytes = b"") -> list[bytes]:
        """Every process's payload, by rank."""
        sizes = self.total(np.eye(self.size, dtype=np.int64)[self.rank] * len(payload))
        ends = np.cumsum(sizes)
        joined = bytes(ends[self.rank] - len(payload)) + payload
        # Each length is traced anew, so they are rounded up to a few in each octave.
        step = 2 ** max(int(ends[-1]).bit_length() - 3, 8)
        words = np.frombuffer(joined.ljust(ends[-1] // step * step + step, b"\0"), np.int64)
        joined = self.total(words).tobytes()
        return [joined[end - size : end] for end, size in zip(ends, sizes, strict=True)]

    def _sum_over_workers(self, numbers: tf.Tensor) -> tf.Tensor:
        def on_replica(numbers: tf.Tensor) -> tf.Tensor:
            context = tf.distribute.get_replica_context()
            speaks = tf.equal(context.replica_id_in_sync_group % len(self.devices), 0)
            # The ring, so that workers which disagree about NCCL can still tell each other.
            return context.all_reduce("SUM", numbers * tf.cast(speaks, tf.int64), _RING)

        results = self.strategy.run(tf.autograph.experimental.do_not_convert(on_replica), [numbers])
        return self.strategy.experimental_local_results(results)[0]


_joined: list[Cluster] = []


def joined_cluster(nccl: bool = True) -> Cluster | None:
    """Waits for the other workers, if there are any. A process can join only once."""
    if not _joined:
        rank, addresses = place_in_cluster()
        if not addresses:
            return None
        warn(f"Waiting for all {len(addresses)} workers in TF_CONFIG. To work alone, unset it.")
        _joined.append(Cluster(rank, addresses, nccl))
    if _joined[0].nccl != nccl:
        raise UserError(
            f"These workers joined with nccl={not nccl}, and can join only once. Give the same "
            "value, or start them again."
        )
    return _joined[0]


@contextlib.contextmanager
def explaining_losses() -> Iterator[None]:
    lost = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
    try:
        yield
    except lost as error:
        raise UserError(
            "A worker was lost. Start all workers again with the same command, and they resume "
            "from what was last saved."
        ) from error
