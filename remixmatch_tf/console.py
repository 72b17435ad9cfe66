"""Progress on the screen: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from typing import Self

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """Make it after the first update, so that compiling doesn't count towards the rate."""

    def __init__(self, done: int, total: int, quiet: bool, unit: str = "update") -> None:
        self._first, self._total, self._unit = done, total, unit
        self._started = self._last_line = time.monotonic()
        self._plain = not quiet and not sys.stderr.isatty()
        self._status = ""
        self._bar = tqdm(
            initial=done,
            total=total,
            unit=f" {unit}s",
            smoothing=0.02,
            dynamic_ncols=True,
            leave=False,
            disable=quiet or self._plain or done == total,
        )

    def show_loss(self, loss: float) -> None:
        self._status = f"loss {loss:.4f}"
        self._bar.set_postfix_str(self._status, refresh=False)

    def advance_to(self, done: int) -> None:
        self._bar.update(done - self._bar.n)
        now = time.monotonic()
        ends = done == self._total and self._unit == "update"
        is_due = ends or now - self._last_line >= _SECONDS_BETWEEN_LINES
        if self._plain and is_due and done > self._first:
            self._last_line = now
            rate = (done - self._first) / (now - self._started)
            left = tqdm.format_interval((self._total - done) / rate)
            speed = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
            line = f"{self._unit} {done}/{self._total}  {speed} {self._unit}s/s  {left} left"
            say(f"{line}  {self._status}".rstrip())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def say(line: str) -> None:
    """Prints above the bar, and at once, even into a file."""
    tqdm.write(line)
    sys.stdout.flush()
