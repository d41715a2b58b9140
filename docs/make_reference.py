"""Write docs/reference.md from the signatures and docstrings: python docs/make_reference.py"""

import dataclasses
import importlib
import inspect
import pkgutil
import types
import typing
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pix2seq_tok

HEAD = """# Reference

Every public name, with its types, its defaults and the first paragraph of its docstring. `help()` shows the rest:
arguments, results, errors and examples. An argument without a type takes several, such as lists, arrays and tensors.
`array` is a NumPy array, and `path` is a string or a `Path`. `python docs/make_reference.py` writes this page.

The [everyday names](#everyday-names) come first. You need the [hooks](#hooks-for-a-geometry-of-your-own) only to
[add a geometry](objects.md).
"""

# What these modules hand out is a hook, and so are the two names below, unless the name is an everyday one.
HOOK_MODULES = {"pix2seq_tok.columns", "pix2seq_tok.fields", "pix2seq_tok.grammar"}
HOOK_NAMES = {"Field", "Slot"}
EVERYDAY_NAMES = {"Batch", "Categories", "Difficult", "FileAreas", "RleMasks", "Skeleton", "TrackIds"}
INNER_BASES = {"Pointer"}  # its methods are for the packaged model
LONGEST_DEFAULT = 40  # characters


def type_name(annotation: Any) -> str:
    """A type as a reader would write it, and the same under every version of Python and NumPy."""
    if isinstance(annotation, str):
        return annotation
    if isinstance(annotation, typing.ForwardRef):
        return annotation.__forward_arg__
    if isinstance(annotation, list):  # the arguments of a Callable
        return f"[{', '.join(map(type_name, annotation))}]"
    if annotation in (None, type(None), Ellipsis):
        return "..." if annotation is Ellipsis else "None"

    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Literal:
        return " | ".join(map(value_name, arguments))
    if origin in (typing.Union, types.UnionType):
        names = dict.fromkeys(map(type_name, arguments))
        if "path" in names:
            names.pop("str", None)
        return " | ".join(names)
    name = (origin or annotation).__name__
    if name in ("ndarray", "NDArray"):
        return "array"
    if name == "PathLike":
        return "path"
    return f"{name}[{', '.join(map(type_name, arguments))}]" if arguments else name


def value_name(value: Any) -> str:
    text = f'"{value}"' if isinstance(value, str) and value.isprintable() else repr(value)
    return "..." if len(text) > LONGEST_DEFAULT or text.startswith("<") else text


def parameter_list(parameters: list[inspect.Parameter]) -> Iterator[str]:
    keywords_begun = False
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not keywords_begun:
            yield "*"
        keywords_begun = parameter.kind in (parameter.VAR_POSITIONAL, parameter.KEYWORD_ONLY)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        typed = parameter.annotation not in (parameter.empty, Any)
        text = stars + parameter.name + (f": {type_name(parameter.annotation)}" if typed else "")
        if parameter.default is not parameter.empty:
            text += (" = " if typed else "=") + value_name(parameter.default)
        yield text


def summary(value: Any) -> str:
    docstring = inspect.cleandoc(value.__doc__ or "")
    if isinstance(value, type) and docstring.startswith(f"{value.__name__}("):  # made up by dataclass or NamedTuple
        return ""
    return " ".join(docstring.split("\n\n")[0].split())


def entry(name: str, value: Any) -> str:
    if not callable(value):
        return f"`{name}`"
    try:
        signature = inspect.signature(value)
    except ValueError:  # an exception class
        return f"`{name}` {summary(value)}"
    parameters = [one for one in signature.parameters.values() if one.name != "self" and not one.name.startswith("_")]
    call = f"{name}({', '.join(parameter_list(parameters))})"
    if not isinstance(value, type) and signature.return_annotation not in (signature.empty, None, Any):
        call += f" -> {type_name(signature.return_annotation)}"
    return f"`{call}` {summary(value)}".rstrip()


def members(kind: type, public: list[Any]) -> Iterator[str]:
    """The methods and properties of a class, but for those that are listed under a base class."""
    listed_bases = [base for base in kind.__mro__[1:] if base in public or not base.__module__.startswith("pix2seq")]
    listed_bases += [base for base in kind.__mro__[1:] if base.__name__ in INNER_BASES]
    names = dict.fromkeys(name for base in kind.__mro__ if base not in listed_bases for name in vars(base))
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in names:
        if name.startswith("_") or name in fields or any(hasattr(base, name) for base in listed_bases):
            continue
        value = inspect.getattr_static(kind, name)
        if isinstance(value, property | cached_property):
            yield f"  - `.{name}` {summary(value)}".rstrip()
        elif inspect.isroutine(getattr(kind, name)):
            yield f"  - {entry(f'.{name}', getattr(kind, name))}"


def public_names() -> Iterator[tuple[types.ModuleType, str, Any]]:
    """Each value in an `__all__`, once, with its module and name. The top level comes first."""
    submodules = [one.name for one in pkgutil.iter_modules(pix2seq_tok.__path__) if not one.name.startswith("_")]
    seen = set()
    for module in [pix2seq_tok, *(importlib.import_module(f"pix2seq_tok.{name}") for name in sorted(submodules))]:
        for name in getattr(module, "__all__", []):
            value = getattr(module, name)
            if not inspect.ismodule(value) and id(value) not in seen:
                seen.add(id(value))
                yield module, name, value


def page() -> str:
    names = list(public_names())
    classes = [value for _, _, value in names if isinstance(value, type)]
    everyday: dict[str, list[str]] = {}
    hooks: dict[str, list[str]] = {}
    for module, name, value in names:
        is_hook = name in HOOK_NAMES or (module.__name__ in HOOK_MODULES and name not in EVERYDAY_NAMES)
        entries = (hooks if is_hook else everyday).setdefault(module.__name__, [])
        entries.append(f"- {entry(name, value)}")
        if isinstance(value, type):
            entries += members(value, classes)

    lines = [HEAD]
    for title, modules in (("Everyday names", everyday), ("Hooks for a geometry of your own", hooks)):
        lines.append(f"## {title}\n")
        for module_name, entries in modules.items():
            lines += [f"### {module_name}\n", *entries, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
