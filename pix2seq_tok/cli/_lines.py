"""Token files and answer files: JSON lines, with what it takes to read them saved beside. See docs/files.md."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from .._base.files import replacing
from ..columns._annotations import Annotations, Id
from ..readers._files import naming, text_of
from ..tokenizer import _saved as saved
from ..tokenizer._tokenizer import Tokenizer

FORMAT, VERSION = "pix2seq_tok.lines", 1


class Line(msgspec.Struct, omit_defaults=True):
    """One sequence or one answer. Other keys are passed over, so that a user's script may add its own."""

    image_id: int | float | str | None = None
    file_name: str | None = None
    image: str | None = None
    width: int | float | None = None
    height: int | float | None = None
    tokenizer: str | None = None
    ids: list[int] | None = None
    prefix: str | None = None
    suffix: str | None = None
    answer: str | None = None
    text: str | None = None


class Category(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: Id
    name: str
    label: int
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()  # joints count from 1, as in COCO


class Meta(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    categories: list[Category]


def categories_of(annotations: Annotations, *, raw_ids: bool = False) -> list[Category]:
    if raw_ids and not all(isinstance(i, int) and i >= 0 for i in annotations.category_ids):
        raise ValueError("--raw-ids needs category ids that are whole numbers from 0.")
    skeleton = annotations.skeleton
    joints = (skeleton.names, tuple((a + 1, b + 1) for a, b in skeleton.limbs)) if skeleton else ((), ())
    return [
        Category(category_id, name, int(category_id) if raw_ids else label, *joints)
        for label, (category_id, name) in enumerate(zip(annotations.category_ids, annotations.class_names, strict=True))
    ]


def beside(path: Path, kind: str) -> Path:
    return path.with_suffix(f".{kind}.json")


def write_lines(path: Path, lines: Iterable[Line], categories: list[Category], tok: Tokenizer | None = None) -> None:
    """No file takes the place of an older one until all are complete."""
    with ExitStack() as stack:
        file = stack.enter_context(replacing(path))
        meta = msgspec.json.encode(Meta(FORMAT, VERSION, categories))
        stack.enter_context(replacing(beside(path, "meta"))).write(msgspec.json.format(meta) + b"\n")
        mark = None
        if tok:
            document = saved.to_json(tok._arguments())
            stack.enter_context(replacing(beside(path, "tokenizer"))).write(document)
            mark = fingerprint(document.decode())
        for line in lines:
            line.tokenizer = mark
            file.write(msgspec.json.encode(line) + b"\n")


def fingerprint(document: str) -> str:
    """Of a tokenizer's file, whatever its spacing. Each line has it, so that a stale file is noticed."""
    return hashlib.sha256(msgspec.json.encode(msgspec.json.decode(document), order="sorted")).hexdigest()[:12]


def read_lines(path: Path) -> Iterator[tuple[str, Line]]:
    """Each line with the name of its place."""
    decoder = msgspec.json.Decoder(Line, strict=False)
    with naming(path), path.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(file, 1):
            if text.strip():
                with naming(f"line {number}"):
                    line = decoder.decode(text)
                yield f"{path}, line {number}", line


def read_categories(path: Path) -> list[Category] | None:
    if not (file := beside(path, "meta")).is_file():
        return None
    with naming(file):
        document: Any = msgspec.json.decode(text_of(file), type=dict)
        if (document.get("format"), document.get("version")) != (FORMAT, VERSION):
            raise ValueError(
                f"it is {document.get('format')} version {document.get('version')}, and this release reads "
                f"{FORMAT} version {VERSION}. Upgrade pix2seq_tok to read a newer file."
            )
        return msgspec.convert(document, Meta).categories
