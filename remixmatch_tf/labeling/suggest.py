"""Picks which images to label next, and writes the files in which to label them."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.backbones.hub import check_faithful
from remixmatch_tf.backbones.resolution import suited_side
from remixmatch_tf.datasets.candidates import load_candidates
from remixmatch_tf.datasets.own_images import survey
from remixmatch_tf.images import choice, image_files
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import WHOLE_PICTURE, ImageFlags, Preparation
from remixmatch_tf.labeling import label_studio, page, sheet, views
from remixmatch_tf.labeling.audit import draw_audit
from remixmatch_tf.labeling.picks import MOST_SUGGESTIONS, for_a_model, typical
from remixmatch_tf.labeling.wanted import class_numbers, doubtful, likely, named_classes
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving.export import restore
from remixmatch_tf.support.console import counted, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import OTHER, ROLES, SKIP, Row
from remixmatch_tf.tables.listing import blaming, list_labeled, list_pool, pool_rows

DEFAULT_BACKBONE = "hf://facebook/dinov2-small"
DEFAULT_GUIDE = "hf://google/siglip-base-patch16-224"
DEFAULT_CACHE = "./experiments/cache"
DEFAULT_SAMPLE = 20_000

_PIXEL_SIDE = 16
_USUAL_FLAGS = ImageFlags(framing=WHOLE_PICTURE)


def suggest(
    images: Path,
    output: Path,
    cache_dir: Path,
    *,
    count: int,
    labeled: Path | None,
    run: RunFolder | None,
    backbone: str,
    sample: int = DEFAULT_SAMPLE,
    audit: int = 0,
    for_label_studio: bool = False,
    classes: str | Sequence[str] = (),
    describe: Path | None = None,
    guide: str = DEFAULT_GUIDE,
    image_root: Path | None = None,
    image_flags: ImageFlags = _USUAL_FLAGS,
) -> list[Path]:
    """Writes the files, and returns the images that they ask about."""
    _check_counts(count, audit, sample)
    if describe and run:
        raise UserError("--model guesses without descriptions. Give --describe to its training.")
    wanted = class_numbers(classes, run.record().class_names) if run and classes else []
    sheet.check_target(output)
    page.check_target(output)
    if for_label_studio:
        label_studio.check_targets(output)
    hints = run.record().hints() if run else Hints(cache_dir=cache_dir)
    hints = dataclasses.replace(
        hints,
        image_root=image_root or (None if labeled else hints.image_root),
        other_folders={"images": images, **hints.other_folders},
    )
    if run and not labeled:
        labeled = run.place("labeled", "give your labels as --labeled.")
    earlier, class_names = _earlier_rows(labeled, hints)
    names: dict[str, str] = {}
    if not run and (classes or describe):
        if not (backbone and guide):
            raise UserError(
                "Finding classes by name needs a --backbone and a --guide, or a --model."
            )
        names, wanted = named_classes(classes, describe, class_names)
        count = count and max(count, len(wanted))
    model_names = run.record().class_names if run else list(names)
    known = [row for row in earlier if row.label or row.role]
    reading = choose_reading(images, known, hints, run, image_flags)

    # The audit comes first, so that no model has a say in it.
    known = [*draw_audit(images, known, audit, hints, reading), *known]
    picks: dict[Path, str] = {}
    if count:
        picks = _pick(
            images,
            known,
            cache_dir,
            hints,
            reading=reading,
            side=image_flags.image_size,
            count=count,
            run=run,
            backbone=backbone,
            sample=sample,
            wanted=wanted,
            guide=os.path.expanduser(guide),
            names=names,
        )
    known = _with_other_cells([*(Row(path, "") for path in picks), *known], earlier, images, hints)
    asked = sheet.Sheet.of(picks, known, class_names, model_names, images)
    pictures = page.pictures_of(asked.questions, reading)
    page.write(asked, output, pictures, reading)
    if for_label_studio:
        label_studio.write(asked, output, pictures)
    sheet.write(asked, output)  # last, because its presence stops a second try
    return [row.path for row in asked.questions]


def _check_counts(count: int, audit: int, sample: int) -> None:
    for flag, value in (("count", count), ("audit", audit)):
        if not 0 <= value <= MOST_SUGGESTIONS:
            raise UserError(f"--{flag}={value}: give 0 to {MOST_SUGGESTIONS}.")
    if not count and not audit:
        raise UserError("--count=0 leaves nothing to label. Raise it, or give --audit.")
    if sample < count:
        raise UserError(f"--sample={sample} is less than --count={count}. Raise it.")


def _earlier_rows(labeled: Path | None, hints: Hints) -> tuple[list[Row], list[str]]:
    """The rows that carry over into the new table, and the classes known so far."""
    if not labeled:
        return [], []
    with blaming("labeled"):
        listing = list_labeled(labeled, hints, roles_suffice=True)
    used = [row.label for row in listing.every_row if row.label and row.role not in (OTHER, SKIP)]
    rows = [*listing.with_role(""), *listing.with_role(*ROLES)]
    return rows, [*used, *listing.class_names]


def _with_other_cells(
    rows: Sequence[Row], earlier: Sequence[Row], pool: Path, hints: Hints
) -> list[Row]:
    """The rows, of which the new ones get the group and the other cells that a table gave them.

    Earlier rows that have such cells and nothing else are added, so that those are not lost.
    """
    waiting = [x for x in earlier if (x.group or x.others) and not (x.label or x.role)]
    listed = [] if pool.is_dir() else pool_rows(pool, hints)
    given = {os.path.realpath(x.path): x for x in [*listed, *waiting]}
    whole = {os.path.realpath(x.path) for x in rows}
    filled = []
    for row in rows:
        own = row if row.group or row.others else given.get(os.path.realpath(row.path), row)
        filled.append(dataclasses.replace(row, group=own.group, others=own.others))
    return filled + [x for x in waiting if os.path.realpath(x.path) not in whole]


def choose_reading(
    pool: Path, known: Sequence[Row], hints: Hints, run: RunFolder | None, flags: ImageFlags
) -> Preparation:
    """Files are read as the run read them, or else as training would. Only the size is open."""
    if run and flags != _USUAL_FLAGS:
        raise UserError(
            "--model reads images as it was trained to. Drop --image_size, --framing, "
            "--value_range and --bands."
        )
    if left_out := image_files.left_out_warning(pool, has_classes=False):
        warn(left_out)
    if run:
        return run.record().prepared()
    with blaming("images"):
        groups = [[row.path for row in known if row.label], list_pool(pool, hints)]
    small = dataclasses.replace(flags, image_size=_PIXEL_SIDE)
    reading, losses = choice.choose(small, groups)
    for loss in losses:
        warn(loss)
    return reading


def at_training_size(
    reading: Preparation, backbone: str, pool: Path, hints: Hints, side: int
) -> Preparation:
    """As the photos preset reads with this --image_size, so that it finds these features stored."""
    if not side:
        found = survey("images", pool, hints)
        side = suited_side(backbone, found.side, found.count)
    return dataclasses.replace(reading, shape=(side, side, reading.shape[2]), reduces_jpegs=True)


def _pick(
    images: Path,
    known: Sequence[Row],
    cache_dir: Path,
    hints: Hints,
    *,
    reading: Preparation,
    side: int,
    count: int,
    run: RunFolder | None,
    backbone: str,
    sample: int,
    wanted: Sequence[int],
    guide: str,
    names: Mapping[str, str],
) -> dict[Path, str]:
    """The images most worth a label, each with a guess of the run or of the names, or ""."""
    if run:
        classifier, checkpoint = restore(run)
    elif backbone := os.path.expanduser(backbone):
        check_faithful(backbone)
        reading = at_training_size(reading, backbone, images, hints, side)
    rows, pixels = load_candidates(images, known, reading, cache_dir, sample, hints)
    is_open = _open_candidates(rows, pixels)
    if count > is_open.sum():
        raise UserError(
            f"{images} has {counted(is_open.sum(), 'different image')} without a label or a role. "
            "Lower --count."
        )

    if run:
        view = views.by_model(classifier, checkpoint, run.record().class_names, pixels, cache_dir)
    else:
        view = views.by_backbone(backbone, guide, names, pixels, cache_dir)
    return {
        rows[n].path: view.guess(n) for n in _chosen(view, rows, is_open, wanted, count, bool(run))
    }


def _chosen(
    view: views.View,
    rows: Sequence[Row],
    is_open: np.ndarray,
    wanted: Sequence[int],
    count: int,
    has_model: bool,
) -> list[int]:
    # A skipped image covers its cluster as a label does, or junk would be picked again and again.
    # An audit's labels cover nothing, since they are never trained on.
    is_covered = np.array([x.role in (SKIP, OTHER) if x.role else bool(x.label) for x in rows])
    if view.logits is None:
        return typical(view.points, is_open, is_covered, count)
    if wanted:
        pick = doubtful if has_model else likely
        return pick(view.points, view.logits, is_open, wanted, count)
    labels = np.array(["" if row.role else row.label for row in rows])
    return for_a_model(view.points, view.logits, labels, is_open, is_covered, count)


def _open_candidates(rows: Sequence[Row], pixels: Images) -> np.ndarray:
    """Without a label or a role, and no copy of an earlier row. Rows with either come first."""
    first: dict[int, int] = {}
    is_first = [first.setdefault(hash(x.tobytes()), n) == n for n, x in enumerate(pixels)]
    return np.array(is_first) & np.array([not (row.label or row.role) for row in rows])
