"""Fills in a page that holds its own script and style, and may run nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2


def render(package: str, name: str, scripts: Sequence[str], **values: Any) -> str:
    """The package's NAME.html, which is given `script`, `style` and the `policy` that allows them.

    The style is NAME.css. The script is made of the files `scripts`.
    """

    def text(file: str) -> str:
        return resources.files(package).joinpath(file).read_text(encoding="utf-8")

    script, style = "".join(map(text, scripts)), text(f"{name}.css")
    policy = (
        f"default-src 'none'; script-src '{_hashed(script)}'; style-src '{_hashed(style)}'; "
        "img-src 'self' data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    page = jinja2.Template(text(f"{name}.html"), autoescape=True, undefined=jinja2.StrictUndefined)
    return page.render(script=script, style=style, policy=policy, **values)


def _hashed(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
