"""The flags that put a classifier on a pretrained backbone."""

import dataclasses
from typing import ClassVar

import tensorflow as tf

from remixmatch_tf.settings import Settings, setting

CACHE_SIZE_FLAGS = ("cached_views", "cached_pool")
"""The flags that a time budget sets, unless the user gives them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transfer(Settings):
    """The settings that choose a pretrained backbone, and how it is read and trained."""

    heading: ClassVar[str] = "Pretrained backbone"

    backbone: str = setting("", "Start from this model, hf://OWNER/NAME or a folder, not --arch.")
    backbone_mode: str | None = setting(
        None,
        "How the backbone is used. The default is finetune on a GPU, else cached.",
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
    cached_views: int | None = setting(
        None,
        "Store this many augmented views of each image. The default is what time allows.",
        at_least=0,
        at_most=64,
    )
    cached_pool: int | None = setting(
        None, "Use this many pool images. The default is what time allows.", at_least=1
    )
    neighbors: int = setting(
        10,
        "Base each guess on this many similar pool images. 0 uses none.",
        at_least=0,
        at_most=100,
    )

    @property
    def is_cached(self) -> bool:
        return bool(self.backbone) and self.backbone_mode == "cached"

    def idle_flags(self) -> set[str]:
        """Returns the flags that have no effect under these settings."""
        if not self.backbone:
            return set(self.flags())
        idle = {"arch", "filters", "repeat", "scales", "bn_momentum", "bn_span", "whiten"}
        if self.backbone_mode != "finetune":
            idle |= {"backbone_lr", "tuned_blocks"}
        return idle if self.is_cached else idle | {*CACHE_SIZE_FLAGS, "neighbors"}


def suited_mode() -> str:
    return "finetune" if tf.config.get_visible_devices("GPU") else "cached"


def suited_side() -> int:
    """Returns the default side of the images, which is a multiple of DINOv2's 14-pixel patch.

    A CPU's time does more for accuracy when spent on pixels than on augmented views.
    """
    return 224 if tf.config.get_visible_devices("GPU") else 182
