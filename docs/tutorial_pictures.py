"""Runs tutorial.md as it is typed, and takes its pictures: `python docs/tutorial_pictures.py`.

It needs Chromium, and that experiments/tutorial doesn't exist yet.
"""

import io
import re
import shutil
import subprocess
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
RUNS = DOCS.parent / "experiments" / "tutorial" / "runs"


def commands() -> list[str]:
    """The text of each block of shell commands."""
    return re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL)


def save(screenshot: bytes, name: str) -> None:
    Image.open(io.BytesIO(screenshot)).convert("RGB").quantize(128).save(DOCS / name, optimize=True)


def main() -> None:
    subprocess.run(["bash", "-ec", "".join(commands())], cwd=DOCS.parent, check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 960, "height": 540})
        page.goto((RUNS / "first" / "report.html").as_uri())
        save(page.locator("svg").screenshot(), "tutorial-map.png")
        page.goto((RUNS / "second" / "report.html").as_uri())
        save(page.screenshot(), "report.png")


if __name__ == "__main__":
    main()
