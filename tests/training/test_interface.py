"""The network interface to which a worker is confined."""

import socket
import sys
from types import SimpleNamespace

import psutil
import pytest

from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.distributed.interface import confining, own_interface

INTERFACES = {"lo": "127.0.0.1", "eth0": "192.0.2.1", "ib0": "198.51.100.1"}
HOSTS = {"localhost": "127.0.0.1", "fast": "198.51.100.1", "debian": "127.0.1.1"}


@pytest.fixture
def machine(monkeypatch):
    """A made-up machine. Nothing is looked up or sent."""

    def resolve(host, _port):
        if host == "unknown":
            raise socket.gaierror
        return [(0, 0, 0, "", (HOSTS.get(host, host), 0))]

    listed = {name: [SimpleNamespace(address=ip)] for name, ip in INTERFACES.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: listed)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.mark.parametrize(
    ("own", "other", "interface"),
    [
        ("localhost", "127.0.0.2", "lo"),
        ("[::1]", "[::1]", "lo"),
        ("debian", "debian", "lo"),
        ("192.0.2.1", "192.0.2.2", "eth0"),
        ("fast", "unknown", "ib0"),
    ],
)
def test_it_is_the_one_with_the_worker_s_address(machine, own, other, interface):
    assert own_interface([f"{other}:1", f"{own}:2"], 1) == interface


@pytest.mark.parametrize("own", ["debian", "192.0.2.3", "unknown"])
def test_an_address_that_the_others_cannot_reach_here_is_refused(machine, own):
    with pytest.raises(UserError, match=f"{own}:1.*IP address"):
        own_interface([f"{own}:1", "192.0.2.2:1"], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tie a socket to an interface")
def test_only_the_worker_s_socket_is_tied_and_still_answers():
    with (
        socket.create_server(("127.0.0.1", 0)) as own,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        with confining(own.getsockname()[1], "lo"):
            pass
        tied = [x.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) for x in (own, other)]
        assert tied == [b"lo\0", b""]
        socket.create_connection(own.getsockname()).close()
