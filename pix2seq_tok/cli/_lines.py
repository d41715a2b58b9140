"""Token files and answer files: JSON lines, with what it takes to read them saved beside. See docs/tokenizer.md."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from .._base.files import is_stream, replacing_all
from ..columns._annotations import Annotations, Id
from ..readers._files import naming, text_of
from ..tokenizer import _saved as saved
from ..tokenizer._tokenizer import Tokenizer
from ._options import Guard
from ._terminal import note

FORMAT, VERSIONS = "pix2seq_tok.lines", (1, 2)

Record = dict[str, Any]


class Line(msgspec.Struct, omit_defaults=True):
    """The keys that `encode` and `export` write. A user's script may add its own."""

    image_id: int | float | str | None = None
    file_name: str | None = None
    image: str | None = None
    width: int | float | None = None
    height: int | float | None = None
    tokenizer: str | None = None
    ids: list[int] | None = None
    prefix: str | None = None
    suffix: str | None = None
    class_name: str | None = None  # where the prompt asks for one class


class Category(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: Id
    name: str
    label: int
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()  # joints count from 1, as in COCO


class Meta(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Version 2 adds the names of further categories' values, and is written only where there are any."""

    format: str
    version: int
    categories: list[Category]
    value_names: dict[str, list[str]] = {}


def meta_of(categories: list[Category], value_names: dict[str, list[str]] | None = None) -> Meta:
    return Meta(FORMAT, 2 if value_names else 1, categories, value_names or {})


def categories_of(annotations: Annotations, *, raw_ids: bool = False) -> list[Category]:
    if raw_ids and not all(isinstance(i, int) and i >= 0 for i in annotations.category_ids):
        raise ValueError("--raw-ids needs category ids that are whole numbers from 0.")
    skeleton = annotations.skeleton
    joints = (skeleton.names, tuple((a + 1, b + 1) for a, b in skeleton.limbs)) if skeleton else ((), ())
    return [
        Category(category_id, name, int(category_id) if raw_ids else label, *joints)
        for label, (category_id, name) in enumerate(zip(annotations.category_ids, annotations.class_names, strict=True))
    ]


def beside(path: Path, kind: str, *, writing: bool = False) -> Path:
    """The side file: a.meta.json for a.jsonl, and a.train.meta.json for a.train.

    The first release left out any suffix, so such files are still looked for.
    """
    whole = path.suffix != ".jsonl" and (writing or Path(f"{path}.meta.json").exists())
    return path.parent / f"{path.name if whole else path.stem}.{kind}.json"


def write_lines(
    path: Path, lines: Iterable[Line], meta: Meta, guard: Guard, tokenizer: Tokenizer | Path | None
) -> None:
    """The lines with their side files. A tokenizer given as a path is its side file already."""
    sides, mark = {beside(path, "meta", writing=True): msgspec.json.format(msgspec.json.encode(meta)) + b"\n"}, None
    if isinstance(tokenizer, Tokenizer):
        document = sides[beside(path, "tokenizer", writing=True)] = saved.to_json(tokenizer._arguments())
        mark = fingerprint(document.decode())
    elif tokenizer:
        mark = fingerprint(text_of(tokenizer))
    if is_stream(path):
        note(f"{path} is not a file, so nothing is saved beside it. To decode, pass the tokenizer and the dataset.")
        sides = {}
    else:
        _refuse_sharing(path)
    guard.check(path, *sides)
    write_records(path, (msgspec.structs.replace(line, tokenizer=mark) for line in lines), sides)


def write_records(path: Path, records: Iterable[Any], sides: dict[Path, bytes]) -> None:
    """No file takes the place of an older one until all are complete."""
    with replacing_all([path, *sides]) as (file, *others):
        for record in records:
            file.write(msgspec.json.encode(record) + b"\n")
        for other, content in zip(others, sides.values(), strict=True):
            other.write(content)


def _refuse_sharing(path: Path) -> None:
    meta = beside(path, "meta", writing=True)
    if not meta.exists():
        return
    stem = meta.name.removesuffix(".meta.json")
    for other in path.parent.iterdir():
        if other != path and stem in (other.name, other.stem) and beside(other, "meta") == meta and _is_ours(other):
            raise ValueError(f"{path} would take {meta.name} from {other.name}. Choose another name, or remove that.")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2**12)
    return start.startswith(b'{"image_id":') and (b'"ids":' in start or b'"prefix":' in start)


def fingerprint(document: str) -> str:
    """Of a tokenizer's file, whatever its spacing. Each line has it, so that a stale file is noticed."""
    return hashlib.sha256(msgspec.json.encode(msgspec.json.decode(document), order="sorted")).hexdigest()[:12]


def read_records(path: Path) -> Iterator[tuple[str, Record]]:
    """Each line with the name of its place."""
    with naming(path), path.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(file, 1):
            if text.strip():
                with naming(f"line {number}"):
                    record = _record(text)
                yield f"{path}, line {number}", record


# Python's own JSON has -Infinity for a log-probability, and NaN for a value that pandas lacks.
_DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))


def _record(text: str) -> Record:
    try:
        record = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{getattr(error, 'msg', error)}. Each line must be one JSON object.") from None
    if not isinstance(record, dict):
        raise ValueError(f"expected one JSON object a line, got {text.strip()!r:.30}.")
    return record


def read_meta(path: Path) -> Meta | None:
    if not (file := beside(path, "meta")).is_file():
        return None
    with naming(file):
        document: Any = msgspec.json.decode(text_of(file), type=dict)
        if document.get("format") != FORMAT or document.get("version") not in VERSIONS:
            raise ValueError(
                f"it is {document.get('format')} version {document.get('version')}, and this release reads "
                f"{FORMAT} up to version {VERSIONS[-1]}. Upgrade pix2seq_tok to read a newer file."
            )
        return msgspec.convert(document, Meta)
