"""How an image file becomes a network's pixels, and the flags that choose that."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any, Self

from remixmatch_tf.images.shape import Shape, check_shape_flags
from remixmatch_tf.support.errors import UserError

ValueRange = tuple[float, float]
"""The stored values that become black and white in an image deeper than 8 bits."""

FRAMINGS = ("crop", "pad", "squash")
WHOLE_PICTURE = "pad"
"""The framing that a user's own images get by default."""
PAD_LEVEL = 128
JPEG_RATIOS = (2, 4, 8)

AUTO = "auto"
WHITE = "white"
BACKGROUNDS = (AUTO, WHITE)
FULL = "full"
"""The --value_range that takes each deep image's whole type, and never refuses one."""


@dataclasses.dataclass(frozen=True)
class Preparation:
    """All that decides which pixels a file gives. Training, commands and exports share it."""

    shape: Shape
    framing: str = "crop"
    value_range: ValueRange | None = None
    """None takes a deep image's whole type, and refuses one that fills little of it."""
    bands: tuple[int, ...] = ()
    """The bands to read, counted from 1. If there are none, a file may have up to three."""
    deep_only: bool = False
    """Training saw no 8-bit image, and the range doesn't tell how one would have been scaled."""
    is_full: bool = False
    """Without a range, a deep image is read however little of its type it fills."""
    background: str = AUTO
    """What transparency is laid on: always white, or whichever level shows the image's outline."""
    reduces_jpegs: bool = False
    """A large JPEG is decoded at a half, a quarter or an eighth of its size, for speed."""

    @classmethod
    def of(cls, given: "Preparation | Shape") -> "Preparation":
        """A bare shape stands for the default preparation."""
        if isinstance(given, Preparation):
            return given
        height, width, channels = given
        return cls((height, width, channels))

    @classmethod
    def from_json(cls, shape: Shape, stored: Mapping[str, Any]) -> Self:
        """The reverse of `to_json`."""
        ends = stored["value_range"]
        return cls(
            shape,
            stored["framing"],
            (ends[0], ends[1]) if ends else None,
            tuple(stored["bands"]),
            stored["deep_only"],
            stored["full"],
            stored["background"],
            stored["reduces_jpegs"],
        )

    def to_json(self) -> dict[str, Any]:
        """All but the shape, which runs and exports store beside this."""
        return {
            "framing": self.framing,
            "value_range": list(self.value_range) if self.value_range else None,
            "bands": list(self.bands),
            "deep_only": self.deep_only,
            "full": self.is_full,
            "background": self.background,
            "reduces_jpegs": self.reduces_jpegs,
        }

    @property
    def jpeg_side(self) -> int:
        """No JPEG's short side is reduced below this; 0 if none is reduced at all."""
        # The margin leaves the last step to the resize, whose filter is better.
        return math.ceil(1.5 * max(self.shape[:2])) if self.reduces_jpegs else 0

    @property
    def range_flag(self) -> str:
        """The --value_range that reads images in this way."""
        if self.value_range:
            return ",".join(repr(float(end)).removesuffix(".0") for end in self.value_range)
        return FULL if self.is_full else AUTO

    @property
    def key(self) -> str:
        """Sets cached pixels apart from others of their shape. It is empty for the defaults."""
        reading = f" {self.framing} {self.range_flag} {self.bands} on {self.background}"
        reading += " reduced" if self.reduces_jpegs else ""
        return "" if reading == f" crop {AUTO} () on {AUTO}" else reading


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageFlags:
    """The preparation that the user asks for. The images settle whatever is 0 or auto."""

    image_size: int = 0
    channels: int = 0
    framing: str = "crop"
    value_range: str = AUTO
    bands: str = ""
    background: str = AUTO
    reduces_jpegs: bool = False

    def __post_init__(self) -> None:
        check_shape_flags(self.image_size, self.channels)
        self.at((0, 0, 0))  # parses the other flags

    def at(self, shape: Shape) -> Preparation:
        """The preparation for this shape, before any range has been estimated."""
        is_word = self.value_range in (AUTO, FULL)
        return Preparation(
            shape,
            self.framing,
            None if is_word else _parse_range(self.value_range),
            _parse_bands(self.bands),
            is_full=self.value_range == FULL,
            background=self.background,
            reduces_jpegs=self.reduces_jpegs,
        )


def _parse_range(text: str) -> ValueRange:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise UserError(
            f"--value_range={text}: give auto, full, or the values of black and white with the "
            "lower one first, such as 0,4095."
        )
    return low, high


def _parse_bands(text: str) -> tuple[int, ...]:
    if text and not re.fullmatch(r"[1-9][0-9]{0,3}(, ?[1-9][0-9]{0,3}){0,2}", text):
        raise UserError(
            f"--bands={text}: give one to three numbers, counted from 1, such as 4,3,2."
        )
    return tuple(map(int, text.split(","))) if text else ()
