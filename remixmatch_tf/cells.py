"""Keeps users' text from running as a spreadsheet formula."""

import os
from pathlib import Path


def looks_like_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def text_cell(text: str) -> str:
    """The text as a cell. A leading apostrophe tells a spreadsheet that it is no formula."""
    return f"'{text}" if looks_like_formula(text) else text


def path_cell(path: Path) -> str:
    """The path as a cell. A leading ./ stops a formula, and still names the same file."""
    text = os.fsencode(path).decode(errors="backslashreplace")
    return f"./{text}" if looks_like_formula(text) else text
