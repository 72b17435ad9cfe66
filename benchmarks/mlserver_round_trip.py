"""Checks an export over HTTP on loopback, through MLServer and examples/mlserver.

`python benchmarks/mlserver_round_trip.py MLSERVER RUN IMAGE...`, where MLSERVER is that program in
the environment of its own that docs/serving.md makes.
"""

import argparse
import base64
import contextlib
import csv
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import remixmatch_tf as rm

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "mlserver"


def request(port: int, action: str, body: object = None) -> tuple[int, bytes]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        headers = {"Content-Type": "application/json"}
        connection.request(method, f"/v2/models/classifier/{action}", content, headers)
        response = connection.getresponse()
        return response.status, response.read()


def infer(port: int, content: bytes) -> tuple[int, dict]:
    files = {"name": "image_bytes", "shape": [1], "datatype": "BYTES"}
    files["data"] = [base64.b64encode(content).decode()]
    status, answer = request(port, "infer", {"inputs": [files]})
    return status, {each["name"]: each["data"] for each in json.loads(answer).get("outputs", [])}


@contextlib.contextmanager
def serving(program: Path, export: Path, scratch: str) -> Iterator[int]:
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        port, other = (each.getsockname()[1] for each in (one, two))
    settings = {"MODEL_URI": export, "HTTP_PORT": port, "GRPC_PORT": other}
    environment = os.environ | {f"MLSERVER_{name}": str(each) for name, each in settings.items()}
    with subprocess.Popen([program, "start", EXAMPLE], env=environment, cwd=scratch) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionError):
                    if request(port, "ready")[0] == http.client.OK:
                        break
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mlserver", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path, nargs="+")
    options = parser.parse_args()
    program, export = options.mlserver.absolute(), options.run.resolve() / "export" / "1"
    with tempfile.TemporaryDirectory() as scratch, serving(program, export, scratch) as port:
        for number, image in enumerate(options.images):
            rm.predict(export, image, table := Path(scratch, f"{number}.csv"))
            (row,) = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
            _, outputs = infer(port, image.read_bytes())
            served = outputs["class_names"][0], max(outputs["probabilities"])
            if served[0] != row["guess"] or abs(served[1] - float(row["confidence"])) > 1e-3:
                sys.exit(f"{image}: the server says {served}, and predict {row}.")
        if (status := infer(port, b"not an image")[0]) != http.client.BAD_REQUEST:
            sys.exit(f"An unreadable file got status {status}.")
    print(f"The server agrees with predict on {len(options.images)} images.")


if __name__ == "__main__":
    main()
