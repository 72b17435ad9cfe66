"""Follows tutorial.md as it is typed, and takes its pictures: `python docs/tutorial_pictures.py`.

It needs Chromium, and that experiments/tutorial doesn't exist yet.
"""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

DOCS = Path(__file__).resolve().parent


def commands() -> list[str]:
    """The text of each block of shell commands."""
    return re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL)


def save(page: Page, name: str) -> None:
    picture = Image.open(io.BytesIO(page.screenshot()))
    picture.convert("RGB").quantize(128).save(DOCS / name, optimize=True)


@contextlib.contextmanager
def started(command: str) -> Iterator[str]:
    """Yields the address that a server prints."""
    with subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(filter(None, (re.search(r"http://\S+", x) for x in process.stdout)))[0]
        finally:
            process.terminate()


def answer(page: Page, count: int) -> None:
    truth = json.loads(Path("answers.json").read_text())
    for _ in range(count):
        time.sleep(0.4)
        while page.evaluate("isBusy || !element('picture').complete"):
            time.sleep(0.1)
        name = truth[Path(page.locator("#name").inner_text()).name]
        page.keyboard.type(f"{name}\n" if name else ".")


def label(page: Page) -> None:
    answer(page, 12)
    while page.request.get(f"{page.url}state").json()["doing"]:
        time.sleep(1)
    answer(page, 48)
    page.click("#to-measure")
    page.click("#auditing")
    answer(page, 40)
    page.click("#to-label")
    while not page.locator("#accept").is_visible():
        answer(page, 1)
        time.sleep(0.4)
    save(page, "labelling.png")
    page.click("#to-understand")
    page.locator("#map circle").nth(100).hover(force=True)
    time.sleep(3)
    save(page, "tutorial-map.png")


def main() -> None:
    setup, labelling, training, predicting, serving, asking = commands()
    subprocess.run(["bash", "-ec", setup], cwd=DOCS.parent, check=True)
    os.chdir(DOCS.parent / "experiments" / "tutorial")
    os.environ["PATH"] = f"{DOCS.parent / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 540})
        with started(f"{labelling} --noopen") as address:
            page.goto(address)
            label(page)
        subprocess.run(["bash", "-ec", training + predicting], check=True)
        page.goto(Path("experiments/latest/report.html").resolve().as_uri())
        save(page, "report.png")
    with started(serving):
        subprocess.run(["bash", "-ec", asking], check=True)


if __name__ == "__main__":
    main()
