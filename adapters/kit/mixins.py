"""Override methods of an object that exists already, whichever subclass it has."""

from functools import cache
from typing import TypeVar

T = TypeVar("T")


def mix_in(mixin: type, target: T) -> T:
    if not isinstance(target, mixin):
        base: type = type(target)
        object.__setattr__(target, "__class__", _subclass(mixin, base))
    return target


@cache
def _subclass(mixin: type, base: type) -> type:
    # Under the base's name, which frameworks put in events, spans and checkpoints.
    return type(base.__name__, (mixin, base), {"__module__": base.__module__})
