"""Writes the images to label as Label Studio's tasks, with a labelling configuration for them.

The tasks hold their pictures, so Label Studio needs no access to any file.
"""

import html
import json
import os
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from remixmatch_tf.labeling.sheet import Sheet
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.label_studio import (
    AUDIT_SIZE,
    BOXES,
    CHOICE,
    GROUP,
    IMAGE,
    NEW_CLASS,
    OTHERS,
    PATH,
    ROLE,
)
from remixmatch_tf.tables.label_table import AUDIT, OTHER, SKIP, Row

_BOX_TEXTS = {
    OTHER: "None of these: give such images no label",
    SKIP: "Skip this image, and never ask about it again",
}
_NO_PICTURE = "data:image/svg+xml," + urllib.parse.quote(
    '<svg xmlns="http://www.w3.org/2000/svg" width="320" height="40">'
    '<text x="8" y="26">Not asked about in this round</text></svg>'
)


def paths_beside(output: Path) -> tuple[Path, Path]:
    """The files of the tasks and of the configuration."""
    return output.with_suffix(".tasks.json"), output.with_suffix(".config.xml")


def check_targets(output: Path) -> None:
    for target in paths_beside(output):
        if os.path.lexists(target):
            raise UserError(f"{target} exists, and was left alone. Give a new name as --output.")


def write(sheet: Sheet, output: Path, pictures: Sequence[str]) -> None:
    """Earlier rows become tasks without a picture, so that an export is a whole table."""
    audit_size = sum(row.role == AUDIT for row in sheet.rows)
    shown = [*pictures, *[_NO_PICTURE] * len(sheet.settled)]
    tasks = [
        _task(row, sheet, {PATH: path, AUDIT_SIZE: audit_size, IMAGE: picture})
        for row, path, picture in zip(sheet.rows, sheet.short_paths(output), shown, strict=True)
    ]
    tasks_file, configuration_file = paths_beside(output)
    files.write_text(tasks_file, json.dumps(tasks, indent=1, ensure_ascii=False) + "\n")
    files.write_text(configuration_file, _configuration(sheet))


def _task(row: Row, sheet: Sheet, data: dict[str, Any]) -> dict[str, Any]:
    label, guess = (sheet.label_cells[x] for x in (row.label, sheet.guesses.get(row.path, "")))
    # As one text, a user's columns cannot be taken for Label Studio's own.
    cells = {ROLE: row.role, GROUP: row.group, OTHERS: json.dumps(dict(row.others))}
    task: dict[str, Any] = {"data": cells | data}
    if guess:
        task["predictions"] = [{"model_version": files.TAG, "result": [_chosen(CHOICE, guess)]}]
    results = [_chosen(CHOICE, label)] if label else []
    if row.role in BOXES:
        results.append(_chosen(BOXES[row.role], _BOX_TEXTS[row.role]))
    if results:
        task["annotations"] = [{"result": results}]
    return task


def _chosen(control: str, choice: str) -> dict[str, Any]:
    value = {"choices": [choice]}
    return {"from_name": control, "to_name": IMAGE, "type": "choices", "value": value}


def _configuration(sheet: Sheet) -> str:
    add, view = ElementTree.SubElement, ElementTree.Element("View")
    add(view, "Image", name=IMAGE, value=f"${IMAGE}", zoomControl="true", maxHeight="60vh")
    if sheet.class_names:
        choices = add(view, "Choices", name=CHOICE, toName=IMAGE, showInline="true")
        for name in sheet.class_names:
            choice = add(choices, "Choice", value=name.replace("$", "＄"))
            if "$" in name or sheet.label_cells[name] != name:
                choice.set("alias", sheet.label_cells[name])  # what is exported
            if "$" in name:  # which in a value would name a field of the task
                choice.set("html", html.escape(name).replace("$", "&#36;"))  # what is shown
    add(view, "TextArea", name=NEW_CLASS, toName=IMAGE, maxSubmissions="1", placeholder="New class")
    # Label Studio's own Skip button leaves no trace in a CSV or JSON-MIN export. A box does.
    for role, name in BOXES.items():
        box = add(view, "Choices", name=name, toName=IMAGE, choice="multiple")
        add(box, "Choice", value=_BOX_TEXTS[role])
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
