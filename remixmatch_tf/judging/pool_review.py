"""What a trained model makes of a sample of its pool: the pictures and the map of a report."""

import contextlib
import dataclasses
import warnings
from pathlib import Path
from typing import Self

import numpy as np
import scipy.cluster.vq

from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.graph.foreign import seem_foreign
from remixmatch_tf.graph.neighbors import directions, nearest
from remixmatch_tf.images.image_files import thumbnail
from remixmatch_tf.images.pixel_file import pixel_hash
from remixmatch_tf.judging.outcome import Model, Pool
from remixmatch_tf.judging.own_images import appearances_of
from remixmatch_tf.reporting.findings import Foreign, Group, Picture
from remixmatch_tf.reporting.pool_map import FOREIGN, PoolMap
from remixmatch_tf.reporting.suspects import VOTERS
from remixmatch_tf.serving.familiarity import Familiarity
from remixmatch_tf.support import paths
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.training.evaluation import REVIEWED_POOL, probabilities

_ROW = 6  # pictures
_WHOLE_SIDE = 160
_MOST_CLASSES_SHOWN = 30
_MOST_GROUPS, _IMAGES_A_GROUP = 5, 12
_MAPPED_POOL, _MAPPED_LABELS = 600, 200


@dataclasses.dataclass(frozen=True)
class PoolReview:
    """A random sample of the pool's distinct unlabelled images, with the model's outputs."""

    data: Data
    pool: Pool
    rows: np.ndarray
    """In the data's pool."""
    embeddings: np.ndarray
    probabilities: np.ndarray
    is_foreign: np.ndarray
    labeled_embeddings: np.ndarray

    @classmethod
    def of(cls, data: Data, inputs: Data, pool: Pool, model: Model) -> Self:
        rows, state = pool.rows, model.checkpoint.state
        seen, kept = set(map(pixel_hash, data.labeled.images)), []
        for number in np.random.default_rng(0).permutation(len(rows))[:REVIEWED_POOL]:
            if (digest := pixel_hash(data.unlabeled.images[rows[number]])) not in seen:
                seen.add(digest)
                kept.append(number)
        if not kept:
            empty = np.zeros((0, len(data.class_names)))
            return cls(data, pool, rows[:0], empty, empty, np.zeros(0, bool), empty)
        outputs = model.evaluator.outputs(state, inputs.unlabeled.images[pool.places[kept]])
        embeddings = outputs["embedding"]
        labeled = model.evaluator.embeddings(state, inputs.labeled.images)
        if pool.is_foreign is None:
            is_foreign = seem_foreign(labeled, data.labeled.labels, embeddings)
        else:
            is_foreign = pool.is_foreign[kept]
        odds = probabilities(outputs["logits"], state).astype(np.float32)
        return cls(data, pool, rows[kept], embeddings, odds, is_foreign, labeled)

    @property
    def own(self) -> np.ndarray:
        """The places in the sample of the images that are not foreign."""
        return np.flatnonzero(~self.is_foreign)

    def guess_counts(self) -> np.ndarray:
        return np.bincount(self._guesses[self.own], minlength=self.probabilities.shape[1])

    def weighted_guess_counts(self, drawn: np.ndarray) -> np.ndarray:
        """The same, with each image weighed by how often it is among a survey's `drawn` rows."""
        places, rows = self.pool.places, self.pool.rows
        turns = np.zeros(len(self.data.unlabeled))
        turns[rows] = np.bincount(drawn, minlength=len(places))[places]
        weights = turns[self.rows[self.own]] / turns[rows].mean()
        return np.bincount(self._guesses[self.own], weights, self.probabilities.shape[1])

    def votes(self) -> Opinions | None:
        """For each labelled image, the mean of the guesses for its most similar pool images."""
        if len(self.own) < VOTERS * self.probabilities.shape[1]:
            return None
        voters = self.own[nearest(self.labeled_embeddings, self.embeddings[self.own], VOTERS)]
        return Opinions.of(self.probabilities[voters].mean(1), self.data.labeled.labels)

    def uncertain(self) -> list[Picture]:
        return self._pictures(self.own[np.argsort(self.probabilities[self.own].max(1))[: 2 * _ROW]])

    def typical(self) -> dict[str, list[Picture]]:
        """For the commonest classes, images from the middles of the parts of each."""
        counts, names = self.guess_counts(), self.data.class_names
        shown = sorted(np.argsort(-counts, kind="stable")[:_MOST_CLASSES_SHOWN])
        members = {names[n]: self.own[self._guesses[self.own] == n] for n in shown if counts[n]}
        return {
            name: self._pictures(np.array([part[0] for part in self._parts(own, _ROW)]))
            for name, own in members.items()
        }

    def foreign(self) -> Foreign | None:
        if not len(self.rows):
            return None
        places = np.flatnonzero(self.is_foreign)
        count = min(len(places) // _IMAGES_A_GROUP + 1, _MOST_GROUPS)
        groups = [
            Group(len(part) / len(self.rows), self._pictures(part[:_ROW]))
            for part in (self._parts(places, count) if len(places) else [])
        ]
        pool = self.pool
        is_other = (
            [False] if pool.is_other is None else np.isin(self.rows, pool.rows[pool.is_other])
        )
        share, was_left_out = float(self.is_foreign.mean()), pool.is_foreign is not None
        return Foreign(share, groups, was_left_out, float(np.mean(is_other)))

    def least_familiar(self) -> list[Picture]:
        """The oddest of the images that count as the run's own. Lone strangers are among them."""
        if len(self.own) < 4 * _ROW:
            return []
        appearances = appearances_of(self.data.unlabeled.images[self.rows[self.own]])
        familiarity = Familiarity(self.embeddings[self.own], appearances).of_own()
        return self._pictures(self.own[np.argsort(familiarity, kind="stable")[:_ROW]])

    def map(self) -> PoolMap | None:
        if not len(self.rows):
            return None
        labels = self.data.labeled.labels
        shown = np.random.default_rng(0).permutation(len(labels))[:_MAPPED_LABELS]
        classes = np.where(self.is_foreign, FOREIGN, self._guesses)[:_MAPPED_POOL]
        points = np.concatenate([self.labeled_embeddings[shown], self.embeddings[:_MAPPED_POOL]])
        return PoolMap.of(points, np.concatenate([labels[shown], classes]), len(shown))

    @property
    def _guesses(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    def _parts(self, places: np.ndarray, count: int) -> list[np.ndarray]:
        points = directions(self.embeddings[places], self.embeddings)
        return [places[cluster] for cluster in clusters(points, count)]

    def _pictures(self, places: np.ndarray) -> list[Picture]:
        opinions = Opinions.of(self.probabilities[places])
        rows = enumerate(self.rows[places])
        return [picture(self.data, "unlabeled", row, opinions, n) for n, row in rows]


def picture(data: Data, part: str, row: int, opinions: Opinions, place: int) -> Picture:
    own = getattr(data, part)
    pixels, files = own.images[row], own.paths if part == "audit" else data.paths.get(part)
    if files and data.preparation and data.preparation.framing == "crop":
        with contextlib.suppress(UserError):  # the file may have gone during a long training
            pixels = thumbnail(Path(files[row]), data.preparation, _WHOLE_SIDE)
    return Picture(
        pixels,
        _name(Path(files[row])) if files else f"{part}[{row}]",
        data.class_names[own.labels[row]] if part == "labeled" else "",
        data.class_names[opinions.guesses[place]],
        float(opinions.confidence[place]),
    )


def _name(path: Path) -> str:
    return paths.as_typed(path) or paths.as_text(Path("…", *path.parts[-2:]))


def clusters(points: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of up to `count` clusters: the largest first, and each from its middle outwards."""
    count = min(count, len(points))
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which are left out
        centres, members = scipy.cluster.vq.kmeans2(points, count, minit="points", seed=0)
    order = np.argsort(np.linalg.norm(points - centres[members], axis=1), kind="stable")
    return sorted((order[members[order] == n] for n in np.unique(members)), key=len, reverse=True)
