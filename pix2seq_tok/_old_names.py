"""Pickles name the private module that a class was in when they were made. Those names stay loadable here."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# Where to find what each module held.
_MOVED = {
    "_layout.fields": "",
    "_tokenizer.encoded": "",
    "_tokenizer.explain": "tokenizer._explain",
    "_tokenizer.tokenizer": "",
    "_uses.generation": "",
    "_uses.noise": "",
    "_uses.round_trip": "metrics._round_trip",
    "_uses.scores": "",
    "_uses.training": "training._targets",
    "_values.annotations": "columns._annotations",
    "_values.errors": "_base.errors",
    "_values.objects": "",
    "_values.quantizer": "",
    "_values.rings": "columns._rings",
    "_values.skeleton": "columns._skeleton",
    "_values.text_codec": "_base.text_codec",
    "_values.vocab": "",
}


def _find(module: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__package__}.{module}".rstrip(".")), name)


def keep_loadable() -> None:
    for old, new in _MOVED.items():
        for name in (f"{__package__}.{old.partition('.')[0]}", f"{__package__}.{old}"):
            module = sys.modules.setdefault(name, ModuleType(name))
        vars(module)["__getattr__"] = partial(_find, new)
