"""A model's outputs for a heap of files, computed by all workers and kept until the last is in."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from remixmatch_tf.images import image_files
from remixmatch_tf.images.image_cache import stamps
from remixmatch_tf.images.image_files import Batch, in_parts
from remixmatch_tf.images.remarks import FileRemarks, LevelRemarks
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.support import files, sharing
from remixmatch_tf.support.console import Progress, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.sharing import Message

_BATCHES_A_SHARE = 16


def answer(predictor: Predictor, task: Message) -> Message:
    """Decodes each batch of a share while the model looks at the one before."""
    if task["model"] != predictor.identity:
        raise UserError("Its --model is not the chief's, or only one of the two has a GPU.")
    levels = LevelRemarks(predictor.preparation.framing)
    found, spans, asked = list[Any](), list[int](), []
    with ThreadPoolExecutor(1) as model:
        for paths in in_parts(task["paths"], predictor.batch_size):
            images, own = image_files.read_each(paths, predictor.preparation)
            asked.append(model.submit(predictor.outputs, images))
            found, spans = found + own, spans + levels.spans(images)
    parts = [each.result() for each in asked]
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {"found": found, "spans": spans, "outputs": outputs}


def answers(
    predictor: Predictor, paths: Iterable[Path], total: int, output: Path | None
) -> Iterator[tuple[Batch, dict[str, np.ndarray]]]:
    """Yields the files of each share without their images, and the readable ones' outputs.

    Finished shares wait beside the `output` until `forget`, so that a stopped command goes on.
    """
    size, reading = _BATCHES_A_SHARE * predictor.batch_size, predictor.preparation
    folder = _folder(output) if output and total > size else None

    def with_place(share: list[Path]) -> tuple[list[Path], Path | None, bool]:
        if not folder:
            return share, None, False
        name = json.dumps([predictor.identity, stamps(share)])
        place = folder / f"{hashlib.sha256(name.encode()).hexdigest()}.npz"
        return share, place, _is_sound(place)

    shares, ahead = itertools.tee(map(with_place, in_parts(paths, size)))
    tasks = (
        {"model": predictor.identity, "paths": list(map(os.fspath, share))}
        for share, _, is_done in ahead
        if not is_done
    )
    fresh = sharing.shared("answer", functools.partial(answer, predictor), tasks)
    traits, levels = FileRemarks(reading), LevelRemarks(reading.framing)
    with Progress(0, total, "image", "Images") as progress:
        for share, place, is_done in shares:
            result = sharing.unpacked(place.read_bytes()) if place and is_done else next(fresh)
            if place and not is_done:
                with files.staged(place) as draft:
                    draft.write_bytes(sharing.packed(result))
            batch = Batch.of(share, np.zeros(0), result["found"])
            traits.add(batch.paths, batch.traits)
            levels.add_spans(result["spans"], batch.paths)
            yield batch, result["outputs"]
            progress.advance(len(share))
    for warning in (*traits.warnings(), *levels.warnings()):
        warn(warning)


def forget(output: Path | None) -> None:
    if output and _folder(output).is_dir():
        files.discard(_folder(output))


def _folder(output: Path) -> Path:
    return files.hidden_beside(output, "shares")


def _is_sound(place: Path) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(place) as archive:
        return archive.testzip() is None
    return False
