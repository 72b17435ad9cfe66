"""The flags that put a classifier on a pretrained backbone."""

import dataclasses
from typing import ClassVar

from remixmatch_tf.support.settings import Settings, setting

CACHE_SIZE_FLAGS = ("cached_views", "cached_pool")
"""The flags that a time budget sets, unless the user gives them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transfer(Settings):
    """The settings that choose a pretrained backbone, and how it is read and trained."""

    heading: ClassVar[str] = "Pretrained backbone"

    backbone: str = setting(
        "", "Start from this model, hf://OWNER/NAME[@REVISION] or a folder, not --arch."
    )
    guide: str = setting(
        "",
        "A second model, which reads a sample of the images to guide --algorithm=graph, and is not "
        "served. A SigLIP also reads the classes' names. Another --backbone drops a flagfile's.",
    )
    describe: str = setting(
        "",
        "A table of label,description. The --guide reads these sentences in place of the names.",
        neutral=True,
    )
    backbone_mode: str | None = setting(
        None,
        "cached trains a head on features that are computed once, and frozen recomputes them at "
        "every update. finetune also trains the backbone. The default is cached, unless a flag "
        "needs images on a GPU.",
        choices=("cached", "frozen", "finetune"),
    )
    readings: str = setting(
        "last",
        "Read the backbone at its last layer only, or at several depths.",
        choices=("last", "depths"),
    )
    tuned_blocks: int = setting(
        0, "Fine-tune only this many of the last blocks. 0 tunes every layer.", at_least=0
    )
    backbone_lr: float = setting(0.002, "Fine-tune the backbone at this share of --lr.", above=0)
    layer_decay: float = setting(
        1.0,
        "Multiply the backbone's learning rate by this once more for each block, from the last one "
        "back to the first.",
        above=0,
        at_most=1,
    )
    cached_views: int | None = setting(
        None,
        "Store this many augmented views of each image. The default is what time allows.",
        at_least=0,
        at_most=64,
    )
    labeled_views: int = setting(
        128,
        "Store extra augmented views of a few labelled images, up to this many in all.",
        at_least=0,
    )
    cached_pool: int | None = setting(
        None, "Use this many pool images. The default is what time allows.", at_least=1
    )
    neighbors: int = setting(
        10,
        "For the papers' algorithms on cached features, blend each image with this many similar "
        "ones before guessing its class.",
        at_least=0,
        at_most=100,
    )
    neighbor_search: str = setting(
        "exact",
        "How --neighbors are found among over 10,000 images. exact takes quadratic time.",
        choices=("exact", "approximate"),
    )

    @property
    def is_cached(self) -> bool:
        return bool(self.backbone) and self.backbone_mode == "cached"

    def idle_flags(self) -> set[str]:
        """Returns the flags that have no effect under these settings."""
        if not self.backbone:
            return set(self.flags())
        idle = {"arch", "filters", "repeat", "scales", "bn_momentum", "bn_span", "whiten"}
        if not self.guide:
            idle.add("describe")
        if self.backbone_mode != "finetune":
            idle |= {"backbone_lr", "layer_decay", "tuned_blocks"}
        if self.is_cached:
            return idle
        return idle | {*CACHE_SIZE_FLAGS, "labeled_views", "neighbors", "neighbor_search"}
