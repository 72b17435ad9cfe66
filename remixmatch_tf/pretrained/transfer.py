"""The flags that put a classifier on a pretrained backbone."""

import dataclasses
from typing import ClassVar

import tensorflow as tf

from remixmatch_tf.settings import Settings, setting

CACHE_SIZE_FLAGS = ("cached_views", "cached_pool")
"""A time budget sets those of them that the user leaves open."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transfer(Settings):
    heading: ClassVar[str] = "Pretrained backbone"

    backbone: str = setting("", "hf://OWNER/NAME or a folder, instead of --arch.")
    backbone_mode: str | None = setting(
        None, "Default: finetune on a GPU, else cached.", choices=("cached", "frozen", "finetune")
    )
    backbone_lr: float = setting(0.002, "Its learning rate as a share of --lr.", above=0)
    cached_views: int | None = setting(
        None, "Augmented views per image; default: what fits.", at_least=0, at_most=64
    )
    cached_pool: int | None = setting(None, "Pool images to use; default: what fits.", at_least=1)
    neighbors: int = setting(
        10, "Similar pool images blended into a guess; 0 is none.", at_least=0, at_most=100
    )

    @property
    def is_cached(self) -> bool:
        return bool(self.backbone) and self.backbone_mode == "cached"

    def idle_flags(self) -> set[str]:
        if not self.backbone:
            return set(self.flags())
        idle = {"arch", "filters", "repeat", "scales", "bn_momentum", "bn_span", "whiten"}
        if self.backbone_mode != "finetune":
            idle.add("backbone_lr")
        return idle if self.is_cached else idle | {*CACHE_SIZE_FLAGS, "neighbors"}


def suited_mode() -> str:
    return "finetune" if tf.config.get_visible_devices("GPU") else "cached"


def suited_side() -> int:
    """Both are multiples of DINOv2's 14-pixel patch.

    A CPU's time does more for accuracy when spent on pixels than on augmented views.
    """
    return 224 if tf.config.get_visible_devices("GPU") else 182
