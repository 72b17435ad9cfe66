"""One run on several workers. The chief decides and writes; the others follow its orders.

So only the chief needs the run folder, and all stop at the same update whichever is signalled.
"""

import contextlib
import enum
import io
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.runs.folder import Record
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.signals import Stopped, deferred_signals
from remixmatch_tf.training.distributed.cluster import Cluster


class Order(enum.IntEnum):
    """What the chief's trainer is about to do, and the others must do with it."""

    BUILD = 1
    UPDATE = 2
    RESTORE = 3
    SET_DURATION = 4
    END = 5
    TRACE = 6


@contextlib.contextmanager
def preparing_together(cluster: Cluster) -> Iterator[list[Record]]:
    """Append this worker's record. All go on only if all are ready for the same experiment."""
    records: list[Record] = []
    try:
        yield records
    except UserError as error:
        _share_json(cluster, {"error": str(error)})
        raise
    record = records[0]
    own = {"--" + name: value for name, value in record.settings.items()}
    own |= {"their data": record.data_fingerprint, "their backbone": record.backbone_digest}
    own |= {"their number of devices": len(cluster.devices), "--nccl": cluster.nccl}
    reports = _share_json(cluster, own)
    for rank, report in enumerate(reports):
        if "error" in report:
            raise UserError(f"Worker {rank} cannot start: {report['error']}")
    for rank, report in enumerate(reports):
        if names := [
            name for name in reports[0] | report if report.get(name) != reports[0].get(name)
        ]:
            raise UserError(
                f"Worker {rank} and the chief differ in {', '.join(names)}. Give all the same."
            )


class Orders:
    """The chief's line to the other workers, who answer each order with any signal they got."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.signals: list[int] = []
        self.outcome: dict[str, Any] = {}
        """What the others are told once the run has ended well."""

    def give(self, order: Order, number: int = 0) -> None:
        self.signals = [int(each) for each in _exchange(self._cluster, order, number)[2:] if each]

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.give(Order.RESTORE)
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **state)
        self._cluster.share(packed.getvalue())

    @contextlib.contextmanager
    def until_the_end(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stop:
            self._end({"stopped": [stop.signal_number, str(stop)]})
            raise
        except UserError as error:
            with contextlib.suppress(tf.errors.OpError):  # a failed update has cut the others off
                self._end({"error": str(error)})
            raise
        self._end(self.outcome)

    def _end(self, outcome: Mapping[str, Any]) -> None:
        self.give(Order.END)
        _share_json(self._cluster, outcome)


def follow(cluster: Cluster, build: Callable[[], Any]) -> tuple[dict[str, Any], Any]:
    """Mirrors the chief's trainer with the one that `build` makes. Returns the outcome and it."""
    trainer = None
    with deferred_signals() as signals:
        while (told := _exchange(cluster, signal=max(signals, default=0)))[0] != Order.END:
            if trainer is None:
                trainer = build()
            elif told[0] == Order.UPDATE:
                trainer.update()
                trainer.metrics.reset()
            elif told[0] == Order.TRACE:
                trainer.trace()
            elif told[0] == Order.SET_DURATION:
                trainer.set_duration(int(told[1]))
            else:
                trainer.restore(np.load(io.BytesIO(cluster.share()[0]), allow_pickle=False))
    outcome = _share_json(cluster, None)[0]
    if "stopped" in outcome:
        raise Stopped(*outcome["stopped"])
    if "error" in outcome:
        raise UserError(f"The chief has stopped: {outcome['error']}")
    return outcome, trainer


def _exchange(cluster: Cluster, order: int = 0, number: int = 0, signal: int = 0) -> np.ndarray:
    """The chief's order and its number, then each worker's signal."""
    own = np.array([order, number, *[0] * cluster.size], np.int64)
    own[2 + cluster.rank] = signal
    return cluster.total(own)


def _share_json(cluster: Cluster, value: Any) -> list[Any]:
    return list(map(json.loads, cluster.share(json.dumps(value).encode())))
