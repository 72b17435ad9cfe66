"""The flags that choose a network."""

import dataclasses
import math
from typing import ClassVar, Self

import keras

from remixmatch_tf.networks.layers import Head
from remixmatch_tf.networks.plain import ConvolutionalHead, cnn13, convnet, quick_net, swift_net
from remixmatch_tf.networks.resnet import wide_resnet
from remixmatch_tf.networks.resnet50 import resnet50
from remixmatch_tf.networks.shake import shake_net
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting

_WIDEST_LAYER = 16384


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(Settings):
    """The settings that choose and size a built-in network."""

    heading: ClassVar[str] = "Network"

    arch: str = setting(
        "resnet",
        "The kind of network to train.",
        choices=("resnet", "quick", "swift", "shake", "cnn13", "convnet", "resnet50"),
        own="FILE.py:function",
    )
    filters: int = setting(32, "Number of channels in the network's first stage.", at_least=1)
    repeat: int = setting(4, "Number of blocks in each stage of resnet and shake.", at_least=1)
    scales: int = setting(
        0,
        "Number of stages. 0 derives it from the image width: 3 for 32 pixels, 4 for 64.",
        at_least=0,
        at_most=12,
    )
    dropout: float = setting(0.0, "Dropout rate before the last layer.", at_least=0, below=1)
    bn_momentum: float = setting(
        0.999, "Momentum of BatchNorm's moving statistics.", at_least=0, below=1
    )
    bn_span: float = setting(
        0.0,
        "Shorten BatchNorm's moving average to cover at most this share of the run. "
        "0 leaves --bn_momentum as it is.",
        at_least=0,
    )

    def idle_flags(self) -> set[str]:
        idle = set() if self.arch in ("resnet", "shake") else {"repeat"}
        return idle | ({"filters", "scales"} if self.arch == "resnet50" else set())

    def fitted(self, image_shape: tuple[int, int, int]) -> Self:
        """Returns a copy with the number of stages that suits these images, unless it is set."""
        automatic = max(math.ceil(math.log2(image_shape[1])) - 2, 1)
        return dataclasses.replace(self, scales=self.scales or automatic)

    def build(self, image_shape: tuple[int, int, int], class_count: int) -> keras.Model:
        if self.arch == "resnet50":
            return resnet50(class_count, self.dropout, self.bn_momentum)
        filters, scales, momentum = self.filters, self.fitted(image_shape).scales, self.bn_momentum
        self._check_fit(min(image_shape[:2]), scales)
        if self.arch == "convnet":
            return convnet(ConvolutionalHead(class_count, self.dropout), filters, scales)
        if self.arch == "cnn13":
            return cnn13(Head(class_count, self.dropout, "glorot_uniform"), filters, momentum)
        head = Head(class_count, self.dropout)
        if small := {"quick": quick_net, "swift": swift_net}.get(self.arch):
            return small(head, filters, scales, momentum)
        residual = wide_resnet if self.arch == "resnet" else shake_net
        return residual(head, filters, scales, self.repeat, momentum)

    def _check_fit(self, side: int, scales: int) -> None:
        least = {"cnn13": 12, "convnet": 2**scales}.get(self.arch, 1)
        if side < least:
            raise UserError(
                f"--arch={self.arch} needs images of at least {least} pixels a side, and these "
                f"have {side}. Raise --image_size or choose another --arch."
            )
        if (widest := self.filters << scales - 1) > _WIDEST_LAYER:
            raise UserError(
                f"--filters={self.filters} with --scales={scales} makes a layer of {widest} "
                f"channels; the limit is {_WIDEST_LAYER}. Lower either flag."
            )
