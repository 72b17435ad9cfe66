"""Workers that help the chief through a heap of files.

In each round the chief deals out a task to every worker, itself included, and gathers the results.
It alone keeps them, so a rerun needs neither the same workers nor as many.
"""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from remixmatch_tf.images.image_files import in_parts
from remixmatch_tf.support import sharing
from remixmatch_tf.support.console import say
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.sharing import Message, Work
from remixmatch_tf.training.distributed.cluster import Cluster, explaining_losses


@contextlib.contextmanager
def leading(cluster: Cluster | None) -> Iterator[Message]:
    """Within the block, `sharing.shared` uses all workers. What it yields is their last message."""
    outcome: Message = {}
    if not cluster:
        yield outcome
        return
    try:
        with sharing.through(functools.partial(_dealt_out, cluster)):
            yield outcome
    except Exception as error:
        with contextlib.suppress(UserError):  # they may be the cause
            _exchange(cluster, {"error": str(error)})
        raise
    _exchange(cluster, {"outcome": outcome})


def helping(cluster: Cluster, works: Mapping[str, Work]) -> Message:
    """Does the chief's tasks with the works of these names, and returns its last message."""
    say(f"Worker {cluster.rank} of {cluster.size} is ready. The chief, 0, reports and writes.")
    while "tasks" in (order := _exchange(cluster, None)[0]):
        tasks = order["tasks"][cluster.rank :]
        _exchange(cluster, _report(works[order["name"]], tasks[0]) if tasks else None)
    if "error" in order:
        raise UserError(f"The chief has stopped: {order['error']}")
    return order["outcome"]


def _dealt_out(
    cluster: Cluster, name: str, work: Work, tasks: Iterable[Message]
) -> Iterator[Message]:
    for dealt in in_parts(tasks, cluster.size):
        if len(dealt) == 1:
            yield work(dealt[0])
            continue
        _exchange(cluster, {"name": name, "tasks": [None, *dealt[1:]]})
        own = _report(work, dealt[0])
        reports = [own, *_exchange(cluster, None)[1:]]
        for rank, (task, report) in enumerate(zip(dealt, reports, strict=False)):
            if "error" in report:
                raise UserError(f"Worker {rank}: {report['error']}")
            for path, size in zip(task.get("paths", ()), report["sizes"], strict=True):
                if size != _size(path):
                    raise UserError(
                        f"Worker {rank} lacks {path}, or has another file there. Give every "
                        "worker the same images at the same paths."
                    )
            yield report["result"]


def _report(work: Work, task: Message) -> Message:
    try:
        return {"result": work(task), "sizes": list(map(_size, task.get("paths", ())))}
    except Exception as error:  # the others are waiting for an answer, whatever went wrong
        return {"error": str(error) if isinstance(error, UserError) else repr(error)}


def _size(path: str) -> int | None:
    return os.path.getsize(path) if os.path.isfile(path) else None


def _exchange(cluster: Cluster, value: Any) -> list[Any]:
    """Every worker's value, by rank."""
    with explaining_losses():
        return list(map(sharing.unpacked, cluster.share(sharing.packed(value))))
