"""Sorts runs into the table's rows, and gives each row a short name."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from remixmatch_tf.reporting.results import Run

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")

# Their defaults depend on the images, so each data set has its own usual value.
_FOLLOW_DATA = frozenset({"flip", "shift", "scales", "nclass", "image_size", "channels"})
# These choose a recipe, which brings other values with it.
_LEADING = ("strong", "optimizer", "arch")
_TRAILING = ("lr", "wd", "augment", "cutout", "updates")
_NAMED_SETTINGS = 2
_USUAL = "usual"


@dataclasses.dataclass(frozen=True)
class Method:
    """One row of the table. Its runs on any one task have equal settings."""

    name: str
    runs: list[Run]


@dataclasses.dataclass(eq=False)
class _Variant:
    """The runs of one algorithm that agree in every setting that varies among its runs.

    `values` holds those settings, and `named` lists the ones that appear in the row's name.
    """

    values: dict[str, Any]
    runs: list[Run]
    named: list[str] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        return {name: _spelled(value) for name, value in self.values.items()}

    @functools.cached_property
    def changed(self) -> frozenset[str]:
        return frozenset.intersection(*(run.changed for run in self.runs)) - _FOLLOW_DATA

    @property
    def name(self) -> str:
        return " ".join([self.runs[0].algorithm, *self.spelled(self.named)])

    def spelled(self, settings: Iterable[str]) -> list[str]:
        return [f"{name}={self.texts[name]}" for name in settings]

    def differences(self, other: "_Variant") -> list[str]:
        return [name for name, text in self.texts.items() if text != other.texts[name]]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def sort_into_methods(runs: Sequence[Run]) -> tuple[list[Method], list[str]]:
    """The rows, and notes that give the differences which their names leave out."""
    methods, notes = [], []
    for _, own in sorted(grouped(runs, lambda run: run.algorithm).items()):
        variants = _variants(own)
        plain = _unablated(variants)
        _name(variants, plain)
        variants.sort(key=_order)
        methods += [Method(variant.name, variant.runs) for variant in variants]
        notes += _notes(variants, plain)
    return methods, notes


def _variants(runs: list[Run]) -> list[_Variant]:
    """Splits one algorithm's runs by the settings that vary within some data set."""
    by_set = grouped(runs, lambda run: run.task.set)
    names = sorted({name for run in runs for name in run.settings})
    varying = [name for name in names if any(_varies(name, own) for own in by_set.values())]
    usual = {
        (set_name, name): _usual_value(name, own)
        for set_name, own in by_set.items()
        for name in _FOLLOW_DATA
    }

    def value(run: Run, name: str) -> Any:
        own = run.settings.get(name)
        return _USUAL if name in _FOLLOW_DATA and own == usual[run.task.set, name] else own

    groups = grouped(runs, lambda run: tuple(_spelled(value(run, name)) for name in varying))
    return [
        _Variant({name: value(own[0], name) for name in varying}, own) for own in groups.values()
    ]


def _varies(name: str, runs: list[Run]) -> bool:
    return len({run.settings.get(name) for run in runs}) > 1


def _usual_value(name: str, runs: list[Run]) -> Any:
    return min(runs, key=lambda run: name in run.changed).settings.get(name)


def _unablated(variants: list[_Variant]) -> _Variant:
    """The algorithm's defaults if they were run; otherwise the variant nearest to the rest.

    Counting changes alone would go wrong when an ablation of a preset restores a default.
    """
    sharing = collections.Counter(item for variant in variants for item in variant.texts.items())

    def remoteness(variant: _Variant) -> tuple[bool, int, int]:
        changes = len(variant.changed) + sum(
            variant.values[name] != _USUAL for name in _FOLLOW_DATA & variant.values.keys()
        )
        differences = sum(len(variants) - sharing[item] for item in variant.texts.items())
        return changes > 0, differences, changes

    return min(variants, key=remoteness)


def _name(variants: list[_Variant], plain: _Variant) -> None:
    """Names the likeliest causes of each variant's differences, and more until no names clash."""
    for variant in variants:
        ranks = {name: _rank(name, variant, plain) for name in variant.differences(plain)}
        best = min(ranks.values(), default=0)
        likeliest = [name for name in ranks if ranks[name] == best]
        given = [name for name in likeliest if variant.values[name] is not None]
        variant.named = (given or likeliest)[:_NAMED_SETTINGS]
    while True:
        by_name = grouped(variants, lambda variant: tuple(variant.spelled(variant.named)))
        if len(by_name) == len(variants):
            return
        for namesakes in by_name.values():
            _tell_apart(namesakes, plain)


def _rank(name: str, variant: _Variant, plain: _Variant) -> int:
    """The lower the rank, the likelier it is that the user set out to vary this setting."""
    if None in (variant.values[name], plain.values[name]):
        return 4  # it exists only through some other setting
    if name not in variant.changed and name not in plain.changed and name not in _FOLLOW_DATA:
        return 3
    if name in _TRAILING:
        return 2
    return 0 if name in _LEADING else 1


def _tell_apart(namesakes: list[_Variant], plain: _Variant) -> None:
    """Adds the best setting that splits these variants to their names, then splits each part."""
    if len(namesakes) == 1:
        return
    varying = [name for name in plain.texts if len({each.texts[name] for each in namesakes}) > 1]
    setting = min(varying, key=lambda name: min(_rank(name, each, plain) for each in namesakes))
    for text, part in grouped(namesakes, lambda each: each.texts[setting]).items():
        if text != plain.texts[setting]:
            for variant in part:
                variant.named.append(setting)
        _tell_apart(part, plain)


def _notes(variants: list[_Variant], plain: _Variant) -> list[str]:
    """Sentences that give the differences which the rows' names leave out."""
    notes = []
    if off_default := [name for name in plain.values if name in plain.changed]:
        notes.append(f"{plain.name} alone has {', '.join(plain.spelled(off_default))}.")
    for variant in variants:
        unnamed = [
            name
            for name in variant.differences(plain)
            if name not in variant.named and variant.values[name] is not None
        ]
        if unnamed:
            notes.append(f"{variant.name} also has {', '.join(variant.spelled(unnamed))}.")
    runs = [run for variant in variants for run in variant.runs]
    chosen = {name for run in runs for name in run.changed} - _FOLLOW_DATA - plain.values.keys()
    for name in sorted(name for name in chosen if _varies(name, runs)):
        values = sorted({run.task.set: run.settings.get(name) for run in runs}.items())
        listed = ", ".join(f"{_spelled(value)} on {set_name}" for set_name, value in values)
        notes.append(f"{plain.name} has {name} {listed}.")
    return notes


def _order(variant: _Variant) -> list[tuple[str, float, str]]:
    """A sort key that puts the plain name first, and K=2 before K=16."""
    values = [(name, variant.values[name]) for name in variant.named]
    return [(name, v if isinstance(v, int | float) else 0, str(v)) for name, v in values]


def _spelled(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
