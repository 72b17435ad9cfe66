"""Notices when preparing images loses much of them, and words the warnings."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.images import value_range
from remixmatch_tf.images.picture import Picture
from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.images.preparation import PAD_LEVEL, Preparation
from remixmatch_tf.support.console import counted

_TYPICAL_LOSS = 0.34  # just over a third, which is what a 3:2 photo loses
_SEVERE_LOSS = 0.6
_FEW_LEVELS = 32
_BATCH_VALUES = 2**22

_BLANK_FILES = "They are blank in their files, or outside the --value_range."
_FAINT_FILES = (
    "Save them with more contrast or, if they have over 8 bits, train with a --value_range that "
    "fits them."
)
_FAINT_ARRAYS = "Scale the values so that black is 0 and white is 255, before any astype('uint8')."


@dataclasses.dataclass(frozen=True)
class Traits:
    """What a file was like before it was prepared."""

    height: int
    width: int
    is_deep: bool = False
    median: float | None = None
    """Of a deep image's values."""
    is_translucent: bool = False
    has_unread_pages: bool = False

    @classmethod
    def of(cls, picture: Picture) -> "Traits":
        alpha, (height, width) = picture.alpha, picture.values.shape[:2]
        values = value_range.typical_values(picture.values) if picture.is_deep else ()
        return cls(
            height,
            width,
            picture.is_deep,
            float(np.median(values)) if len(values) else None,
            alpha is not None and _is_translucent(alpha),
            picture.has_unread_pages,
        )


def _is_translucent(alpha: np.ndarray) -> bool:
    """Real transparency is all or nothing, apart from edges and shadows."""
    partial = np.count_nonzero((alpha > 0) & (alpha < 255))
    return bool(partial > alpha.size / 2 or (partial and alpha.max() < 128))


class _Finding:
    """Counts the images that have some fault, and keeps the first as an example."""

    def __init__(self) -> None:
        self.count, self.example = 0, ""

    def add(self, name: object) -> None:
        self.count += 1
        self.example = self.example or str(name)

    def among(self, total: int, noun: str) -> str:
        return f"{self.count:,} of {counted(total, noun)}, such as {self.example}"


class FileRemarks:
    """Gathers the traits of files as they are read."""

    def __init__(self, preparation: Preparation, noun: str = "image") -> None:
        self._preparation, self._noun = preparation, noun
        self._losses: list[float] = []
        self._cut, self._shallow, self._bright = _Finding(), _Finding(), _Finding()
        self._translucent, self._paged = _Finding(), _Finding()

    def add(self, paths: Iterable[Path | str], traits: Iterable[Traits]) -> None:
        preparation = self._preparation
        height, width, _ = preparation.shape
        white = preparation.value_range[1] if preparation.value_range else np.inf
        for path, file in zip(paths, traits, strict=True):
            stretch = (file.width * height) / (file.height * width)
            loss = 1 - min(stretch, 1 / stretch) if preparation.framing == "crop" else 0
            self._losses.append(loss)
            for finding, applies in (
                (self._cut, loss > _SEVERE_LOSS),
                (self._shallow, preparation.deep_only and not file.is_deep),
                (self._bright, file.median is not None and file.median > white),
                (self._translucent, file.is_translucent),
                (self._paged, file.has_unread_pages),
            ):
                if applies:
                    finding.add(path)

    def warnings(self) -> Iterator[str]:
        def among(finding: _Finding) -> str:
            return finding.among(len(self._losses), self._noun)

        whole = "To keep the whole picture, train with --framing=pad or --framing=squash."
        flag = f"--value_range={self._preparation.range_flag}"
        if self._losses and (loss := np.median(self._losses)) > _TYPICAL_LOSS:
            yield f"Cropping to the centre drops {loss:.0%} of a typical image. {whole}"
        elif self._cut.count:
            yield f"Cropping to the centre drops most of {among(self._cut)}. {whole}"
        if self._shallow.count:
            yield (
                f"The model learns from deep images, read with {flag}, but there are only 8 bits "
                f"in {among(self._shallow)}. That is right only if their 0 and 255 stand for the "
                "ends of that range. If not, give the original files."
            )
        if self._bright.count:
            yield (
                f"Most values lie above {flag}, and turn white, in {among(self._bright)}. If they "
                "have more bits than the others, rescale them; otherwise train with a wider range."
            )
        if self._translucent.count:
            yield (
                f"Few or no pixels are opaque in {among(self._translucent)}, so the fourth band "
                "may not be transparency. It makes them fade. To ignore it, train with "
                "--bands=1,2,3; to use it, name it there as 4."
            )
        if self._paged.count:
            yield (
                f"Only the first page, and any that form a stack with it, are read in "
                f"{among(self._paged)}. To use the others, save them as separate files."
            )


class LevelRemarks:
    """Gathers how many levels of brightness prepared images span."""

    def __init__(self, framing: str, noun: str = "image") -> None:
        self._is_padded, self._noun = framing == "pad", noun
        self._levels = np.zeros(257, np.int64)
        self._blank = _Finding()

    def add(self, images: Images, names: Sequence[Path] | Sequence[int]) -> None:
        start = 0
        for batch in batches(images, max(_BATCH_VALUES // int(np.prod(images.shape[1:])), 1)):
            # One row of pixels is enough to clear most images.
            levels = self._spans(batch[:, batch.shape[1] // 2, None])
            doubtful = levels <= _FEW_LEVELS
            levels[doubtful] = self._spans(batch[doubtful])
            self._levels += np.bincount(levels, minlength=257)
            for row in np.flatnonzero(levels == 1).tolist():
                name = names[start + row]
                self._blank.add(f"row {name}" if isinstance(name, int) else name)
            start += len(batch)

    def warnings(self, of_files: bool = True) -> Iterator[str]:
        total = int(self._levels.sum())
        typical = int(np.searchsorted(self._levels.cumsum(), total / 2))
        if self._blank.count:
            cause = _BLANK_FILES if of_files else f"They are blank. {_FAINT_ARRAYS}"
            blank = self._blank.among(total, self._noun)
            yield f"Nothing but one flat colour is left of {blank}. {cause}"
        if 1 < typical <= _FEW_LEVELS:
            yield (
                f"A typical {self._noun} spans only {typical} of 256 levels, so a network sees "
                f"little in it. {_FAINT_FILES if of_files else _FAINT_ARRAYS}"
            )

    def _spans(self, images: np.ndarray) -> np.ndarray:
        """The levels from each image's darkest to its brightest, in its most varied channel."""
        count, height, width, channels = images.shape
        planes = np.ascontiguousarray(np.moveaxis(images, 3, 1))
        planes = planes.reshape(count, channels, height * width)
        counts = (planes != PAD_LEVEL).any(1, keepdims=True) if self._is_padded else True
        high = planes.max(2, initial=0, where=counts).astype(np.int64)
        return np.maximum(high - planes.min(2, initial=255, where=counts), 0).max(1) + 1
