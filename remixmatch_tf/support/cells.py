"""Keeps users' text from running as a spreadsheet formula, and their paths whole in a table."""

import os
import re
from pathlib import Path

# Readers end a row at a line break, and strip a cell's ends. A backslash could pass for an escape.
_FRAGILE = re.compile(r"[\r\n\udc80-\udcff]|\s\Z|\\(?=x[0-9a-f]{2})")
_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-f]{2})")


def looks_like_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))


def text_cell(text: str) -> str:
    """The text as a cell. A leading apostrophe tells a spreadsheet that it is no formula."""
    return f"'{text}" if looks_like_formula(text) else text


def path_cell(path: Path) -> str:
    r"""The path as a cell. Bytes that are no text, or that a reader would drop, are given as \xff.

    A leading ./ stops a formula, and still names the same file.
    """
    text = os.fsencode(path).decode(errors="surrogateescape")
    text = _FRAGILE.sub(lambda found: _escaped(found[0]), text)
    is_exposed = looks_like_formula(text) or text[0].isspace() or text[0] == "\ufeff"
    return f"./{text}" if is_exposed else text


def unescaped_path(cell: str) -> str:
    """Undoes the escapes of `path_cell`."""
    spelled = cell.encode(errors="surrogateescape")
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda found: bytes([int(found[1], 16)]), spelled))


def _escaped(text: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in text.encode(errors="surrogateescape"))
