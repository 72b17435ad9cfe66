"""Writes the images to label as Label Studio's tasks, with a labelling configuration for them."""

import html
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from remixmatch_tf import files
from remixmatch_tf.console import warn
from remixmatch_tf.data.own import label_studio_paths
from remixmatch_tf.data.own.label_studio import AUDIT_SIZE, CHOICE, IMAGE, NEW_CLASS, ROLE, SKIP_BOX
from remixmatch_tf.data.own.label_table import AUDIT, SKIP, Row
from remixmatch_tf.errors import UserError
from remixmatch_tf.labeling.sheet import Sheet, absolute

_SKIP_TEXT = "Skip this image, and never ask about it again"


def paths_beside(output: Path) -> tuple[Path, Path]:
    """The files of the tasks and of the configuration."""
    return output.with_suffix(".tasks.json"), output.with_suffix(".config.xml")


def check_targets(output: Path) -> None:
    for target in paths_beside(output):
        if os.path.lexists(target):
            raise UserError(f"{target} exists, and was left alone. Give a new name as --output.")


def storage(images: Sequence[Path]) -> Path:
    """The folder that Label Studio must be allowed to serve."""
    return Path(os.path.commonpath([absolute(path).parent for path in images]))


def write(sheet: Sheet, output: Path) -> None:
    """Earlier rows become tasks that are already annotated, so that an export is a whole table."""
    root, folder = label_studio_paths.document_root(), storage([x.path for x in sheet.questions])
    if root not in folder.parents:
        warn(
            f"Label Studio serves only folders inside its document root, {root}, and {folder} is "
            "not one. Change LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT, and run this again."
        )
    audit_size = sum(row.role == AUDIT for row in sheet.rows)
    tasks = [_task(row, sheet, audit_size) for row in sheet.rows]
    tasks_file, configuration_file = paths_beside(output)
    files.write_text(tasks_file, json.dumps(tasks, indent=1, ensure_ascii=False) + "\n")
    files.write_text(configuration_file, _configuration(sheet))


def _task(row: Row, sheet: Sheet, audit_size: int) -> dict[str, Any]:
    label, guess = (sheet.label_cells[x] for x in (row.label, sheet.guesses.get(row.path, "")))
    address = label_studio_paths.address(absolute(row.path))
    task: dict[str, Any] = {"data": {IMAGE: address, ROLE: row.role, AUDIT_SIZE: audit_size}}
    if guess:
        task["predictions"] = [{"model_version": files.TAG, "result": [_chosen(CHOICE, guess)]}]
    results = [_chosen(CHOICE, label)] if label else []
    if row.role == SKIP:
        results.append(_chosen(SKIP_BOX, _SKIP_TEXT))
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
    # Label Studio's own Skip button leaves no trace in a CSV or JSON-MIN export. This box does.
    box = add(view, "Choices", name=SKIP_BOX, toName=IMAGE, choice="multiple")
    add(box, "Choice", value=_SKIP_TEXT)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
