"""Makes an ordinary run from the table, by the very command that the page shows."""

import collections
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from remixmatch_tf.runs.folder import RunFolder

_FOLDER_LINE = "Run folder: "


class Training:
    """A `remixmatch train` in a process of its own."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._words, self._lines = ["train", *flags], collections.deque[str](maxlen=12)
        self._folder = ""
        self._process = subprocess.Popen(
            [sys.executable, "-m", "remixmatch_tf", *self._words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def is_running(self) -> bool:
        return self._listener.is_alive()

    @property
    def report(self) -> Path | None:
        is_done = not self.is_running and not self._process.returncode
        return RunFolder(Path(self._folder)).report if is_done else None

    def state(self) -> dict[str, Any]:
        serve = ["remixmatch", "serve", f"--model={self._folder}"]
        return {
            "isRunning": self.is_running,
            "command": shlex.join(["remixmatch", *self._words]),
            "log": "".join(self._lines.copy()),
            "serve": shlex.join(serve) if self.report else "",
        }

    def stop(self) -> None:
        self._process.terminate()

    def _listen(self) -> None:
        with self._process:
            for line in self._process.stdout or ():
                print(line, end="", flush=True)
                self._lines.append(line)
                if line.startswith(_FOLDER_LINE):
                    self._folder = line.removeprefix(_FOLDER_LINE).removesuffix("\n")
