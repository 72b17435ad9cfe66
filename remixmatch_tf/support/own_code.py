"""A class or a function of the user's, which a flag names as FILE.py:NAME."""

import functools
import importlib.util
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
    if isinstance(value, types.FunctionType):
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
    """Runs the file, unless this process has done so since its last edit."""
    source = spelled(source)
    if source in _handed_over:
        return _handed_over[source]
    file, name = file_of(source), name_of(source)
    if file == _HANDED_OVER:
        raise UserError(f"--{flag} was the function {name} of a Python program. Run that program.")
    try:
        text = Path(file).read_bytes()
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


@functools.cache
def _executed(file: str, text: bytes) -> types.ModuleType:
    """A fault in the file keeps its traceback, which is what its author needs."""
    name = f"own_code_{_executed.cache_info().misses}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if os.path.dirname(file) not in sys.path:  # so that it can import the files beside it
        sys.path.append(os.path.dirname(file))
    exec(compile(text, file, "exec"), vars(module))
    return module
