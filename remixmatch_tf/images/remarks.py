"""Notices when preparing images loses much of them, and words the warnings."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from remixmatch_tf.images import value_range
from remixmatch_tf.images.picture import Picture
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import PAD_LEVEL, Preparation
from remixmatch_tf.support.console import counted

_TYPICAL_LOSS = 0.34  # just over a third, which is what a 3:2 photo loses
_SEVERE_LOSS = 0.6
_FEW_LEVELS = 32

_BLANK_FILES = "They are blank in their files, or outside the --value_range."
_FAINT_FILES = (
    "Save them with more contrast or, if they have over 8 bits, train with a --value_range that "
    "fits them."
)
_FAINT_ARRAYS = "Scale the values so that black is 0 and white is 255, before any astype('uint8')."


class Traits(NamedTuple):
    """What a file was like before it was prepared."""

    height: int
    width: int
    is_deep: bool = False
    median: float | None = None
    """Of a deep image's values."""
    is_translucent: bool = False

    @classmethod
    def of(cls, picture: Picture) -> "Traits":
        alpha, (height, width) = picture.alpha, picture.values.shape[:2]
        values = value_range.typical_values(picture.values) if picture.is_deep else ()
        median = float(np.median(values)) if len(values) else None
        is_translucent = alpha is not None and _is_translucent(alpha)
        return cls(height, width, picture.is_deep, median, is_translucent)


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
        self._translucent = _Finding()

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


class LevelRemarks:
    """Gathers how many levels of brightness prepared images span."""

    def __init__(self, framing: str, noun: str = "image") -> None:
        self._is_padded, self._noun = framing == "pad", noun
        self._levels = np.zeros(257, np.int64)
        self._blank = _Finding()

    def add(self, images: Images, names: Sequence[Path] | Sequence[int]) -> None:
        self.add_spans(self.spans(images), names)

    def spans(self, images: Images) -> list[int]:
        # One row of pixels is enough to clear most images.
        middles = ((self._span(image[len(image) // 2, None]), image) for image in images)
        return [span if span > _FEW_LEVELS else self._span(image) for span, image in middles]

    def add_spans(self, spans: Sequence[int], names: Sequence[Path] | Sequence[int]) -> None:
        for span, name in zip(spans, names, strict=True):
            self._levels[span] += 1
            if span == 1:
                self._blank.add(f"row {name}" if isinstance(name, int) else name)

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

    def _span(self, image: np.ndarray) -> int:
        """The levels from an image's darkest to its brightest, in its most varied channel."""
        planes = np.ascontiguousarray(np.moveaxis(image, 2, 0)).reshape(image.shape[2], -1)
        if self._is_padded:
            planes = planes.compress((planes != PAD_LEVEL).any(0), axis=1)
        return int(np.ptp(planes, axis=1).max()) + 1 if planes.size else 1
