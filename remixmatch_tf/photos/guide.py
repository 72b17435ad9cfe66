"""Shows a sample of the images, and the classes' names, to a second model.

The guide reads up to 200 labelled images, and then the pool's up to 600 in all, or 3,000 on a GPU.
It takes those with the lowest hashes, so later rounds find most of them in the cache. It computes
in int8 if the backbone does, and else in bfloat16 where the hardware has that. These choices were
measured on the tuning splits of `benchmarks/few_labels.py`, with two labels a class:

- It is not served, since serving both models gained a point at most, for four times the work.
- It reads a sample, since its imitation from 600 images guided as well as its own vectors for
  1,000.
- It reads at its own 224 pixels, since at 176 its nearest class mean was 3 to 9 points worse.
- It is SigLIP, since `google/siglip2-base-patch16-224` was level with it over three sets, and is a
  download of 1.5 GB. That one's publisher trained it on many languages.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import check_faithful, embed_sentences, feature_precision
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.resolution import usual_side
from remixmatch_tf.backbones.snapshot import FROM_SCRATCH
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.graph.neighbors import unit
from remixmatch_tf.images.pixel_file import Images, pixel_hashes
from remixmatch_tf.support.console import counted, say
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import has_gpu, suited_precision

# On a CPU, SigLIP takes as long for this sample as DINOv2-small for three times as many images.
_SAMPLE, _GPU_SAMPLE = 600, 3000
_MOST_LABELED = 200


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
    say(f"Showing {counted(len(images), 'image')} to a second model, the guide {source}.")
    try:
        check_faithful(source)
        vectors, model = name_vectors(source, names), load_guide(source, cache.precision)
    except UserError as error:
        message = str(error).replace("--backbone", "--guide").removesuffix(FROM_SCRATCH).strip()
        raise UserError(f'{message} To do without a guide, give --guide="".') from error
    if any(names.values()) and not vectors:
        raise UserError(f"--guide={source} reads no text. Give a SigLIP, or drop --describe.")
    height, width, channels = images.shape[1:]
    seen = FeatureCache(model, (height, width, channels), cache_dir).features(images)
    return Guide(cache.features(images), seen, dict(enumerate(vectors)))


def load_guide(source: str, beside: str = "float32") -> Backbone:
    """`beside` is the backbone's precision. These features are never served, so any may do."""
    is_int8 = beside == feature_precision(source, beside) == INT8
    return Backbone(source, usual_side(source), precision=INT8 if is_int8 else suited_precision())


def name_vectors(source: str, names: Mapping[str, str]) -> list[np.ndarray]:
    """A vector for each name or its description; none if the model reads no text."""
    if not names:
        return []
    sentences = [[text] if text else _sentences(name) for name, text in names.items()]
    vectors = embed_sentences(source, [each for own in sentences for each in own])
    ends = np.cumsum(list(map(len, sentences)))[:-1]
    return [] if vectors is None else [own.mean(0) for own in np.split(unit(vectors), ends)]


def sample_size() -> int:
    return _GPU_SAMPLE if has_gpu() else _SAMPLE


def sample_of(labeled: Images, pool: Images) -> np.ndarray:
    """The images with the lowest hashes, which mostly stay the same as the labels and pool grow."""
    chosen: dict[bytes, np.ndarray] = {}
    for images, most in (labeled, _MOST_LABELED), (pool, sample_size()):
        for digest, row in sorted((x, row) for row, x in enumerate(pixel_hashes(images))):
            if len(chosen) == most:
                break
            chosen.setdefault(digest, images[row])
    return np.stack(list(chosen.values()))


def _sentences(name: str) -> list[str]:
    """With a folder's name, such as 004.Groove_billed_Ani or AnnualCrop, written as words."""
    unnumbered = re.sub(r"^\d+[._-]+(?=\D)", "", name)
    words = " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", unnumbered).split())
    return [words, f"a photo of {words}.", f"this is a photo of a {words}."]
