"""A class or a function of the user's, which a flag names as FILE.py:NAME."""

import functools
import importlib.util
import inspect
import linecache
import os
import re
import sys
import types
from pathlib import Path
from typing import Any

from remixmatch_tf.support.errors import UserError, did_you_mean

CODE_FLAGS = ("algorithm", "arch", "strong")

_FORM = re.compile(r"(.+\.py):(\w+)")
_HANDED_OVER = "<program>.py"  # stands for the file of a function that a Python call was given

_sources: dict[Any, str] = {}
_handed_over: dict[str, Any] = {}


def is_source(value: Any) -> bool:
    return isinstance(value, str) and bool(_FORM.fullmatch(value))


def file_of(source: str) -> str:
    return source.rpartition(":")[0]


def name_of(source: str) -> str:
    return source.rpartition(":")[2]


def spelled(value: Any) -> Any:
    """Gives a source an absolute path, and a program's function a source."""
    if callable(value):
        if not isinstance(inspect.unwrap(value), types.FunctionType):
            raise UserError(f"{value!r} is no plain function. Call it from one, and give that.")
        source = f"{_HANDED_OVER}:{value.__name__.strip('<>')}"
        _handed_over[source] = value
        return source
    if not is_source(value) or file_of(value) == _HANDED_OVER:
        return value
    return f"{os.path.abspath(os.path.expanduser(file_of(value)))}:{name_of(value)}"


def source_of(loaded: Any) -> str:
    """The flag's value from which this came; empty if it was not loaded from a file."""
    return _sources.get(loaded, "")


def load(source: str, flag: str) -> Any:
    """Runs the file once. An edit has no effect until `reread`."""
    source = spelled(source)
    if source in _handed_over:
        return _handed_over[source]
    file, name = file_of(source), name_of(source)
    if file == _HANDED_OVER:
        raise UserError(f"--{flag} was the function {name} of a Python program. Run that program.")
    try:
        text = _text(file)
    except OSError as error:
        raise UserError(f"--{flag}: {file}: {error.strerror}. Check the path.") from error
    module = _executed(file, text)
    if not callable(loaded := getattr(module, name, None)):
        known = [each for each, value in vars(module).items() if callable(value)]
        raise UserError(
            f"--{flag}: {file} has no class or function {name}. Name one that it defines."
            + did_you_mean(name, known)
        )
    _sources[loaded] = source
    return loaded


def reread() -> None:
    """A job calls this as it starts, and then keeps its code while the user goes on editing."""
    _text.cache_clear()


@functools.cache
def _text(file: str) -> str:
    text = importlib.util.decode_source(Path(file).read_bytes())
    # Tracebacks and the code's hash then read this text too, and not the file.
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    return text


@functools.cache
def _executed(file: str, text: str) -> types.ModuleType:
    """A fault in the file keeps its traceback, which is what its author needs."""
    name = f"own_code_{_executed.cache_info().misses}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if os.path.dirname(file) not in sys.path:  # so that it can import the files beside it
        sys.path.append(os.path.dirname(file))
    exec(compile(text, file, "exec"), vars(module))
    return module
