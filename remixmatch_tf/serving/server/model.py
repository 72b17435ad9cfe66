"""The export that a server answers with. It batches requests, and gives way to a newer export."""

import collections
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from remixmatch_tf.images import image_files, in_memory
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving import tf_serving
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.saved_model import SCORES
from remixmatch_tf.serving.server import protocol
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch

_SECONDS_BETWEEN_LOOKS = 1


class Model:
    """One loaded export, which many threads may ask at once."""

    def __init__(self, export: Path) -> None:
        self.version = tf_serving.version_of(export) or 1
        self.predictor = Predictor(export)
        self.metadata = protocol.metadata(export, self.version)
        self._batch = eval_batch(self.predictor.image_shape)
        self._waiting = collections.deque[tuple[np.ndarray, Future]]()
        self._runner = ThreadPoolExecutor(1)
        self.classify([np.zeros((8, 8, 3), np.uint8)])  # the first call takes seconds

    def classify(self, images: Sequence[bytes | np.ndarray]) -> list[dict[str, Any]]:
        """Each image's outputs. A long request takes turns with others, a batch at a time."""
        rows: list[dict[str, Any]] = []
        for start in range(0, len(images), self._batch):
            numbered = enumerate(images[start : start + self._batch], start + 1)
            asked = [(self._prepared(image, number), Future[dict]()) for number, image in numbered]
            self._waiting.extend(asked)
            self._runner.submit(self._answer_a_batch)
            rows += [answer.result() for _, answer in asked]
        return rows

    def _prepared(self, image: bytes | np.ndarray, number: int) -> np.ndarray:
        preparation = self.predictor.preparation
        if isinstance(image, bytes):
            return image_files.read_content(image, f"image {number}", preparation)
        return next(in_memory.model_batches([image], preparation, 1))[0]

    def _answer_a_batch(self) -> None:
        """It takes whatever has come in while the last batch ran, so a lone request never waits."""
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._batch))]
        if not batch:
            return
        images, answers = zip(*batch, strict=True)
        try:
            outputs = self.predictor.outputs(
                np.stack(images), ["probabilities", "class_ids", *SCORES]
            )
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for place, answer in enumerate(answers):
            row = {name: values[place].tolist() for name, values in outputs.items()}
            answer.set_result(row | {"class_names": self.predictor.class_names[row["class_ids"]]})


class Newest:
    """The newest export at a path: a run, a folder of numbered versions, or one export."""

    def __init__(self, path: Path) -> None:
        self._path = path
        export, self._stamp = self._look()
        self.model = Model(export)

    def follow(self, stop: threading.Event) -> None:
        """The old model answers until the new one is ready, and finishes the requests it has."""
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                export, stamp = self._look()
            except (UserError, OSError):
                continue  # it is being replaced
            if stamp != self._stamp:
                self._stamp = stamp
                self._load(export)

    def _load(self, export: Path) -> None:
        try:
            self.model = Model(export)
        except Exception as error:
            warn(f"Still serving version {self.model.version}. {error}")
        else:
            say(f"Now serving {export}.")

    def _look(self) -> tuple[Path, object]:
        """The export, and something that changes whenever one of its files does."""
        run = RunFolder(self._path)
        folder = run.export.parent if run.is_run else self._path
        versions = tf_serving.versions_in(folder) if folder.is_dir() else {}
        export = versions[max(versions)] if versions else folder
        if not (export / "saved_model.pb").exists():
            raise UserError(
                f"--model: {self._path} has no export. Give a finished run, or the folder that "
                "`remixmatch export` wrote."
            )
        stats = [os.stat(file) for file in sorted(export.rglob("*"))]
        return export, [(each.st_ino, each.st_size, each.st_mtime_ns) for each in stats]
