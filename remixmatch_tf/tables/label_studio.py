"""Reads Label Studio's exports of a classification project: JSON, JSON-MIN and CSV."""

import collections
import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from remixmatch_tf.support import console
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import short_paths, spelling, table_lines
from remixmatch_tf.tables.hints import Hints, note
from remixmatch_tf.tables.label_studio_paths import find_files
from remixmatch_tf.tables.label_table import AUDIT, OTHER, ROLES, SKIP, Row
from remixmatch_tf.tables.table_paths import IMAGE_NAME, Finder

# The names that `suggest` gives to a task's data and to the controls of its configuration.
IMAGE, ROLE, GROUP, AUDIT_SIZE = "image", "role", "group", "audit_size"
PATH, OTHERS = "path", "other_columns"
CHOICE, NEW_CLASS = "choice", "new_class"
BOXES = {OTHER: "none_of_these", SKIP: "skip_image"}
"""The tick box that gives an image each of these roles."""

_NO_CLASSES = {
    ROLE,
    GROUP,
    AUDIT_SIZE,
    NEW_CLASS,
    *BOXES.values(),
    "id",
    "annotator",
    "annotation_id",
}
_NO_CLASSES |= {IMAGE, OTHERS, "created_at", "updated_at", "lead_time", "agreement", "history"}
_JSON_START = re.compile(r'\s*(\[\s*[]{]|\{\s*")')
_CSV_MARK = re.compile(r"^.*\bannotation_id\b|/data/local-files/?\?d=")
_HEAD_CHARACTERS = 4096


@dataclasses.dataclass(frozen=True)
class _Answer:
    """One annotation, or the lack of any, with what its task says of the image."""

    task: str
    address: str
    role: str
    group: str
    audit_size: int
    others: tuple[tuple[str, str], ...]
    is_short: bool
    """Whether `suggest` wrote the task, with its picture inside and a short path beside it."""
    label: str = ""
    ticked: str = ""
    """The role that a box or the Skip button gives the image."""
    is_ground_truth: bool = False


def is_export(table: Path) -> bool:
    head = table_lines.text_of(table)[:_HEAD_CHARACTERS]
    is_marked = _JSON_START.match(head) or _CSV_MARK.search(head)
    return bool(is_marked) and not table_lines.is_json_lines(table, head)


def read(export: Path, hints: Hints, *, with_labels: bool) -> list[Row]:
    """A row for each image."""
    if not (tasks := _tasks(export)):
        raise UserError(f"{export} has no tasks. Annotate some in Label Studio, and export again.")
    # JSON-MIN leaves out a control without a value. Another field must not then pass for the class.
    absent = dict.fromkeys(key for task in tasks for key in task)
    answers = []
    for number, task in enumerate(tasks, 1):
        name = f"task {task.get('id', number)}"
        try:
            answers += _answers(name, absent | task, with_labels)
        except UserError as error:
            raise UserError(f"{export}, {name}: {error}") from None
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise UserError(
                f"{export}, {name} is not as Label Studio writes it. Export it again as JSON."
            ) from error
    places, cells = [x.task for x in answers], [x.label for x in answers]
    labels = spelling.read_labels(export, places, cells, hints)
    addresses = [x.address for x in answers]
    paths = find_files(export, addresses, hints.image_root)
    are_short = any(x.is_short for x in answers)
    paths = short_paths.found(export, addresses, paths, hints, are_short=are_short)
    by_file = collections.defaultdict(list)
    for path, answer, label in zip(paths, answers, labels, strict=True):
        by_file[path].append(dataclasses.replace(answer, label=label))
    rows = [_settle(path, given) for path, given in by_file.items()]
    _note_disagreements(export, rows, by_file)
    # Label Studio leaves out tasks without an annotation, and their role would go with them.
    expected = max(x.audit_size for x in answers)
    if (lost := expected - len({x.address for x in answers if x.role == AUDIT})) > 0:
        note(
            export,
            f"{export} lacks {lost:,} of the audit's {expected:,} images, so they count as "
            "ordinary unlabelled ones. Annotate them in Label Studio, and export again as JSON.",
        )
    return rows


def _tasks(export: Path) -> list[dict[str, Any]]:
    if not _JSON_START.match(text := table_lines.text_of(export)):
        header, *lines = table_lines.parse(export, Finder(export))
        return [dict(zip(header.cells, line.cells, strict=False)) for line in lines]
    remedy = "Export from Label Studio as JSON, or give a CSV file of path and label."
    try:
        tasks = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{export} is not valid JSON: {error}. {remedy}") from error
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        raise UserError(f"{export} is JSON, but not a list of Label Studio's tasks. {remedy}")
    return tasks


