"""Frozen groups of settings. Each field is also a flag of the same name."""

import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from remixmatch_tf.support import own_code
from remixmatch_tf.support.errors import UserError, did_you_mean

_ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a finite number"),
    str: ((str, os.PathLike), "text"),
}


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a flag means and which values it takes."""

    help: str = ""
    choices: tuple[Any, ...] = ()
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    extension: bool = False
    """The original's script has no such flag, so run folders name it only when it is changed."""
    inert: bool = False
    """The original accepted it and it had no effect."""
    neutral: bool = False
    """It says where or how a run executes, not what it learns, so a resume may change it."""
    spelling: Callable[[Any], Any] | None = None
    """Gives values of one meaning one spelling. The text of its ValueError says what to give."""
    own: str = ""
    """How it names the user's own code in place of one of the `choices`."""

    def options(self) -> list[str]:
        return [*map(str, self.choices), *filter(None, [self.own])]

    def complaint(self, value: Any) -> str | None:
        if self.choices and value not in self.choices:
            if self.own and own_code.is_source(value):
                return None
            known = self.options()
            return f"must be one of {', '.join(known)}.{did_you_mean(str(value), known)}"
        limits = [
            ("at least", self.at_least, lambda limit: value >= limit),
            ("above", self.above, lambda limit: value > limit),
            ("at most", self.at_most, lambda limit: value <= limit),
            ("below", self.below, lambda limit: value < limit),
        ]
        stated = [(words, limit, holds) for words, limit, holds in limits if limit is not None]
        if all(holds(limit) for _, limit, holds in stated):
            return None
        return f"must be {' and '.join(f'{words} {limit}' for words, limit, _ in stated)}."


def setting(default: Any, help: str, **spec: Any) -> Any:
    """A dataclass field with its text for --help, and any `choices` or limits.

    The limits are `at_least`, `above`, `at_most` and `below`.
    """
    return dataclasses.field(default=default, metadata={"spec": Spec(help, **spec)})


@dataclasses.dataclass(frozen=True)
class Flag:
    """One setting as the command line sees it."""

    name: str
    kind: type
    default: Any
    spec: Spec

    @property
    def is_typable(self) -> bool:
        """Whether a command line can give it. A field such as a tuple is set in its class."""
        return self.kind in _ACCEPTED

    def checked(self, value: Any) -> Any:
        """`value` as this flag's type. None stands for a default that the data or machine sets."""
        if (value is None and self.default is None) or not self.is_typable:
            return value
        value = own_code.spelled(value) if self.spec.own else value
        try:
            value = self.spec.spelling(value) if self.spec.spelling else value
        except ValueError as error:
            raise UserError(f"--{self.name}={value}: {error}") from None
        accepted, described = _ACCEPTED[self.kind]
        if not isinstance(value, accepted) or (self.kind is float and not math.isfinite(value)):
            raise UserError(f"--{self.name}={value}: must be {described}.")
        value = self.kind(value)
        if complaint := self.spec.complaint(value):
            raise UserError(f"--{self.name}={value}: {complaint}")
        return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings, which checks its fields when it is made.

    A subclass adds the rules that span several fields.
    """

    heading: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for name, flag in self.flags().items():
            object.__setattr__(self, name, flag.checked(getattr(self, name)))

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {
            field.name: Flag(
                field.name,
                _kind(cls, field),
                field.default,
                _spec(cls, field),
            )
            for field in dataclasses.fields(cls)
        }

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """An instance from those of `values` that are this group's."""
        return cls(**{name: values[name] for name in cls.flags() if name in values})

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.flags()}


def _kind(group: type, field: dataclasses.Field) -> Any:
    """A field's type, of which `int | None` counts as int."""
    kind = typing.get_type_hints(group)[field.name] if isinstance(field.type, str) else field.type
    is_union = typing.get_origin(kind) in (types.UnionType, typing.Union)
    return typing.get_args(kind)[0] if is_union else kind


def _spec(group: type, field: dataclasses.Field) -> Spec:
    """A subclass that only changes a default keeps the flag's help and limits."""
    fields = (vars(kind).get("__dataclass_fields__", {}).get(field.name) for kind in group.__mro__)
    spec = next((x.metadata["spec"] for x in fields if x and "spec" in x.metadata), Spec())
    is_inherited = "spec" not in field.metadata
    return dataclasses.replace(spec, extension=False, inert=False) if is_inherited else spec


@dataclasses.dataclass(frozen=True)
class Assignment:
    """A flag with its typed value, and the flagfile that set it if one did."""

    name: str
    value: Any
    source: Path | None = None
    is_from_preset: bool = False
