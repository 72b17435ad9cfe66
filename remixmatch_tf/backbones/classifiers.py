"""The classifier that a run's flags describe, with or without a backbone."""

from collections.abc import Mapping
from typing import Any

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.snapshot import at_revision
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier, ModelMaker
from remixmatch_tf.networks.layers import Chain, Head


def build_classifier(
    architecture: Architecture,
    transfer: Transfer,
    image_shape: tuple[int, int, int],
    class_count: int,
    heads: Mapping[str, Any],
    seed: int = 0,
    crop: int = 0,
    revision: str = "",
    precision: str = "float32",
) -> Classifier:
    """`revision` is the commit of the backbone that a stored run began from."""
    if not transfer.backbone:
        return Classifier(architecture.build, image_shape, class_count, heads, seed, crop=crop)
    source = at_revision(transfer.backbone, revision)
    own = INT8 if precision == INT8 else "float32"  # 16 bits are for the training passes alone
    backbone = Backbone(source, crop or min(image_shape[:2]), transfer.readings, own)
    backbone.trainable = transfer.backbone_mode == "finetune"
    if backbone.trainable and transfer.tuned_blocks:
        backbone.tune_last(transfer.tuned_blocks)
    network = head_network(architecture, transfer, backbone)
    return Classifier(network, image_shape, class_count, heads, seed, backbone, crop)


def head_network(architecture: Architecture, transfer: Transfer, backbone: Backbone) -> ModelMaker:
    """A linear head. It includes the backbone, unless it reads that one's cached features."""

    def network(_shape: tuple[int, int, int], class_count: int) -> Chain:
        # Random weights would make confident guesses before any label has been seen.
        head = Head(class_count, architecture.dropout, "zeros")
        return Chain([head] if transfer.is_cached else [backbone, head])

    return network
