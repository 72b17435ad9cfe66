"""Labels image files with an exported model, as CSV."""

import collections
import contextlib
import csv
import dataclasses
import numbers
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from remixmatch_tf.images import image_files
from remixmatch_tf.runs.assessment import RECOMMENDED
from remixmatch_tf.serving import answers
from remixmatch_tf.serving.abstention import BY_DEFAULT, Abstention
from remixmatch_tf.serving.drift import drift_remarks
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.sorting import SortedFolder
from remixmatch_tf.support import receipts
from remixmatch_tf.support.cells import path_cell
from remixmatch_tf.support.console import counting, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.spelling import label_cells

_PURPOSE = "table of predictions"
_LISTED_CLASSES = 30


@dataclasses.dataclass(frozen=True)
class Summary:
    """What `predict` did: it wrote `count` rows, of which `abstained` have no label."""

    count: int
    abstained: int
    unreadable: tuple[image_files.Unreadable, ...]
    output: Path | None
    unfamiliar: int = 0
    """Those of the `abstained` that were too unlike the run's own, whatever their confidence."""
    beyond: int = 0
    """Those of the `unfamiliar` that the model did not accept, and which no flag had to refuse."""
    counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """How many images got each label."""
    drift: Sequence[str] = ()
    """A sentence for each way in which the images differ from the run's own."""
    sorting: str = ""
    """Says what was linked, if the images were sorted."""

    def __str__(self) -> str:
        total = f"Labelled {self.count - self.abstained:,} of "
        total += f"{self.count + len(self.unreadable):,} images"
        if self.output:
            total += f" in {self.output}"
        if self.beyond:
            total += f"; {self.beyond:,} clearly not of the run's own kind (see the column guess)"
        if unusual := self.unfamiliar - self.beyond:
            total += f"; {unusual:,} below --abstain_unfamiliar"
        if unsure := self.abstained - self.unfamiliar:
            total += f"; {unsure:,} below --abstain_below"
        if self.unreadable:
            total += f"; {len(self.unreadable):,} unreadable"
        commonest = collections.Counter(self.counts).most_common(_LISTED_CLASSES)
        lines = [f"Skipped {file}" for file in self.unreadable]
        lines += [f"{count:9,}  {name}" for name, count in commonest if count]
        return "\n".join([*lines, f"{total}.", *filter(None, [self.sorting]), *self.drift])


def check_output(output: Path) -> None:
    """Refuses to replace any file but predictions that nobody has corrected or trained on."""
    receipts.check_replaceable(output, "--output", _PURPOSE)


def predict(
    predictor: Predictor,
    images: Path | Sequence[Path],
    output: Path | None,
    top_k: int = 1,
    abstention: Abstention = BY_DEFAULT,
    sort_into: Path | None = None,
) -> Summary:
    """Writes a row for each readable image to `output`, or to standard output if that is None."""
    if not isinstance(top_k, numbers.Integral) or top_k < 1:
        raise UserError(f"--top_k={top_k!r} is no number of labels. Give 1 or more.")
    abstention.check(predictor)
    if output:
        check_output(output)
    names = list(map(label_cells(predictor.class_names).get, predictor.class_names))
    header = ["path", "label", "confidence"]
    for rank in range(2, min(top_k, len(names)) + 1):
        header += [f"label_{rank}", f"confidence_{rank}"]
    scores = ["familiarity"] if predictor.has_familiarity else []
    if predictor.has_unknown:
        scores.append("unknown")
    header += [*scores, "guess"]
    if not (total := sum(1 for _ in counting(_files(images), "file", "Listing"))):
        raise UserError("The list of images is empty. Give at least one path.")
    sources = [images] if isinstance(images, Path) else images
    folders = SortedFolder(sort_into, predictor.class_names, sources) if sort_into else None
    least_sure = abstention.below or RECOMMENDED["abstain_below"]
    for source in sources:
        if left_out := image_files.left_out_warning(source, has_classes=False):
            warn(left_out)
    count, abstained, unfamiliar, beyond, unreadable = 0, 0, 0, 0, []
    (labels, guesses), familiarity = np.zeros((2, len(names)), int), []
    with _opened(output) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        for batch, outputs in answers.answers(predictor, _files(images), total, output):
            unreadable += batch.unreadable
            is_refused = abstention.refuses(outputs)
            for number, path in enumerate(batch.paths):
                row = outputs["probabilities"][number]
                ranked = np.argsort(-row, kind="stable")[:top_k]
                cells = [cell for i in ranked for cell in (names[i], f"{row[i]:.6f}")]
                if is_refused[number]:
                    cells[0] = ""
                cells += [f"{outputs[name][number]:.6f}" for name in scores]
                writer.writerow([path_cell(path), *cells, names[ranked[0]]])
                if folders:
                    is_doubtful = is_refused[number] or row.max() < least_sure
                    folders.add(path, None if is_doubtful else predictor.class_names[ranked[0]])
            likeliest = outputs["probabilities"].argmax(1)
            labels += np.bincount(likeliest[~is_refused], None, len(names))
            guesses += np.bincount(likeliest[~BY_DEFAULT.refuses(outputs)], None, len(names))
            familiarity += list(outputs.get("familiarity", ()))
            count += len(batch.paths)
            abstained += int(is_refused.sum())
            unfamiliar += int(abstention.is_unfamiliar(outputs).sum())
            beyond += int(abstention.is_beyond(outputs).sum())
        if not count:
            answers.forget(output)
            raise image_files.unreadable_error(unreadable)
    answers.forget(output)
    counts = dict(zip(predictor.class_names, labels.tolist(), strict=True))
    drift = drift_remarks(
        predictor.class_names, predictor.own_guesses, guesses, np.array(familiarity)
    )
    found = unfamiliar, beyond, counts, tuple(drift), str(folders or "")
    return Summary(count, abstained, tuple(unreadable), output, *found)


def _files(images: Path | Sequence[Path]) -> Iterator[Path]:
    """In a list, a missing file is one more unreadable file."""
    if isinstance(images, Path):
        yield from image_files.iter_images(images)
        return
    for path in images:
        yield from image_files.iter_images(path) if os.path.isdir(path) else [path]


@contextlib.contextmanager
def _opened(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        yield sys.stdout
        return
    with (
        receipts.writing(output, "--output", _PURPOSE) as draft,
        # Without the byte order mark, Excel misreads every name that is not ASCII.
        draft.open("w", encoding="utf-8-sig", newline="") as stream,
    ):
        yield stream
