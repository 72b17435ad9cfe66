"""Lets slow work on many files be shared among workers, by code that knows nothing of them."""

import contextlib
import contextvars
import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

Message = dict[str, Any]
"""A task or its result, made of NumPy arrays and JSON's values. It names any files as `paths`."""

Work = Callable[[Message], Message]
Mapper = Callable[[str, Work, Iterable[Message]], Iterator[Message]]

_mapper = contextvars.ContextVar[Mapper | None]("mapper", default=None)


def shared(name: str, work: Work, tasks: Iterable[Message]) -> Iterator[Message]:
    """Like `map`. Any other workers take their turns, with the work that they know by `name`."""
    mapper = _mapper.get()
    return mapper(name, work, tasks) if mapper else map(work, tasks)


def packed(value: Any) -> bytes:
    """Messages as the bytes of an .npz file, which holds no code and has checksums."""
    arrays: list[np.ndarray] = []

    def mark(array: np.ndarray) -> dict[str, str]:
        arrays.append(array)
        return {"array": f"arr_{len(arrays) - 1}"}

    text, file = json.dumps(value, default=mark).encode(), io.BytesIO()
    np.savez(file, *arrays, text=np.frombuffer(text, np.uint8), allow_pickle=False)
    return file.getvalue()


def unpacked(content: bytes) -> Any:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        text = archive["text"].tobytes()
        return json.loads(text, object_hook=lambda x: archive[x["array"]] if "array" in x else x)


@contextlib.contextmanager
def through(mapper: Mapper) -> Iterator[None]:
    token = _mapper.set(mapper)
    try:
        yield
    finally:
        _mapper.reset(token)
