"""Finds faults in the user's images that would flatter a score or confuse training."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path

from remixmatch_tf.datasets.parts import Parts
from remixmatch_tf.images.pixel_file import pixel_hashes
from remixmatch_tf.images.remarks import LevelRemarks
from remixmatch_tf.support.console import counted, listing

_LISTED = 5
_MOST_MEASURED = 20_000

_Files = list[tuple[bytes, Path]]  # each with the hash of its pixels


def check(data: Parts) -> list[str]:
    """Returns a warning for each fault of images that came from files."""
    files = {
        part: list(zip(pixel_hashes(getattr(data, part).images), data.paths[part], strict=True))
        for part in ("labeled", "unlabeled", "valid", "test")
    }
    audit = data.audit
    audited = list(zip(pixel_hashes(audit.images), audit.paths, strict=True)) if audit else []
    # Screening leaves the twins of labelled images out of every score.
    labeled = {digest for digest, _ in files["labeled"]}
    pool, valid = (
        [x for x in files[part] if x[0] not in labeled] for part in ("unlabeled", "valid")
    )
    return [
        *_shared("--valid", valid, "the pool", pool),
        *_shared("--test", files["test"], "the pool", pool),
        *_shared("--test", files["test"], "--valid", valid),
        *_shared("The audit", audited, "--valid", valid),
        *_conflicts(data, files),
        *_classes_without_labels(data),
    ]


def faint_images(data: Parts) -> list[str]:
    """Warns of the first part whose images are blank or span few levels, and names any others."""
    framing = data.preparation.framing if data.preparation else "crop"
    nouns = {"labeled": "labelled", "unlabeled": "pool", "valid": "validation", "test": "test"}
    found = {}
    for part, noun in nouns.items():
        levels = LevelRemarks(framing, f"{noun} image")
        images = getattr(data, part).images
        step = len(images) // _MOST_MEASURED + 1
        levels.add(images[::step], data.paths.get(part, range(len(images)))[::step])
        if warnings := list(levels.warnings(of_files=data.preparation is not None)):
            found[noun] = " ".join(warnings)
    if not found:
        return []
    first, *others = found
    also = f" There are blank or faint {' and '.join(others)} images too." if others else ""
    return [found[first] + also]


def _shared(flag: str, held_out: _Files, others_name: str, others: _Files) -> Iterator[str]:
    first = dict(reversed(others))
    pairs = [
        str(path) if first[digest] == path else f"{path} = {first[digest]}"
        for digest, path in held_out
        if digest in first
    ]
    if pairs:
        yield listing(
            f"{flag} shares {counted(len(pairs), 'image')} with {others_name}, which can flatter "
            "its accuracy. Keep each on one side only:",
            pairs,
        )


def _conflicts(data: Parts, files: Mapping[str, _Files]) -> Iterator[str]:
    claims: dict[bytes, dict[str, Path]] = collections.defaultdict(dict)
    for part in ("labeled", "valid", "test"):
        for (digest, path), label in zip(files[part], getattr(data, part).labels, strict=True):
            claims[digest].setdefault(data.class_names[label], path)
    conflicts = [
        " = ".join(f"{path} ({name})" for name, path in list(claim.items())[:_LISTED])
        for claim in claims.values()
        if len(claim) > 1
    ]
    if conflicts:
        yield listing(
            f"Labels conflict for {counted(len(conflicts), 'image')}. Keep one label for each:",
            conflicts,
        )


def _classes_without_labels(data: Parts) -> Iterator[str]:
    counts = data.label_counts()
    if empty := [name for name, count in zip(data.class_names, counts, strict=True) if not count]:
        yield listing(
            f"--labeled has no image for {len(empty):,} of its {len(counts):,} classes, and a "
            "class cannot be learnt without one. Fill or remove these folders:",
            empty,
        )