def _answers(name: str, task: Mapping[str, Any], with_labels: bool) -> list[_Answer]:
    """Full JSON nests a task's annotations. The other formats have a flat record for each."""
    is_nested = isinstance(task.get("data"), dict)
    data = task["data"] if is_nested else task
    image = _image_field(data)
    if table_lines.NO_TEXT.search(data[image]) or "%00" in data[image]:
        raise UserError(f"{data[image]!a} cannot be a file's name. Correct or delete the task.")
    role = data[ROLE] if data.get(ROLE) in ROLES else ""
    group = str(data.get(GROUP) or "")
    others = tuple((x, str(y)) for x, y in json.loads(data.get(OTHERS) or "{}").items())
    audit_size = int(data.get(AUDIT_SIZE) or 0)
    blank = _Answer(name, data[image], role, group, audit_size, others, bool(data.get(OTHERS)))
    if not with_labels:
        return [blank]
    if not is_nested:
        return [_filled(blank, {key: value for key, value in task.items() if key != image})]
    answers = []
    for annotation in task.get("annotations") or []:
        if annotation.get("was_cancelled"):  # the Skip button
            answers.append(dataclasses.replace(blank, ticked=SKIP))
        else:
            answer = _filled(blank, _controls(annotation.get("result") or []))
            is_ground_truth = bool(annotation.get("ground_truth"))
            answers.append(dataclasses.replace(answer, is_ground_truth=is_ground_truth))
    return answers or [blank]


def _image_field(data: Mapping[str, Any]) -> str:
    texts = {key: value for key, value in data.items() if isinstance(value, str) and value}
    if IMAGE in texts:
        return PATH if texts[IMAGE].startswith("data:") and PATH in texts else IMAGE
    fields = [key for key, text in texts.items() if any(map(IMAGE_NAME.search, text.split("?")))]
    if len(fields) != 1:
        raise UserError(f"it must have one image. Name that field of its data {IMAGE}.")
    return fields[0]


def _controls(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """An annotation's values by control, as a flat record has them. Comments are left out."""
    return {
        result["from_name"]: result["value"]
        for result in results
        if result["type"] != "relation"
        and (result["from_name"] == NEW_CLASS or result["type"] not in ("textarea", "rating"))
    }


def _filled(blank: _Answer, values: Mapping[str, Any]) -> _Answer:
    given = {key: value for key, value in values.items() if value not in (None, "", [])}
    named = [key for key in (NEW_CLASS, CHOICE, "label") if key in values]
    fields = [key for key in named if key in given][:1]
    if not named:
        fields = sorted(given.keys() - _NO_CLASSES)
    if len(fields) > 1:
        raise UserError(
            f"the class could be {' or '.join(fields)}. Export as JSON, or name the Choices tag "
            f"that holds the class {CHOICE}."
        )
    label = _one_class(given[fields[0]]) if fields else ""
    for role in (role for role, box in BOXES.items() if box in given):
        # A class beside the tick may be no more than the prediction, which starts selected.
        return dataclasses.replace(blank, label=label if blank.role == role else "", ticked=role)
    return dataclasses.replace(blank, label=label)


def _one_class(value: Any) -> str:
    if isinstance(value, str) and re.match(r'\{"|\[["{]', value):  # JSON, in a cell of a CSV
        value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("choices", value.get("text"))
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else ""
    if not isinstance(value, str | int) or "\n" in str(value).strip():
        raise UserError(
            "its annotation is not one class for the whole image. Use a Choices tag with "
            'choice="single", and give each image one class.'
        )
    return str(value).strip()


def _settle(path: Path, answers: Sequence[_Answer]) -> Row:
    """A ground truth decides, or else the commonest class. Any class outweighs a tick."""
    answered = [x for x in answers if x.label or x.ticked]
    deciding = [x for x in answered if x.is_ground_truth] or answered
    if deciding and all(x.ticked for x in deciding):
        role = OTHER if any(x.ticked == OTHER for x in deciding) else SKIP
        return Row(path, deciding[0].label, role, answers[0].group, answers[0].others)
    votes = collections.Counter(x.label for x in deciding if not x.ticked).most_common(2)
    is_clear = len(votes) == 1 or (len(votes) == 2 and votes[0][1] > votes[1][1])
    roles = {x.role for x in answers} - (set(BOXES) if votes else set())
    role = next((role for role in ROLES if role in roles), "")
    return Row(path, votes[0][0] if is_clear else "", role, answers[0].group, answers[0].others)


def _note_disagreements(
    export: Path, rows: Sequence[Row], by_file: Mapping[Path, Sequence[_Answer]]
) -> None:
    lines = []
    for row in rows:
        answers = by_file[row.path]
        names = sorted({x.label for x in answers} - {""})
        if len(names) > 1:
            outcome = f"taken as {row.label!r}" if row.label else "left without a label"
            lines.append(f"{row.path} ({answers[0].task}): {', '.join(names)}; {outcome}")
    heading = (
        f"Annotations in {export} disagree on {counted(len(lines), 'image')}. The ground truth "
        "or the commonest class is used, and a tie gives no label:"
    )
    if lines:
        note(export, console.listing(heading, lines))
