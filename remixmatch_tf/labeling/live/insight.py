"""What the page shows of a model on request: doubts, progress, a map, and where it looked."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special
from PIL import Image

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.families import TokenReader
from remixmatch_tf.graph.estimator import GraphClassifier
from remixmatch_tf.graph.neighbors import nearest
from remixmatch_tf.labeling.live.learner import Standing
from remixmatch_tf.labeling.live.session import Fit
from remixmatch_tf.reporting.pool_map import PoolMap
from remixmatch_tf.reporting.suspects import VOTERS
from remixmatch_tf.support.opinions import Opinions

_SHARES_OF_LABELS = (1 / 8, 1 / 4, 1 / 2)
_SETTLED_SHARE, _TELLING_AUDIT = 0.03, 50
_MAPPED_POOL, _MAPPED_LABELS = 500, 200
_LEAST_SUPPORT = 0.2  # wider than a report's limit, since a second look costs a moment here
_DARKEST = 0.25


def suspects(fit: Fit) -> dict[int, str]:
    """The labels that the guesses for similar images belie, worst first, with those guesses."""
    known, standing = fit.known, fit.standing
    labeled, pool = np.flatnonzero(known.labels != ""), known.pool_rows()
    if not standing.model or len(pool) < VOTERS * len(standing.classes):
        return {}
    voters = nearest(
        standing.points(known.features[labeled]), standing.points(known.features[pool]), VOTERS
    )
    labels = np.searchsorted(standing.classes, known.labels[labeled])
    votes = Opinions.of(scipy.special.softmax(standing.logits[pool], 1)[voters].mean(1), labels)
    rows = np.argsort(votes.support, kind="stable")
    rows = rows[(votes.guesses != labels)[rows] & (votes.support[rows] < _LEAST_SUPPORT)]
    return dict(zip(labeled[rows].tolist(), standing.classes[votes.guesses[rows]], strict=True))


def smaller_part(features: np.ndarray) -> np.ndarray:
    """Whether each image lies on the smaller side of the direction in which they differ most."""
    from sklearn.utils.extmath import randomized_svd

    is_one_side = randomized_svd(features - features.mean(0), 1, random_state=0)[0][:, 0] > 0
    return is_one_side if is_one_side.mean() < 0.5 else ~is_one_side


def progress(fit: Fit, in_order: Sequence[int]) -> dict[str, Any]:
    """Models of the first labels are fitted again, so that today's audit can score them all."""
    known, now, audit = fit.known, fit.standing, fit.audit
    order = [place for place in in_order if known.labels[place]]
    standings = {}
    for count in [round(share * len(order)) for share in _SHARES_OF_LABELS]:
        is_later = np.isin(np.arange(len(known.labels)), order[count:])
        labels, is_pool = np.where(is_later, "", known.labels), known.is_pool | is_later
        standings[count] = Standing.of(dataclasses.replace(known, labels=labels, is_pool=is_pool))
    half, pool = standings[count], known.pool_rows()
    scores = {n: audit.accuracy(each) for n, each in (standings | {len(order): now}).items()}
    curve = [{"labels": n, **score._asdict()} for n, score in scores.items() if score]
    if not (half.model and now.model and len(pool)):
        return {"curve": curve, "verdict": "It is too early to tell how much more labels help."}
    changed = np.mean(half.guesses(pool) != now.guesses(pool))
    is_flat = len(audit.rows) >= _TELLING_AUDIT and curve[-1]["value"] <= curve[-2]["value"]
    verdict = f"Going from {count:,} to {len(order):,} labels changed {changed:.0%} of the guesses"
    if changed < _SETTLED_SHARE or is_flat:
        verdict += ", and gained nothing on the audit." if is_flat else "."
        return {"curve": curve, "verdict": f"More labels have stopped helping. {verdict}"}
    return {"curve": curve, "verdict": f"More labels are likely to help. {verdict}."}


def dots(fit: Fit) -> dict[int, tuple[float, float]]:
    """Places from 0 to 1 for some labelled and pool images, with similar ones together."""
    rows = np.r_[fit.known.labeled_rows()[:_MAPPED_LABELS], fit.known.pool_rows()[:_MAPPED_POOL]]
    points = fit.standing.points(fit.known.features[rows])
    laid_out = PoolMap.of(points, np.zeros(len(rows), int), 0)
    return {
        int(row): dot[:2] for row, dot in zip(rows, laid_out.pool if laid_out else (), strict=False)
    }


def can_show_evidence(backbone: Backbone | None) -> bool:
    return bool(
        backbone and isinstance(backbone.reader, TokenReader) and backbone.reader.widths[1:]
    )


def with_evidence(
    pixels: np.ndarray, backbone: Backbone, model: GraphClassifier, logits: np.ndarray
) -> np.ndarray:
    """The image, darkened except where it speaks for the guess and against the runner-up.

    The head is linear in the means of the patch tokens, so each patch has an exact share in that.
    """
    assert isinstance(backbone.reader, TokenReader)
    second, first = np.argsort(logits)[-2:]
    direction = (model.coef_[first] - model.coef_[second]) / model.scale_
    by_reading = np.split(direction, np.cumsum(backbone.reading_widths)[:-1])[1:]
    tokens = [
        x.numpy()[0] for x in backbone.reader.patches(backbone.prepared(pixels[None] / 127.5 - 1))
    ]
    shares = sum(x @ y / np.linalg.norm(x.mean(0)) for x, y in zip(tokens, by_reading, strict=True))
    low, high = np.quantile(shares, [0.5, 0.85])
    shares = np.clip((shares - low) / (high - low + 1e-9), 0, 1)
    grid = Image.fromarray(shares.reshape(math.isqrt(len(shares)), -1).astype(np.float32))
    light = np.asarray(grid.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
    return (pixels * (_DARKEST + (1 - _DARKEST) * light)).astype(np.uint8)
