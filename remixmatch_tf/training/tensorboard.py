"""What a run shows in TensorBoard. Steps count labelled images, as in the original."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from remixmatch_tf.augment.pixels import to_uint8
from remixmatch_tf.augment.plan import Plan
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.scores import Scores

_SHEET_ROWS, _SHEET_COLUMNS = 3, 8
_SHEET_SIZE = _SHEET_ROWS * _SHEET_COLUMNS
_SHEET_CELL = 96
"""About how many pixels wide an image is shown. Photos in full cost 2 MB and 0.5 s a sheet."""
_PART_TAGS = {"train": "/train_labeled", "valid": "/valid", "test": ""}


class Board:
    """Writes one run's curves, pictures and settings for TensorBoard."""

    def __init__(self, folder: Path, plan: Plan, data: Data) -> None:
        self._folder = folder
        self._writer = tf.summary.create_file_writer(str(folder))
        self._plan = plan
        self._samples = [
            np.asarray(part.images[np.linspace(0, len(part) - 1, _SHEET_SIZE).astype(int)])
            for part in (data.labeled, data.unlabeled if plan.views else data.labeled)
        ]
        self._sheets = tf.function(self._draw_sheets, autograph=False)
        self._heat_map: _HeatMap | None = None

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # each write was flushed, or has been reported
            self._writer.close()

    def settings(self, values: Mapping[str, Any]) -> None:
        with self._writing(0):
            hparams.hparams(
                {
                    name: value if isinstance(value, int | float) else str(value)
                    for name, value in values.items()
                }
            )

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writing(step):
            for tag, value in values.items():
                tf.summary.scalar(tag, value)

    def scores(
        self, step: int, averaged: Mapping[str, Scores], raw: Mapping[str, Scores] | None = None
    ) -> None:
        """Every accuracy, and the other measures of the averaged weights on held-out images."""
        values: dict[str, float] = {}
        for part, suffix in _PART_TAGS.items():
            measures = {"accuracy": averaged[part].accuracy}
            measures |= {"accuracy/raw": raw[part].accuracy} if raw else {}
            measures |= {} if part == "train" else averaged[part].beyond_accuracy()
            values |= {
                name + suffix: value for name, value in measures.items() if value is not None
            }
        self.scalars(step, values)

    def pictures(self, step: int, rates: np.ndarray | None) -> None:
        """The same few images under fresh draws of each augmentation, and CTAugment's rates."""
        with tf.device("CPU:0"):
            pictures = self._sheets(*self._samples, rates, tf.constant(step, tf.int64))
        if self._plan.cta and rates is not None:
            named = self._plan.cta.named_rates(rates)
            self._heat_map = self._heat_map or _HeatMap(named)
            pictures["ctaugment/rates"] = self._heat_map.draw(named)
        with self._writing(step):
            for tag, picture in pictures.items():
                tf.summary.image(tag, picture[None])

    def _draw_sheets(
        self, labeled: tf.Tensor, unlabeled: tf.Tensor, rates: tf.Tensor | None, step: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        plan = Plan(self._plan.labeled, self._plan.views[:2], self._plan.crop)
        made = make_views(plan, labeled, unlabeled, rates, Key.of(0, step), static=False)
        sheets = {"samples/labeled": _sheet(made["images"])}
        for number, (treatment, view) in enumerate(zip(plan.views, made["views"], strict=True)):
            tag = "samples/strong" if treatment.is_strong else "samples/weak"
            sheets[f"{tag}_{number}" if tag in sheets else tag] = _sheet(view)
        return sheets

    @contextlib.contextmanager
    def _writing(self, step: int) -> Iterator[None]:
        try:
            with self._writer.as_default(step):
                yield
            self._writer.flush()
        except tf.errors.OpError as error:
            raise UserError(
                f"Cannot write TensorBoard's events in {self._folder}: {error.message}. "
                "Free some space, then run the same command to resume."
            ) from error


def _sheet(images: tf.Tensor) -> tf.Tensor:
    if (longest := max(images.shape[1:3])) > _SHEET_CELL:
        size = [max(side * _SHEET_CELL // longest, 1) for side in images.shape[1:3]]
        images = tf.image.resize(images, size, "area")
    zoom = _SHEET_CELL // max(images.shape[1:3])  # whole pixels keep a small image crisp
    enlarged = tf.repeat(tf.repeat(to_uint8(images), zoom, 1), zoom, 2)
    cells = tf.pad(enlarged, [[0, 0], [2, 2], [2, 2], [0, 0]], constant_values=255)
    _, height, width, channels = cells.shape
    grid = tf.reshape(cells, [_SHEET_ROWS, _SHEET_COLUMNS, height, width, channels])
    return tf.reshape(tf.transpose(grid, [0, 2, 1, 3, 4]), [_SHEET_ROWS * height, -1, channels])


class _HeatMap:
    """Draws CTAugment's rates.

    One figure serves the whole run. A figure is a reference cycle of 2 MB, and those that a run
    dropped would pile up, since a training loop rarely sets off a full garbage collection.
    """

    def __init__(self, rates: Mapping[str, np.ndarray]) -> None:
        # Matplotlib takes half a second to load, and only CTAugment's runs need it.
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6, 5), dpi=100)
        figure.subplots_adjust(left=0.2, right=1, top=0.93)
        axes = figure.subplots()
        self._rows = []
        for row, vector in enumerate(rates.values()):
            edges, sides = np.linspace(0, 1, len(vector) + 1), [row - 0.5, row + 0.5]
            self._rows.append(axes.pcolormesh(edges, sides, vector[None], vmin=0, vmax=1))
        axes.set_yticks(range(len(rates)), list(rates))
        axes.invert_yaxis()
        axes.set(xlabel="level", title="How well the model sees through each op")
        figure.colorbar(self._rows[-1], label="rate")
        self._canvas = FigureCanvasAgg(figure)

    def draw(self, rates: Mapping[str, np.ndarray]) -> np.ndarray:
        for row, vector in zip(self._rows, rates.values(), strict=True):
            row.set_array(vector[None])
        self._canvas.draw()
        return np.array(self._canvas.buffer_rgba())[..., :3]
