"""Draws a sheet that shows what a run's augmentation does to its images."""

import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.pixels import to_uint8
from remixmatch_tf.augment.plan import Plan
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.support import pictures
from remixmatch_tf.support.rng import Key

_COLUMNS = 10
_DRAWS = 4  # rows for each strong augmentation


def check_output(output: Path) -> None:
    """Refuses to replace any file but an earlier preview. Call it before loading the images."""
    pictures.check_target(output, "preview", "--output")


def draw_preview(config: Config, data: Data, output: Path) -> None:
    """Draws a column for each of a few images, and a row for each augmentation.

    Labelled images stand in for the pool, so that each column can show its class.
    """
    from matplotlib.figure import Figure  # takes half a second, which training shouldn't pay

    check_output(output)
    by_class = np.argsort(data.labeled.labels, kind="stable")
    count = min(_COLUMNS, len(by_class))
    chosen = by_class[np.linspace(0, len(by_class) - 1, count).astype(int)]
    rows = _rows(config.fitted(data.image_shape), np.asarray(data.labeled.images[chosen]))

    figure = Figure(figsize=(1.1 * count + 0.5, 1.1 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), count, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for (name, images), cells in zip(rows, grid, strict=True):
        cells[0].set_ylabel(name)
        for image, cell in zip(images, cells, strict=True):
            cell.imshow(image, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
    for label, cell in zip(data.labeled.labels[chosen], grid[0], strict=True):
        cell.set_title(data.class_names[label][:14], fontsize=9, parse_math=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks shows as boxes
        pictures.save(figure, output, "preview", "--output")


def _rows(config: Config, images: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each row's title and images.

    CTAugment has its initial rates here, so it draws from all levels and is at its harshest.
    """
    plan, names, treatments = config.plan, [], []
    for treatment in dict.fromkeys((*plan.views, plan.labeled)):
        name, draws = ("strong", _DRAWS) if treatment.is_strong else ("weak", 1)
        names += [name] * draws
        treatments += [treatment] * draws
    rates = tf.constant(plan.cta.initial_rates()) if plan.cta else None
    pixels, key = tf.constant(images), Key.of(config.run.seed)
    made = make_views(
        Plan(plan.labeled, tuple(treatments), plan.crop), pixels, pixels, rates, key, False
    )
    views = [to_uint8(view).numpy() for view in made["views"]]
    return [("original", images), *zip(names, views, strict=True)]
