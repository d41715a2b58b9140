"""The options of encoding, declared once for every function that takes them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, TypeVar, get_args

from .._base.checks import check_int, one_of
from .._base.padding import Padding, PadLength, PadSide

Order = Literal["given", "reverse", "random", "area", "raster", "distance"]
F = TypeVar("F", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    """The training choices of one call. `Tokenizer.encode` documents them."""

    order: Order
    max_objects: int | None
    max_tokens: int | None
    truncation: Literal["head", "random"]
    out_of_range: Literal["clip", "drop", "raise"]
    winding: Literal["given", "clockwise", "counterclockwise"]
    first_vertex: Literal["given", "top_left", "random"]
    max_vertices: int | None


class BatchOptions(Options, total=False):
    padding: PadLength
    pad_side: PadSide
    pad_to_multiple_of: int | None


_PADDING: dict[str, Any] = {"padding": "longest", "pad_side": "right", "pad_to_multiple_of": None}
_LEAST = {"max_objects": 0, "max_tokens": 2, "max_vertices": 3}
_CHOICES = {name: get_args(kind) for name, kind in Options.__annotations__.items() if name not in _LEAST}
_DEFAULTS = {name: _CHOICES[name][0] if name in _CHOICES else None for name in Options.__annotations__}


def padder_from(options: Any) -> Padding:
    """Takes the options of padding out of the dict."""
    return Padding(*(options.pop(name, default) for name, default in _PADDING.items()))


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """With the defaults filled in: the first choice, or no limit."""
    for name, value in options.items():
        if name in _CHOICES:
            if type(value) is not str or value not in _CHOICES[name]:
                one_of(name, value, _CHOICES[name])
        elif name not in _LEAST:
            raise TypeError(f"Got an unexpected keyword argument {name!r}. Encoding takes: {', '.join(_DEFAULTS)}.")
        elif value is not None:
            check_int(name + ", which counts BOS and EOS," * (name == "max_tokens"), value, _LEAST[name])
    return {**_DEFAULTS, **options}


def spelt_out(declared: type, **defaults: Any) -> Callable[[F], F]:
    """Decorator: `help()` and `inspect.signature` show each option in place of `**options`."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        values = {**_DEFAULTS, **_PADDING, **defaults}
        options = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=values[name], annotation=kind)
            for name, kind in declared.__annotations__.items()
        ]
        function.__signature__ = signature.replace(parameters=[*signature.parameters.values()][:-1] + options)  # type: ignore[attr-defined]
        return function

    return decorate
