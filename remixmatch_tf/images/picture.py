"""An image as its file stores it, before it is scaled to 8 bits and fitted to a network."""

import dataclasses
from collections.abc import Sequence

import numpy as np

MAX_PIXELS = 120_000_000
TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; save a smaller copy"


class RefusalError(Exception):
    """Why a file is not used, as a clause that can follow its name."""


@dataclasses.dataclass(frozen=True)
class Picture:
    """Upright values (height, width, 1 to 3 bands) of any number type."""

    values: np.ndarray
    alpha: np.ndarray | None = None
    """uint8 (height, width, 1), if the file has transparency."""
    full_scale: float | None = 255
    """The largest value that the file's type means to hold; None if it has no agreed one."""
    zero_is_white: bool = False

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def is_grey(self) -> bool:
        return np.array_equal(self.values[..., 1:], self.values[..., :-1], equal_nan=True)

    @classmethod
    def from_channels(
        cls, pixels: np.ndarray, bands: Sequence[int], full_scale: int = 255
    ) -> "Picture":
        """From grey or RGB, with or without alpha. Chosen `bands` count grey as three."""
        pixels = np.atleast_3d(pixels)
        if bands:
            as_rgba = [0, 0, 0, 1][: pixels.shape[2] + 2] if pixels.shape[2] < 3 else slice(None)
            pixels = pixels[..., as_rgba]
            check_bands(bands, pixels.shape[2])
            return cls(pixels[..., [band - 1 for band in bands]], None, full_scale)
        if pixels.shape[2] in (1, 3):
            return cls(pixels, None, full_scale)
        alpha = pixels[..., -1:] >> 8 * (pixels.itemsize - 1)
        return cls(pixels[..., :-1], alpha.astype(np.uint8, copy=False), full_scale)


def check_bands(bands: Sequence[int], count: int) -> None:
    if max(bands) > count:
        raise RefusalError(f"--bands asks for band {max(bands)}, and it has only {count}")
