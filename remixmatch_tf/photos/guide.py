"""Shows a sample of the images, and the classes' names, to a second model."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import check_faithful, embed_sentences
from remixmatch_tf.backbones.resolution import usual_side
from remixmatch_tf.backbones.snapshot import FROM_SCRATCH
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.graph.neighbors import unit
from remixmatch_tf.images.pixel_file import Images, pixel_hash
from remixmatch_tf.support.console import counted, say
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import has_gpu, suited_precision

MOST_LABELED, SAMPLE = 200, 600
"""The guide reads this many images at most: some of the labelled ones, and then the pool's."""

_GPU_SAMPLE = 3000


def guide_for(config: Config, data: Data, cache: FeatureCache) -> Guide | None:
    """`cache` is the backbone's."""
    if not (source := config.values().get("guide")):
        return None
    images = sample_of(data.labeled.images, data.unlabeled.images)
    names = {name: data.descriptions.get(name, "") for name in data.class_names}
    return read_guide(source, images, cache, Path(config.data.cache_dir), names)


def read_guide(
    source: str, images: np.ndarray, cache: FeatureCache, cache_dir: Path, names: Mapping[str, str]
) -> Guide:
    """`names` has each class, in the order of their numbers, with its description or ""."""
    say(f"Showing {counted(len(images), 'image')} to the guide, {source}.")
    sentences = [[text] if text else _sentences(name) for name, text in names.items()]
    try:
        check_faithful(source)
        vectors = embed_sentences(source, [each for own in sentences for each in own])
        # Its features are never served, so they need not be those that an export would compute.
        model = Backbone(source, usual_side(source), precision=suited_precision())
    except UserError as error:
        message = str(error).replace("--backbone", "--guide").removesuffix(FROM_SCRATCH).strip()
        raise UserError(f'{message} To do without a guide, give --guide="".') from error
    height, width, channels = images.shape[1:]
    seen = FeatureCache(model, (height, width, channels), cache_dir).features(images)
    ends = np.cumsum(list(map(len, sentences)))[:-1]
    means = [] if vectors is None else [own.mean(0) for own in np.split(unit(vectors), ends)]
    return Guide(cache.features(images), seen, dict(enumerate(means)))


def sample_of(labeled: Images, pool: Images) -> np.ndarray:
    """The images with the lowest hashes, which mostly stay the same as the labels and pool grow."""
    chosen: dict[bytes, np.ndarray] = {}
    for images, most in (labeled, MOST_LABELED), (pool, _GPU_SAMPLE if has_gpu() else SAMPLE):
        for digest, row in sorted((pixel_hash(x), row) for row, x in enumerate(images)):
            if len(chosen) == most:
                break
            chosen.setdefault(digest, images[row])
    return np.stack(list(chosen.values()))


def _sentences(name: str) -> list[str]:
    """With a folder's name, such as 004.Groove_billed_Ani or AnnualCrop, written as words."""
    unnumbered = re.sub(r"^\d+[._-]+(?=\D)", "", name)
    words = " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", unnumbered).split())
    return [words, f"a photo of {words}.", f"this is a photo of a {words}."]
