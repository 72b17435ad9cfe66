"""Confines a worker to the network interface that has its address in TF_CONFIG.

TensorFlow's server asks for no credentials, and listens on every interface whatever its address.
"""

import contextlib
import ipaddress
import socket
import sys
import threading
from collections.abc import Iterator, Sequence

import psutil

from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError

_POLL_SECONDS = 0.002


def own_interface(addresses: Sequence[str], rank: int) -> str:
    """The name of the interface on which the other workers reach the one of this rank."""
    own = _resolved(addresses[rank])
    if _is_loopback(own) and all(map(_is_loopback, filter(None, map(_resolved, addresses)))):
        return "lo"
    for name, listed in psutil.net_if_addrs().items():
        if any(each.address in own and not _is_loopback({each.address}) for each in listed):
            return name
    # Debian and Ubuntu, for one, resolve a machine's own name to loopback.
    raise UserError(
        f"TF_CONFIG places this worker at {addresses[rank]}, which here means "
        f"{', '.join(sorted(own)) or 'no address'}. No interface that the other workers can reach "
        "has that address. List each worker by an IP address of its own machine."
    )


@contextlib.contextmanager
def confining(port: int, interface: str) -> Iterator[None]:
    """Ties the socket that the block opens on this port to the interface."""
    ended = threading.Event()

    def watch() -> None:  # the block returns only once all workers have started
        while not (listeners := _listeners(port)):
            if ended.wait(_POLL_SECONDS) and not _listeners(port):
                return
        if not all(_tie(each, interface) for each in listeners):
            warn(
                f"Only Linux 5.7 or later can confine a worker, so port {port} is open on every "
                "interface. Keep it behind a firewall."
            )

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _resolved(address: str) -> set[str]:
    try:
        found = socket.getaddrinfo(address.rpartition(":")[0].strip("[]"), None)
    except (OSError, UnicodeError):
        return set()
    return {str(each[4][0]) for each in found}


def _is_loopback(ips: set[str]) -> bool:
    return bool(ips) and all(ipaddress.ip_address(each).is_loopback for each in ips)


def _listeners(port: int) -> list[int]:
    """The file descriptors with which this process listens on the port."""
    own = psutil.Process().net_connections("tcp")
    return [
        each.fd for each in own if each.status == psutil.CONN_LISTEN and each.laddr.port == port
    ]


def _tie(descriptor: int, interface: str) -> bool:
    if sys.platform != "linux":
        return False
    with socket.socket(fileno=socket.dup(descriptor)) as listener:
        try:
            if not listener.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16):
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        except PermissionError:
            return False
    return True
