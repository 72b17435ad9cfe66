"""Keeps users' text from running as a spreadsheet formula."""

import os
from pathlib import Path


def looks_like_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def text_cell(text: str) -> str:
    return f"'{text}" if looks_like_formula(text) else text


def path_cell(path: Path) -> str:
    """A leading ./ keeps the cell from being a formula, and it is still the file's path."""
    text = os.fsencode(path).decode(errors="backslashreplace")
    return f"./{text}" if looks_like_formula(text) else text
