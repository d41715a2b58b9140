"""Starting from an earlier run, whose classes and layout may differ."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import torch

from ..tokenizer import Tokenizer
from ._network import Network
from ._settings import Settings

_SHAPE = ("form", "encoder", "stages", "dim", "layers", "window", "crop_size")
_KEPT = ("image_size", "frozen_stages", "tile", "bands")  # unless the config sets them


def inherited(earlier: Settings, train: dict[str, Any]) -> dict[str, Any]:
    """A config's `train` section, with the shape of the earlier network and the sizes that it is used to."""
    own = msgspec.to_builtins(earlier)
    for key in (*_SHAPE, *["image_size"] * (earlier.form == 1)):
        if key in train and msgspec.json.encode(train[key]) != msgspec.json.encode(own[key]):
            raise ValueError(f"The run to start from has {key}: {own[key]}, and it cannot change. Leave {key} out.")
    return {key: own[key] for key in (*_SHAPE, *_KEPT) if own[key] is not None} | train


@torch.no_grad()
def transfer(earlier: Network, earlier_classes: Sequence[str], network: Network, classes: Sequence[str]) -> None:
    """Copy the weights. A row that stands for a token or a slot goes by its name, and new ones stay as they began."""
    rows: dict[str, Callable[[Tokenizer, Sequence[str]], list[Any]]] = {
        "decoder.tokens.": _token_names,
        "decoder.head.others.": _logit_names,
        "decoder.head.slot": lambda tok, _: _slot_names(tok),
    }
    weights = network.state_dict()
    for name, old in earlier.state_dict().items():
        names_of = next((names for prefix, names in rows.items() if name.startswith(prefix)), None)
        if names_of is None:
            weights[name].copy_(old)
            continue
        old_rows = {key: row for row, key in enumerate(names_of(earlier.tok, earlier_classes))}
        for row, key in enumerate(names_of(network.tok, classes)):
            if key in old_rows:
                weights[name][row] = old[old_rows[key]]


def _token_names(tok: Tokenizer, classes: Sequence[str]) -> list[Any]:
    """For each id, a name that it keeps in a tokenizer with other classes or other fields."""
    names: list[Any] = [None] * tok.vocab_size
    for slot in tok.slots:
        for number, token in enumerate(slot.ids):
            is_class = slot.source == "classes" and number < len(classes)
            names[token] = (slot.source, slot.key, classes[number].casefold() if is_class else number)
    for name, token in {"pad": tok.pad_id, "eos": tok.eos_id, "bos": tok.bos_id}.items():
        names[token] = name
    return names


def _slot_names(tok: Tokenizer) -> list[Any]:
    """The first vertices of a ring have slots of their own, under one name. So each name is numbered."""
    counts: Counter[Any] = Counter()
    names = []
    for slot in tok.slots:
        name = (slot.column, slot.name, slot.source)
        counts[name] += 1
        names.append((name, counts[name]))
    return names


def _logit_names(tok: Tokenizer, classes: Sequence[str]) -> list[Any]:
    """The same for the head's outputs, in which all the bins share one."""
    bins = tok.slots[tok.slots.first_position[0]].ids
    return [name for token, name in enumerate(_token_names(tok, classes)) if token not in bins[1:]]
