"""Turns Ctrl-C, SIGTERM and a hang-up into an orderly stop."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_SECONDS_TO_STOP, _SECONDS_AFTER_REPEAT = 60, 2

_deferred = threading.local()


class Stopped(KeyboardInterrupt):
    """A signal ended the work early. What had been done is saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextlib.contextmanager
def stopping_in_order() -> Iterator[None]:
    """Makes a signal that would kill the process raise `Stopped`, so that clean-up code runs."""

    def stop(number: int, _frame: object) -> None:
        raise Stopped(number, "Stopped. Run the same command to resume.")

    fatal = [number for number in _STOPPING if signal.getsignal(number) == signal.SIG_DFL]
    with _handling(fatal, stop):
        yield


@contextlib.contextmanager
def ending_even_if_stuck() -> Iterator[None]:
    """Ends the process a minute after a signal, or soon after a second one, whatever it is doing.

    Python runs a handler only once a library's call returns, and XLA may compile for hours. But it
    writes the signal's number to a socket at once, where a thread can read it.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()
    told.setblocking(False)
    before = signal.set_wakeup_fd(told.fileno())
    threading.Thread(target=_watch, args=[heard], daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        told.close()


def _watch(heard: socket.socket) -> None:
    first = 0
    with heard:
        try:
            while received := heard.recv(1):
                if received[0] in _STOPPING:
                    is_repeat = first and received[0] != signal.SIGHUP
                    heard.settimeout(_SECONDS_AFTER_REPEAT if is_repeat else _SECONDS_TO_STOP)
                    first = first or received[0]
        except TimeoutError:
            os._exit(128 + first)  # every file appears whole or not at all, so none is harmed


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects signals in a list, for the caller to act on once it has saved its work.

    A second Ctrl-C or SIGTERM acts at once. A closing terminal often sends two hang-ups, so those
    are always deferred.
    """
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        received.append(number)
        for urgent in before.keys() - {signal.SIGHUP}:
            signal.signal(urgent, before[urgent])

    # A signal that is ignored, as a hang-up is under nohup, stays ignored.
    heeded = [number for number in _STOPPING if signal.getsignal(number) != signal.SIG_IGN]
    with _handling(heeded, note) as before:
        _deferred.received = received
        try:
            yield received
        finally:
            del _deferred.received


def note_if_deferred(number: int) -> bool:
    """Counts as receiving this signal inside `deferred_signals`. Outside it, returns False."""
    if not hasattr(_deferred, "received"):
        return False
    _deferred.received.append(number)
    return True


@contextlib.contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable) -> Iterator[dict]:
    """Installs a handler, if this is the main thread, and yields the ones that it replaced."""
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if in_main}
    try:
        yield before
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
