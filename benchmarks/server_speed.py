"""How fast the two servers answer.

python benchmarks/server_speed.py serve RUN IMAGES        32 clients, beside `predict`
python benchmarks/server_speed.py label SET [FLAGS]       the live page; SET has class folders
"""

import base64
import contextlib
import functools
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import requests
from playwright.sync_api import sync_playwright

CLIENTS, ROUNDS, IMAGES = 32, 3, 300
ANSWERS = 40

# From a key to the frame that shows the next image.
_NEXT_IMAGE = """() => { window.shown = new Promise((done) => addEventListener("keydown", (key) => {
  const before = document.getElementById("picture");
  const look = () => {
    const now = document.getElementById("picture");
    if (now !== before && now.complete) done(performance.now() - key.timeStamp);
    else requestAnimationFrame(look);
  };
  look();
}, { capture: true, once: true })); }"""


@contextlib.contextmanager
def started(*words: str) -> Iterator[tuple[psutil.Process, str]]:
    command = [sys.executable, "-m", "remixmatch_tf", *words, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://\S+", line) for line in process.stdout)
            yield psutil.Process(process.pid), next(filter(None, found))[0]
        finally:
            process.terminate()


def serve(run: str, folder: str) -> None:
    from remixmatch_tf import load_model
    from remixmatch_tf.serving.predict import predict

    files, model, own = (
        sorted(Path(folder).rglob("*.jpg"))[:IMAGES],
        load_model(run),
        threading.local(),
    )
    contents = [base64.b64encode(file.read_bytes()).decode() for file in files]
    with (
        started("serve", f"--model={run}") as (server, address),
        tempfile.TemporaryDirectory() as out,
    ):

        def send(content: str) -> None:
            own.session = getattr(own, "session", None) or requests.Session()
            own.session.trust_env = False
            body = {"instances": [{"b64": content}]}
            own.session.post(f"{address}:predict", json=body).raise_for_status()

        predict(model, files[:20], Path(out, "warm.csv"))
        for _ in range(ROUNDS):
            began = time.monotonic()
            predict(model, files, Path(out, "all.csv"))
            between = time.monotonic()
            with ThreadPoolExecutor(CLIENTS) as clients:
                list(clients.map(send, contents))
            alone, served = (len(files) / x for x in (between - began, time.monotonic() - between))
            memory = server.memory_info().rss / 1e9
            print(f"predict {alone:.1f}/s, serve {served:.1f}/s with {memory:.2f} GB")
        waits = [timeit.timeit(functools.partial(send, each), number=1) for each in contents[:50]]
        print(f"A lone request takes {1000 * np.median(waits):.0f} ms, as the median.")


def label(folder: str, *flags: str) -> None:
    began, shown, followed = time.monotonic(), [], []
    with (
        tempfile.TemporaryDirectory() as out,
        started("label", f"--images={folder}", f"--output={out}/t.csv", "--noopen", *flags) as (
            _,
            url,
        ),
        sync_playwright() as playwright,
    ):
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(url)
        tab.wait_for_selector("#picture[src]")
        print(f"The first image came after {time.monotonic() - began:.0f} s.")

        def wait_for_model() -> dict:
            while (state := tab.request.get(f"{url}state").json())["doing"] or not state[
                "isFitted"
            ]:
                time.sleep(0.05)
            return state

        for name in sorted(each.name for each in Path(folder).iterdir() if each.is_dir()):
            tab.request.post(f"{url}rename", data={"old": "", "new": name})
        time.sleep(1)
        print(f"{wait_for_model()['total']:,} were read after {time.monotonic() - began:.0f} s.")
        for number in range(2 * ANSWERS):
            tab.keyboard.type(Path(tab.locator("#name").inner_text()).parent.name)
            tab.evaluate(_NEXT_IMAGE)
            pressed = time.monotonic()
            tab.keyboard.press("Enter")
            shown.append(tab.evaluate("window.shown"))
            if number < ANSWERS:
                wait_for_model()
                followed.append(time.monotonic() - pressed)
            else:  # a quick person doesn't wait for the model
                time.sleep(0.5)
    for name, values in (("next image, ms", shown), ("model, s", followed)):
        print(f"{name}: median, 95% and most {np.percentile(values, [50, 95, 100]).round(2)}")


if __name__ == "__main__":
    {"serve": serve, "label": label}[sys.argv[1]](*sys.argv[2:])
