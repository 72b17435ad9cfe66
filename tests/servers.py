"""Runs the package's servers on the loopback address."""

import contextlib
import re
import subprocess
import sys
import threading
import time

import requests
import uvicorn

from remixmatch_tf.support import web


class Client(requests.Session):
    """Its URLs start at `base`."""

    def __init__(self, base):
        super().__init__()
        self.base, self.trust_env = base, False

    def request(self, method, url, **options):
        return super().request(method, self.base + url, timeout=120, **options)


@contextlib.contextmanager
def in_thread(app):
    """Yields the address."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with web.listen(web.LOOPBACK, 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield web.address_of(listener)
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def in_process(*words):
    """Yields the process of `remixmatch …`, and the first address that it prints."""
    command = [sys.executable, "-m", "remixmatch_tf", *map(str, words), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://\S+", line) for line in process.stdout)
            yield process, next(filter(None, found))[0]
        finally:
            process.kill()


def eventually(test):
    deadline = time.monotonic() + 120
    while not (result := test()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
