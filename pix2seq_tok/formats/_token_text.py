"""A Tokenizer as a format: its ids as the text that a language model writes once `text.add_tokens` has named them."""

import re
from functools import lru_cache
from itertools import groupby

import numpy as np

from .._base.checks import Ints
from .._base.errors import Problem
from ..columns import Objects
from ..grammar import CLASS, COORD, TEXT
from ..tokenizer import Tokenizer, find_records, many_rows, read_objects, without_noise
from ._answer import UNCLOSED_REASONING, answer_of
from ._syntax import TAG

_TOKEN = re.compile(r"(<p2s_[^<>]*>)")
_UNKNOWN_ID = -1


def token_names(tok: Tokenizer) -> dict[int, list[str]]:
    """For each kind of token but text, the names of its ids in a language model, such as `<p2s_bin_7>`."""
    book = tok._plan.book
    names = {}
    for kind in sorted(book.first.keys() - {TEXT}, key=book.first.__getitem__):
        attribute, key = book.vocab_key(kind)  # as in a Vocab: ("bos", ""), or ("markers", "detect")
        stem = f"{attribute.removesuffix('s')}_{key}" if key else attribute
        stem = {COORD: "bin", CLASS: "class"}.get(kind, stem)
        if book.is_range(kind):
            names[kind] = [f"<p2s_{stem}_{i}>" for i in range(book.length(kind))]
        else:
            names[kind] = [f"<p2s_{stem}>"]
    return names


@lru_cache(16)
def _vocabulary(tok: Tokenizer) -> tuple[dict[str, int], dict[int, str]]:
    """The id of each name, and the name of each id. An id that is both EOS and PAD is named as EOS."""
    first_ids = tok._plan.book.first
    ids = {name: first_ids[kind] + i for kind, names in token_names(tok).items() for i, name in enumerate(names)}
    names = {token: name for name, token in ids.items()}
    names[tok.eos_id] = "<p2s_eos>"
    return ids, names


def write_token_text(objects: Objects, tok: Tokenizer) -> str:
    """The sequence from BOS to EOS. The tokens of a `Text` field are written as the text that they spell."""
    codec = tok._plan.text
    for index, text in enumerate(objects.texts or () if codec else ()):
        if tag := TAG.search(text):
            raise ValueError(f"object {index}: a model would not read {tag[0]} in {text!r:.60} as text. Rename it.")
    names = _vocabulary(tok)[1]
    parts = []
    for is_named, run in groupby(tok.encode(objects).ids.tolist(), key=names.__contains__):
        if is_named:
            parts += [names[token] for token in run]
        elif codec:
            parts.append(codec._backend.decode([token - tok._plan.book.first[TEXT] for token in run]))
    return "".join(parts)


def read_token_text(reply: str, tok: Tokenizer, width: float, height: float) -> Objects:
    """The complete objects, with their spans in the reply. Faults are in `.problems`, at their characters."""
    text, unclosed_at = answer_of(reply)
    ids, spans = _tokenized(text, tok)
    parsed = find_records(tok._plan, *many_rows([ids]), "skip", named=False)
    parsed = without_noise(tok._plan, parsed)
    [objects] = read_objects(tok._plan, parsed._replace(problems=[]), width, height)
    starts = spans[parsed.records[:, 0], 0]
    stops = spans[parsed.records[:, 1] - 1, 1]
    objects = objects.replace(spans=np.column_stack([starts, stops]))

    faults = []
    if unclosed_at is not None:
        faults.append((unclosed_at, UNCLOSED_REASONING))
    elif not ids:
        faults.append((0, "found none of the tokenizer's tokens. Check that special tokens were kept"))
    for _, problem in parsed.problems if ids else ():
        start, stop = spans[problem.position].tolist() if problem.position < len(ids) else (len(text), len(text))
        if start < stop and ids[problem.position] == _UNKNOWN_ID:
            faults.append((start, f"{text[start:stop]!r:.60} is none of the tokenizer's tokens"))
        else:
            faults.append((start, f"token {problem}"))
    objects.problems.extend(Problem(start, f"character {start}: {message}") for start, message in faults)
    return objects


def _tokenized(text: str, tok: Tokenizer) -> tuple[list[int], Ints]:
    """The ids of a text, and the (tokens, 2) span of each. All the tokens of a stretch of text have its span."""
    known = _vocabulary(tok)[0]
    codec = tok._plan.text
    pieces = _TOKEN.split(text)  # text and tokens in turn
    if len(pieces) == 1:
        return [], np.zeros((0, 2), np.int64)

    # What stands before the sequence is prose, unless BOS was part of the prompt and a record may start with text.
    starts_with_text = codec is not None and known.get(pieces[1]) != tok.bos_id
    first = pieces[0].lstrip() if starts_with_text else ""
    position = len(pieces[0]) - len(first)
    ids: list[int] = []
    spans = []
    for index, piece in enumerate([first, *pieces[1:]]):
        if index % 2:
            tokens = [known.get(piece, _UNKNOWN_ID)]
        elif not piece.strip():  # some decoders put spaces between tokens
            tokens = []
        elif codec:
            valid = piece.encode(errors="replace").decode()  # a reply may be cut inside a surrogate pair
            tokens = [token + tok._plan.book.first[TEXT] for token in next(codec._pieces([valid]))]
        else:
            tokens = [_UNKNOWN_ID]
        ids += tokens
        spans += [(position, position + len(piece))] * len(tokens)
        position += len(piece)
    return ids, np.array(spans, np.int64)
