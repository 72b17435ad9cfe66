import collections
import json

import keras_hub
import pytest

from remixmatch_tf.backbones.classifiers import build_classifier
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.networks.architecture import Architecture


def test_each_block_learns_more_slowly_than_the_one_after_it(tmp_path):
    shape = (8, 8, 3)
    model = keras_hub.models.DINOV2Backbone(
        4, 3, 16, 2, 16, image_shape=shape, position_embedding_shape=shape
    )
    model.save_to_preset(str(tmp_path))
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling))
    transfer = Transfer(backbone=str(tmp_path), backbone_mode="finetune")
    classifier = build_classifier(Architecture(), transfer, shape, 2, {})
    sizes = collections.Counter(classifier.rate_factors(0.5, 0.5).numpy().tolist())
    # The head, the last block with the final norm, two more blocks, and the embeddings.
    assert sorted(sizes, reverse=True) == pytest.approx([1, 1 / 4, 1 / 8, 1 / 16, 1 / 32])
    assert sizes[1 / 8] == sizes[1 / 16] == sizes[1 / 4] - 2 * 16
