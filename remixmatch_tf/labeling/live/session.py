"""One sitting of `label`: the answers, and the threads that read images and fit models."""

import contextlib
import dataclasses
import itertools
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.screening import Outlines, screen
from remixmatch_tf.labeling.live import learner
from remixmatch_tf.labeling.live.heap import Heap
from remixmatch_tf.labeling.live.learner import Known, Standing
from remixmatch_tf.labeling.live.table import AnswerTable, is_answered
from remixmatch_tf.support.console import quietly, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.shares import Share
from remixmatch_tf.tables.label_table import AUDIT, OTHER, SKIP, TEST, VALID, Row

_MOST_AUDITED, _MOST_AUDITED_SHARE = 200, 0.2
_FEWEST_TO_SCORE = 10
_QUEUED = 8
_PATIENCE = 5  # seconds


@dataclasses.dataclass(frozen=True)
class Audit:
    """The audit's images that may be scored: those that have no twin among the labelled ones."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray

    def accuracy(self, standing: Standing) -> Share | None:
        if not standing.model or len(self.rows) < _FEWEST_TO_SCORE:
            return None
        return Share.of(standing.guesses(self.rows) == self.labels, self.groups)


@dataclasses.dataclass(frozen=True)
class Fit:
    """A model, with what it was made from and what it asks next."""

    known: Known
    standing: Standing
    audit: Audit
    questions: list[int]
    version: int


class Session:
    """The first `pool_size` of the heap's images are the pool, in random order."""

    def __init__(
        self,
        heap: Heap,
        table: AnswerTable,
        pool_size: int,
        descriptions: Mapping[str, str],
        groups: Mapping[Path, str],
    ) -> None:
        """`groups` are those that a table of the pool gives its files."""
        self.heap, self.table, self._descriptions, self._groups = heap, table, descriptions, groups
        self._keys = [os.path.realpath(path) for path in heap.paths]
        self.places = {key: place for place, key in enumerate(self._keys)}
        self._pool_size = pool_size
        # These are never picked or confirmed, which would leave the audit a biased rest.
        self._reserved = min(_MOST_AUDITED, int(_MOST_AUDITED_SHARE * pool_size))
        self._reserved *= self._reserved >= _FEWEST_TO_SCORE
        self._lock, self._history = threading.RLock(), list[tuple[list[Row], list[str]]]()
        self._must_read, self._must_fit = threading.Event(), threading.Event()
        self._has_fitted, self._is_over = threading.Condition(), False
        self.version = 0
        """It rises with every change of the answers."""
        self.fit: Fit | None = None
        self.troubles: dict[str, str] = {}
        """What last went wrong in each of the two threads."""

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        jobs = (self._read, self._must_read), (self._refit, self._must_fit)
        for job in jobs:
            threading.Thread(target=self._repeat, args=job, daemon=True).start()
        self._must_read.set()
        try:
            yield
        finally:
            self._is_over = True
            self._wake()

    def refresh(self) -> None:
        with self._lock:
            if self.table.refresh():
                self._history.clear()
                self._changed()

    def caught_up(self) -> Fit:
        """The model, once it has followed the answers so far, unless that takes long."""
        version = self.version
        with self._has_fitted:
            self._has_fitted.wait_for(lambda: self.fit and self.fit.version >= version, _PATIENCE)
        if not self.fit:
            raise UserError("The first images are still being read. Try again in a moment.")
        return self.fit

    def row(self, place: int) -> Row:
        return self.table.rows.get(self._keys[place], Row(self.heap.paths[place], ""))

    def answered(self) -> dict[int, Row]:
        """In the order in which they were first answered."""
        rows = self.table.rows.items()
        return {self.places[key]: x for key, x in rows if key in self.places and is_answered(x)}

    def answer(self, places: Sequence[int], label: str, role: str) -> list[int]:
        """Each of these three methods returns the places of the images that it has changed."""
        with self._lock:
            self.refresh()
            roles = [role or self._role_with_label(place) for place in places]
            files = zip((self.heap.paths[place] for place in places), roles, strict=True)
            rows = [Row(path, label, own, self._groups.get(path, "")) for path, own in files]
            return self._change(rows, self.table.classes)

    def rename(self, old: str, new: str) -> list[int]:
        """An empty `old` adds a class, and an empty `new` removes one. A taken name merges two."""
        with self._lock:
            self.refresh()
            own = [row for row in self.table.rows.values() if old and row.label == old]
            classes = self.table.classes
            names = [name for name in classes if name != old]
            if new and new not in names:
                names.insert(classes.index(old) if old in classes else len(names), new)
            return self._change([dataclasses.replace(row, label=new) for row in own], names)

    def undo(self) -> list[int]:
        with self._lock:
            self.refresh()
            if not self._history:
                return []
            places = self._change(*self._history[-1])
            del self._history[-2:]
            return places

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def questions(self) -> list[int]:
        """The model's picks that are still open, and then random images."""
        picks = self.fit.questions if self.fit else []
        return self._first_open(picks, range(self._reserved, self._pool_size), role="")

    def audit_questions(self) -> list[int]:
        rows = self.table.rows.items()
        waiting = [self.places[x] for x, row in rows if row.role == AUDIT and x in self.places]
        return self._first_open(waiting, range(self._reserved), role=AUDIT)

    def skipped_audits(self) -> int:
        return sum(self.row(place).role == SKIP for place in range(self._reserved))

    def is_for_audit(self, place: int) -> bool:
        return self._role_with_label(place) == AUDIT

    def _first_open(self, first: Sequence[int], rest: range, role: str) -> list[int]:
        found: dict[int, None] = {}
        for place in itertools.chain(first, rest):
            row, is_copy = self.row(place), self.heap.first_copy[place] != place
            is_usable = not self.heap.is_unreadable[place] and (row.role or not is_copy)
            if is_usable and not row.label and row.role in ("", role):
                found[place] = None
            if len(found) == _QUEUED:
                break
        return list(found)

    def _role_with_label(self, place: int) -> str:
        row = self.row(place)
        if row.role in (AUDIT, VALID, TEST) or (row.label and not row.role):
            return row.role
        return AUDIT if place < self._reserved else ""

    def _change(self, rows: Sequence[Row], classes: Sequence[str]) -> list[int]:
        keys = [os.path.realpath(row.path) for row in rows]
        before = [self.table.rows.get(x, Row(y.path, "")) for x, y in zip(keys, rows, strict=True)]
        earlier = before, self.table.classes
        try:
            self.table.change(rows, classes)
        finally:
            self._changed()  # the table may have been written, though its copy could not be
        self._history.append(earlier)
        return [self.places[key] for key in keys if key in self.places]

    def _changed(self) -> None:
        self.version += 1
        self._wake()

    def _wake(self) -> None:
        self._must_read.set()
        self._must_fit.set()

    def _repeat(self, job: Callable[[], None], is_due: threading.Event) -> None:
        """A failure is shown, and stops nobody from labelling."""
        while is_due.wait() and not self._is_over:
            is_due.clear()
            try:
                with quietly():
                    job()
                if job == self._refit:
                    self.troubles.pop(job.__name__, None)
            except Exception as error:
                if str(error) != self.troubles.get(job.__name__):
                    warn(str(error) if isinstance(error, UserError) else traceback.format_exc())
                    is_due.set()  # the reader goes on without a guide that has failed
                self.troubles[job.__name__] = str(error)

    def _read(self) -> None:
        while not self._is_over:
            is_urgent = np.isin(np.arange(len(self._keys)), list(self.answered()))
            classes = {name: self._descriptions.get(name, "") for name in self.table.classes}
            if not self.heap.work(is_urgent, classes):
                return
            self._must_fit.set()

    def _refit(self) -> None:
        heap, is_read = self.heap, self.heap.is_read.copy()
        if not heap.backbone:
            return
        with self._lock:
            version, classes, stored = self.version, self.table.classes, self.table.rows
        rows = {self.places[key]: row for key, row in stored.items() if key in self.places}
        labels, roles, groups = np.full((3, len(is_read)), "", object)
        for place, row in rows.items():
            if is_read[place]:
                labels[place], roles[place], groups[place] = row.label, row.role, row.group
        places, is_taken = np.arange(len(is_read)), (labels != "") | (roles != "")
        is_pool = is_read & (heap.first_copy == places) & (places < self._pool_size)
        is_pool[heap.first_copy[is_taken]] = False
        known = Known(
            heap.features,
            heap.backbone.reading_widths,
            np.where(roles == "", labels, "").astype(str),
            is_other=roles == OTHER,
            is_skipped=roles == SKIP,
            is_pool=is_pool,
            is_open=is_pool & (places >= self._reserved),
            guide=heap.guide(classes),
        )
        standing = Standing.of(known)
        standing.logits[~is_read] = 0

        parts = [np.flatnonzero((roles == role) & (labels != "")) for role in ("", AUDIT)]
        audit = Audit(parts[1], labels[parts[1]], parts[1])
        if len(audit.rows):
            found = screen(*(Outlines.of(heap.thumbnails[x], labels[x], groups[x]) for x in parts))[
                1
            ]
            audit = Audit(
                *(each[found.scored] for each in (audit.rows, audit.labels, found.groups))
            )
        self.fit = Fit(known, standing, audit, learner.questions(known, standing), version)
        with self._has_fitted:
            self._has_fitted.notify_all()
