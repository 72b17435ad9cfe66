"""report.html: a run's findings on one page that needs no other file."""

import base64
import collections
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from remixmatch_tf.reporting.advice import next_steps
from remixmatch_tf.reporting.findings import Findings
from remixmatch_tf.support import files

_THUMBNAIL = (160, 160)
_LARGEST_LOSSLESS = 64
_MOST_CLASSES_IN_MATRIX = 30
_LISTED_CONFUSIONS = 20


def write_page(findings: Findings, output: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    environment.filters["colour"] = _colour
    names, trial = findings.class_names, findings.trial
    confusion = trial.confusion(names) if trial else collections.Counter()
    page = environment.get_template("report.html").render(
        findings=findings,
        trial=trial,
        steps=next_steps(findings),
        names=names,
        matrix=_matrix(confusion, names),
        confusions=_commonest(confusion),
    )
    files.write_text(output, page)


def _matrix(
    confusion: collections.Counter[tuple[str, str]], names: Sequence[str]
) -> dict[str, list[int]] | None:
    """The guesses for each true class. Classes that the model lacks come last."""
    if len(names) > _MOST_CLASSES_IN_MATRIX:
        return None
    truths = [*names, *(truth for truth, _ in confusion)]
    return {truth: [confusion[truth, guess] for guess in names] for truth in dict.fromkeys(truths)}


def _commonest(confusion: collections.Counter[tuple[str, str]]) -> list[tuple[int, str, str]]:
    """(images, true class, guess) for the commonest mistakes."""
    mistakes = [(count, *pair) for pair, count in confusion.most_common() if pair[0] != pair[1]]
    return mistakes[:_LISTED_CONFUSIONS]


def _colour(class_number: int) -> str:
    """Steps of the golden angle keep neighbouring classes apart, however many there are."""
    return f"hsl({(215 + 137.5 * class_number) % 360:.0f} 70% {(38, 52)[class_number // 5 % 2]}%)"


def _data_url(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail(_THUMBNAIL)
    # Small images are shown enlarged, and so would their artefacts be.
    kind, encoded = "jpeg" if max(image.size) > _LARGEST_LOSSLESS else "png", io.BytesIO()
    image.save(encoded, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
