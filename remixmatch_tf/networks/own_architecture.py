"""--arch=FILE.py:function, whose keyword parameters become flags."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import keras

from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.support import own_code
from remixmatch_tf.support.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnArchitecture(Architecture):
    """A subclass has a field for each of its function's `parameters`."""

    function: ClassVar[Callable[..., keras.Model]]
    parameters: ClassVar[tuple[str, ...]]

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """A flagfile's settings for a built-in network must not reach the trainer."""
        return super().pick({x: values[x] for x in ("arch", *cls.parameters) if x in values})

    def idle_flags(self) -> set[str]:
        return self.flags().keys() - {"arch", *self.parameters}

    def fitted(self, image_shape: tuple[int, int, int]) -> Self:
        return self

    def build(self, image_shape: tuple[int, int, int], class_count: int) -> keras.Model:
        options = {name: getattr(self, name) for name in self.parameters}
        return type(self).function(image_shape, class_count, **options)


def architecture_kind(arch: Any) -> type[Architecture]:
    """The group of settings that goes with this value of --arch."""
    source = own_code.spelled(arch)
    return _kind_for(own_code.load(source, "arch")) if own_code.is_source(source) else Architecture


@functools.cache
def _kind_for(function: Callable[..., keras.Model]) -> type[OwnArchitecture]:
    signature = inspect.signature(function, eval_str=True)
    try:
        signature.bind("image shape", "class count")
    except TypeError:
        raise UserError(
            f"--arch: {function.__name__} must take the image shape and the number of classes. "
            "Give any further parameter a default."
        ) from None
    fields = [
        (x.name, type(x.default) if x.annotation is x.empty else x.annotation, x.default)
        for x in list(signature.parameters.values())[2:]
        if isinstance(x.default, int | float | str | None)
    ]
    return dataclasses.make_dataclass(
        "OwnArchitecture",
        fields,
        bases=(OwnArchitecture,),
        namespace={"function": function, "parameters": tuple(name for name, _, _ in fields)},
        frozen=True,
        kw_only=True,
    )
