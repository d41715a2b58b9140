"""Write docs/reference.md from the docstrings: python docs/make_reference.py"""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODULES = "columns fields grammar presets compat readers scenes data nn model metrics coco formats text draw tiling geo"
HEAD = """# Reference

Every public name, with the first paragraph of its docstring. `help()` shows the rest, with defaults and examples.
`python docs/make_reference.py` writes this page.
"""


def entry(name: str, value: Any) -> str:
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split()) if callable(value) else ""
    try:
        parameters = [p for p in inspect.signature(value).parameters.values() if re.match("(?!self$|_)", p.name)]
    except (TypeError, ValueError):
        return f"`{name}` {summary}".rstrip()
    marks = {inspect.Parameter.KEYWORD_ONLY: "{}=", inspect.Parameter.VAR_KEYWORD: "**{}"}
    return f"`{name}({', '.join(marks.get(p.kind, '{}').format(p.name) for p in parameters)})` {summary}".rstrip()


def members(kind: type) -> Iterator[str]:
    """Those that the class brings in. One that it overrides stands under its base, if that is public."""
    for base in kind.__mro__:
        if base is not kind and base.__name__ != "Store":
            continue
        for name, value in vars(base).items():
            inherited = base is kind and any(hasattr(parent, name) for parent in kind.__bases__)
            if name.startswith("_") or inherited:
                continue
            if isinstance(value, property) or type(value).__name__ == "cached_property":
                yield f"  - `.{name}` {' '.join((value.__doc__ or '').split())}".rstrip()
            elif inspect.isroutine(getattr(kind, name)):
                yield f"  - {entry(f'.{name}', getattr(kind, name))}"


def page() -> str:
    lines, seen = [HEAD], {}
    for title in ["pix2seq_tok", *(f"pix2seq_tok.{name}" for name in [*MODULES.split(), "permutation"])]:
        module = importlib.import_module(title)
        lines += [f"## {title}\n"]
        for name, value in ((name, getattr(module, name)) for name in module.__all__):
            if not inspect.ismodule(value) and seen.setdefault(id(value), title) == title:
                lines += [f"- {entry(name, value)}", *(members(value) if isinstance(value, type) else ())]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
