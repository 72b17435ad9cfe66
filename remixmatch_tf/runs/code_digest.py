"""A hash of the code in a user's own algorithm and layers, so that a run notices an edit."""

import hashlib
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_LIBRARIES = {"remixmatch_tf", "keras", "keras_hub", "tensorflow", "numpy", "scipy"}
_CONSTANTS = (bool, int, float, str, bytes, type(None))


def code_digest(classes: Iterable[type]) -> str:
    """Empty if every class is a library's. Comments, docstrings and line numbers don't count.

    Classes written in a notebook have no source file, so this hashes bytecode. Another version of
    Python compiles the same source differently, and the hash therefore begins with the version.
    """
    seen: set[int] = set()
    facts = [fact for kind in dict.fromkeys(classes) for fact in _facts(kind, seen)]
    if not facts:
        return ""
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:8]
    return f"{sys.version_info.major}.{sys.version_info.minor}:{digest}"


def are_comparable(first: str, second: str) -> bool:
    """Whether the same version of Python made both hashes."""
    return first.partition(":")[0] == second.partition(":")[0]


def _facts(value: Any, seen: set[int]) -> Iterator[Any]:
    """The code of a class or function, with the user's helpers and constants that it names."""
    if isinstance(value, _CONSTANTS):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from _facts(each, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield repr(value.tolist())
    elif isinstance(value, list | dict) and id(value) not in seen:
        seen.add(id(value))
        yield from _facts(tuple(value.items() if isinstance(value, dict) else value), seen)
    elif isinstance(value, property):
        yield from _facts(value.fget, seen)
    elif callable(value) or isinstance(value, classmethod):
        value = inspect.unwrap(value)
        if id(value) not in seen and _is_users(value):
            seen.add(id(value))
            facts = _class_facts if isinstance(value, type) else _function_facts
            yield from facts(value, seen)


def _is_users(value: Any) -> bool:
    if not isinstance(value, type | types.FunctionType):
        return False
    package = (value.__module__ or "").partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def _class_facts(kind: type, seen: set[int]) -> Iterator[Any]:
    # A field's value is recorded as a setting, so its default is no part of the code.
    fields = getattr(kind, "__dataclass_fields__", {})
    for name, member in sorted(vars(kind).items()):
        is_written = name in ("__init__", "__call__") and not fields
        if is_written or not (name.startswith("__") or name in fields):
            yield from _facts(member, seen)
    for base in kind.__bases__:
        yield from _facts(base, seen)


def _function_facts(function: types.FunctionType, seen: set[int]) -> Iterator[Any]:
    names: list[str] = []
    for code in _nested(function.__code__):
        names += code.co_names
        yield code.co_code, code.co_names
        for constant in code.co_consts:
            if constant != function.__doc__:
                ordered = isinstance(constant, frozenset)
                yield from _facts(repr(sorted(constant, key=repr)) if ordered else constant, seen)
    yield from _facts((function.__defaults__, *(function.__kwdefaults__ or {}).values()), seen)
    outer = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    for name in dict.fromkeys([*names, *function.__code__.co_freevars]):
        value = outer.get(name)
        if isinstance(value, types.ModuleType):  # as in `helpers.sharpen(x)`
            own = (vars(value).get(each) for each in names)
            value = tuple(each for each in own if _is_users(each))
        if value is not None:
            yield from _facts(value, seen)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
