"""Short start-up: a mail server starts one process for each message."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any


@cache
def import_typer() -> None:
    """Import typer without the modules that it needs only for errors, help and conversion."""
    previous_mode = sys.get_lazy_imports()
    # The mode is not left on: turbohtml's extension crashes if its package imports lazily.
    sys.set_lazy_imports("all")
    try:
        import_module("typer.main")
        core: Any = import_module("typer.core")
        # This hook is not typer's public API. If it is removed, start-up is only slower.
        with suppress(AttributeError):
            core.build_runtime_param = partial(_DeferredCoercion, core.build_runtime_param)
    finally:
        sys.set_lazy_imports(previous_mode)


class _DeferredCoercion:
    """Passes strings and absent values through, and leaves all others to typer.

    Typer coerces every value with pydantic, which takes as long to import as numpy.
    """

    def __init__(self, build_coercion: Callable[[Any], Any], type_descriptor: Any) -> None:
        self._build_coercion = partial(build_coercion, type_descriptor)
        self._annotation = getattr(type_descriptor, "validation_annotation", None)

    def coerce(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if value is None or (self._annotation is str and isinstance(value, str)):
            return value
        if self._annotation == list[str] and isinstance(value, list | tuple):
            return list(value)
        return self._build_coercion().coerce(value, *args, **kwargs)
