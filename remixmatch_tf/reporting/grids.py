"""Lays out rows of text, the header first, for a terminal, a page, a paper or a spreadsheet."""

import csv
import io
import re
import unicodedata

from remixmatch_tf.support.cells import text_cell

Grid = list[list[str]]

# An underscore inside a word, as in w_match, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # at a row's start, these would be an option of \\
    | {sign: f"${sign}$" for sign in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}", "±": r"$\pm$"}
)


def as_text(grid: Grid) -> str:
    return "\n".join("  ".join(row).rstrip() for row in _aligned(grid))


def as_markdown(grid: Grid) -> str:
    escaped = [[escape_markdown(cell) for cell in row] for row in grid]
    return "\n".join(f"| {' | '.join(row)} |" for row in _aligned(escaped))


def as_latex(grid: Grid) -> str:
    """It needs the package booktabs."""
    escaped = [[" ".join(cell.split()).translate(_LATEX) for cell in row] for row in grid]
    header, _, *rows = (" & ".join(row) + r" \\" for row in _aligned(escaped))
    opening = rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}"
    lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def latex_comment(text: str) -> str:
    return "\n".join(f"% {line}" for line in text.splitlines())


LAYOUTS = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def as_csv(grid: Grid) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(text_cell, row) for row in grid)
    return stream.getvalue()


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).replace("\n", " ")


def _aligned(grid: Grid) -> Grid:
    """The rows padded to equal widths, with a rule under the header."""
    widths = [max(map(_width, column)) for column in zip(*grid, strict=True)]
    header, *rows = (
        [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        for row in grid
    )
    return [header, ["-" * width for width in widths], *rows]


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
