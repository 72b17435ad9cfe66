"""Everything that the work prints as it goes: lines, notes and progress."""

import contextlib
import contextvars
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Self, TextIO, TypeVar

from tqdm import tqdm

from remixmatch_tf.support import signals

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 30

_is_quiet = contextvars.ContextVar("is_quiet", default=False)


@contextlib.contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Hides lines and progress within the block. Notes are still shown."""
    token = _is_quiet.set(quiet or _is_quiet.get())
    try:
        yield
    finally:
        _is_quiet.reset(token)


def say(line: str) -> None:
    """Prints a line on standard output, above any progress bar."""
    if not _is_quiet.get():
        _write(line, sys.stdout)


def warn(message: str) -> None:
    """Tells the user of something that doesn't stop the work."""
    _write(f"Note: {message}", sys.stderr)


def shows_bars() -> bool:
    """Whether a library that draws its own progress bars should draw them."""
    return sys.stderr.isatty() and not _is_quiet.get()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Progress:
    """Shows how far some work has got: as a bar on a terminal, and as plain lines anywhere else.

    Updates are reported on standard output, among the run's accuracies. Other work is reported on
    standard error, because standard output may be carrying its result.
    """

    def __init__(self, done: int, total: int | None, unit: str = "update", title: str = "") -> None:
        self._first, self._done, self._total = done, done, total
        self._unit, self._title = unit, title
        self._started = self._last_line = time.monotonic()
        is_terminal = sys.stderr.isatty()
        self._prints_lines = not (_is_quiet.get() or is_terminal)
        self._status = ""
        self._bar = tqdm(
            desc=title,
            initial=done,
            total=total,
            unit=f" {unit}s",
            smoothing=0.02,
            dynamic_ncols=True,
            leave=False,
            delay=0 if unit == "update" else 1,
            disable=_is_quiet.get() or not is_terminal or done == total,
        )

    def show_loss(self, loss: float) -> None:
        self._status = f"loss {loss:.4f}"
        self._bar.set_postfix_str(self._status, refresh=False)

    def change_total(self, total: int) -> None:
        self._total = self._bar.total = total

    def advance(self, count: int = 1) -> None:
        self._done += count
        self._bar.update(count)
        now, is_training = time.monotonic(), self._unit == "update"
        is_last = is_training and self._done == self._total
        is_due = is_last or now - self._last_line >= _SECONDS_BETWEEN_LINES
        if self._prints_lines and is_due and self._done > self._first:
            self._last_line = now
            _write(self._line(now), sys.stdout if is_training else sys.stderr)

    def _line(self, now: float) -> str:
        rate = (self._done - self._first) / (now - self._started)
        speed = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
        position = f"{self._title or self._unit} {self._done}"
        if self._total is None:
            return f"{position}  {speed} {self._unit}s/s"
        position += f"/{self._total}"
        left = tqdm.format_interval((self._total - self._done) / rate)
        return f"{position}  {speed} {self._unit}s/s  {left} left  {self._status}".rstrip()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def counting(items: Iterable[Item], unit: str, title: str) -> Iterator[Item]:
    """Yields the items, and shows their progress."""
    with Progress(0, len(items) if isinstance(items, Sized) else None, unit, title) as progress:
        for item in items:
            yield item
            progress.advance()


def discard_output(stream: TextIO) -> None:
    """Sends a stream that nobody reads any more to nowhere, so that writing to it cannot fail."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _write(line: str, stream: TextIO) -> None:
    try:
        tqdm.write(line, stream)
        stream.flush()
    except OSError:
        # The reader or the terminal has gone. A training saves before it stops.
        if not signals.note_if_deferred(signal.SIGPIPE):
            raise
        discard_output(stream)


def listing(heading: str, items: Sequence[object], most: int = 5) -> str:
    """The heading, with the first few items on lines below it."""
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "\n  ".join([heading, *map(str, items[:most]), *rest])
