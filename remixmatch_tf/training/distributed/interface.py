"""Keeps a worker that TF_CONFIG places on loopback out of the network's reach.

TensorFlow's server asks for no credentials, and listens on every interface whatever its address.
"""

import contextlib
import ipaddress
import socket
import sys
import threading
from collections.abc import Iterator

import psutil

_POLL_SECONDS = 0.002


@contextlib.contextmanager
def confining(address: str) -> Iterator[None]:
    """Ties the socket that the block opens for this address to Linux's loopback interface."""
    host, _, port = address.rpartition(":")
    if sys.platform != "linux" or not _is_loopback(host):
        yield
        return
    ended = threading.Event()

    def watch() -> None:  # the block returns only once all workers have started
        while not ended.wait(_POLL_SECONDS) and not _confine(int(port)):
            pass

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        _confine(int(port))


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def _confine(port: int) -> bool:
    found = [
        each
        for each in psutil.Process().net_connections("tcp")
        if each.status == psutil.CONN_LISTEN and each.laddr.port == port
    ]
    for each in found:
        with socket.fromfd(each.fd, each.family, each.type) as listener:
            if not listener.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16):
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    return bool(found)
