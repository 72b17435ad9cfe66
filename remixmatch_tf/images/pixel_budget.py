"""Bounds the pixels that are decoded at once, in one file and in all threads together."""

import contextlib
import threading
from collections.abc import Iterator

from remixmatch_tf.images import picture

_changed = threading.Condition()
_held: dict[int, int] = {}  # the pixels of each thread that is `sharing`


@contextlib.contextmanager
def sharing() -> Iterator[None]:
    """Wraps a thread's work on one file, from opening it until its full-size pixels are dropped."""
    thread = threading.get_ident()
    with _changed:
        is_outermost = thread not in _held
        _held.setdefault(thread, 0)
    try:
        yield
    finally:
        if is_outermost:
            with _changed:
                del _held[thread]
                _changed.notify_all()


def claim(pixels: int) -> None:
    """Refuses too large a file before it is decoded. Within `sharing`, it also waits for room."""
    if pixels > picture.MAX_PIXELS:
        raise picture.RefusalError(picture.TOO_LARGE)
    thread = threading.get_ident()
    with _changed:
        if thread in _held:
            _held[thread] = 0  # or two threads that each claim again could wait for each other
            _changed.notify_all()
            _changed.wait_for(lambda: sum(_held.values()) + pixels <= picture.MAX_PIXELS)
            _held[thread] = pixels
