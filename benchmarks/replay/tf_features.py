"""Times a photos job's way from files, or random pixels, to stored features.

The backbone has DINOv2-small's shape and random weights, so nothing is downloaded. It computes in
whichever arithmetic a job would choose on this machine.
"""

import json
import tempfile
from pathlib import Path

import remixmatch_tf  # noqa: F401 - it picks TensorFlow's kernels, so it must load first

# isort: split
import numpy as np
import tensorflow as tf
from replay_export import portable
from timing import FEATURE_SIDE, feature_parser, photo_batches, print_timing

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.embedder import Embedder
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import feature_precision
from remixmatch_tf.images.image_cache import ImageCache
from remixmatch_tf.images.preparation import WHOLE_PICTURE, Preparation
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.machine import has_gpu

SHAPE = (FEATURE_SIDE, FEATURE_SIDE, 3)
SIZES = {"num_layers": 12, "hidden_dim": 384, "num_heads": 6, "intermediate_dim": 1536}
_GPU_BATCHES = 32  # a job compiles the pass only for many images


def write_backbone(folder: Path) -> str:
    import keras_hub

    shapes = {"image_shape": SHAPE, "position_embedding_shape": SHAPE}
    keras_hub.models.DINOV2Backbone(14, **SIZES, **shapes).save_to_preset(str(folder))
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling), encoding="utf-8")
    return str(folder)


def export_features(bundle: Path, batch: int) -> None:
    """Writes the compiled pass in two precisions for replay_features.py, without its weights."""
    bundle.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        source = write_backbone(Path(scratch))
        for precision in ("float32", "bfloat16"):
            backbone = Backbone(source, FEATURE_SIDE, "depths", precision)
            given = [tf.zeros([batch, *SHAPE]), *(x.value.read_value() for x in backbone.weights)]
            compiled = Embedder(backbone, SHAPE, Path(scratch)).compiled
            text = compiled.experimental_get_compiler_ir(*given)(stage="stablehlo")
            (bundle / f"{precision}.mlir").write_text(portable(text), encoding="utf-8")
    shapes = [each.shape.as_list() for each in given]
    (bundle / "shapes.json").write_text(json.dumps(shapes), encoding="utf-8")


def main() -> None:
    parser = feature_parser(__doc__)
    parser.add_argument("--export", type=Path, help="write a bundle for replay_features.py instead")
    options, random = parser.parse_args(), np.random.default_rng(0)
    if options.export:
        export_features(options.export, options.batch)
        return
    with tempfile.TemporaryDirectory() as scratch:
        root, batches = Path(scratch), _GPU_BATCHES if has_gpu() else 1
        source, count = write_backbone(root / "backbone"), batches * options.batch
        backbone = Backbone(source, FEATURE_SIDE, "depths", feature_precision(source))
        cache, reading = (
            FeatureCache(backbone, SHAPE, root),
            Preparation(SHAPE, WHOLE_PICTURE, reduces_jpegs=True),
        )
        photos = photo_batches(options.photos, count) if options.photos else None
        images = random.integers(0, 256, (count, *SHAPE), np.uint8)

        def update() -> None:
            if photos:
                cache.features(ImageCache(Storage(root), reading).read("", next(photos)).images)
            else:
                images[:, 0] = random.integers(0, 256, images[:, 0].shape)  # so none is cached
                cache.features(images)

        device = f"{'GPU' if has_gpu() else 'CPU'}, {backbone.precision}"
        print_timing(update, lambda: None, options.samples, device, updates_a_call=batches)


if __name__ == "__main__":
    main()
