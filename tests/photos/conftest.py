import json

import keras
import numpy as np
import pytest
from PIL import Image
from tiny_siglip import write_siglip

COLOURS = {"=red": (200, 30, 30), "<b>green": (30, 200, 30), "青": (30, 30, 200)}


def write_backbone(folder, seed=0, width=16):
    """DINOv2 with one narrow layer and random weights, in which colour still shows."""
    import keras_hub

    keras.utils.set_random_seed(seed)
    shape = (8, 8, 3)
    model = keras_hub.models.DINOV2Backbone(
        4, 1, width, 2, width, image_shape=shape, position_embedding_shape=shape
    )
    model.save_to_preset(str(folder))
    scaling = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.5]}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    return folder


@pytest.fixture(scope="session")
def make_backbone():
    return write_backbone


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    return write_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders of noisy colours: `labeled` has 2 of each, `many` 8, and the others 12."""
    root, generator = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for part, count in {"labeled": 2, "many": 8, "pool": 12, "valid": 12, "test": 12}.items():
        for name, colour in COLOURS.items():
            (root / part / name).mkdir(parents=True)
            for number in range(count):
                pixels = generator.integers(-30, 30, (10, 12, 3)) + colour
                Image.fromarray(pixels.astype("uint8")).save(root / part / name / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def flags(preset_flags):
    """Of a short run of FixMatch on cached features, without held-out images."""
    return [
        *preset_flags,
        "--algorithm=fixmatch",
        "--readings=last",
        *["--train_steps=40", "--lr=0.05", "--ema=0.5", "--cached_views=1", "--strong=none"],
        *["--report_kimg=1", "--save_kimg=1", "--batch=16"],
    ]


@pytest.fixture(scope="session")
def preset_flags(backbone, photos, tmp_path_factory):
    """The same for the photos preset's own algorithm."""
    return [
        "--preset=photos",
        f"--backbone={backbone}",
        f"--labeled={photos / 'labeled'}",
        f"--unlabeled={photos / 'pool'}",
        f"--cache_dir={tmp_path_factory.mktemp('cache')}",
        "--image_size=8",
    ]
