"""A hash of the code in a user's own classes and functions, so that a run notices an edit."""

import ast
import hashlib
import inspect
import re
import sys
import textwrap
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

_LIBRARIES = {"remixmatch_tf", "keras", "keras_hub", "tensorflow", "numpy", "scipy"}
_CONSTANTS = (bool, int, float, str, bytes, type(None))


def code_digest(code: Iterable[Any]) -> str:
    """Empty if all of it is a library's. Comments, docstrings and line numbers don't count."""
    seen: set[int] = set()
    facts = [fact for each in dict.fromkeys(code) for fact in _facts(each, seen)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:8] if facts else ""


def are_comparable(before: str, now: str) -> bool:
    """Whether both are hashes as `code_digest` makes them."""
    return all(re.fullmatch("[0-9a-f]{8}", each) for each in (before, now))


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
    names = [name for code in _nested(function.__code__) for name in code.co_names]
    try:
        yield _source(function)
    except (OSError, SyntaxError):  # Python keeps no source of what exec or its prompt was given
        constants = [x for x in function.__code__.co_consts if x != function.__doc__]
        yield from _facts((*names, *constants), seen)
    yield from _facts((function.__defaults__, *(function.__kwdefaults__ or {}).values()), seen)
    outer = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    for name in dict.fromkeys([*names, *function.__code__.co_freevars]):
        value = outer.get(name)
        if isinstance(value, types.ModuleType):  # as in `helpers.sharpen(x)`
            own = (vars(value).get(each) for each in names)
            value = tuple(each for each in own if _is_users(each))
        if value is not None:
            yield from _facts(value, seen)


def _source(function: types.FunctionType) -> str:
    """A notebook keeps the source of its functions, though not that of its classes."""
    # Under an `if`, a method parses whatever its indentation.
    tree = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(function), " "))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
