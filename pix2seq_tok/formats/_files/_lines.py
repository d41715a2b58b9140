"""Files of JSON lines, and the side files that say how to read them. docs/tokenizer.md describes the format."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..._base.errors import naming
from ..._base.files import is_stream, replacing_all
from ..._base.outputs import Guard
from ...columns import Annotations, Id
from ...tokenizer import Tokenizer, tokenizer_json

FORMAT = "pix2seq_tok.lines"
VERSIONS = (1, 2)

Record = dict[str, Any]

_FINGERPRINT_DIGITS = 12
_HEAD_BYTES = 2**12
# Python's own JSON has -Infinity for a log-probability, and NaN for a value that pandas lacks.
_DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))


class Line(msgspec.Struct, omit_defaults=True):
    """The keys of a token file, and of an export that is not for a trainer. A user's script may add its own."""

    image_id: int | float | str | None = None
    file_name: str | None = None
    image: str | None = None
    width: int | float | None = None
    height: int | float | None = None
    tokenizer: str | None = None  # its fingerprint
    ids: list[int] | None = None
    prefix: str | None = None
    suffix: str | None = None
    class_name: str | None = None  # where the prompt asks for one class or one text
    click_targets: str | None = None  # for TRL alone, where points stand for shapes


WRITTEN_KEYS = {*Line.__struct_fields__, "prompt", "completion", "solution", "messages", "images"}


class Category(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    id: Id
    name: str
    label: int  # as the tokenizer writes it
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()  # joints count from 1, as in COCO


ANY_CLASS = Category(0, "object", 0)  # the one category of a file that does not tell the classes apart


class Meta(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Version 2 adds the names of further categories' values, and is written only where there are any."""

    format: str
    version: int
    categories: list[Category]
    value_names: dict[str, list[str]] = {}


def meta_of(annotations: Annotations, columns: Iterable[str] = (), *, raw_ids: bool = False) -> Meta:
    """The dataset's classes, and the names of the values in these columns. `raw_ids` makes each id its label."""
    if raw_ids and not all(isinstance(i, int) and i >= 0 for i in annotations.category_ids):
        raise ValueError("raw_ids=True needs category ids that are whole numbers from 0.")
    skeleton = annotations.skeleton
    joints = skeleton.names if skeleton else ()
    limbs = tuple((start + 1, end + 1) for start, end in skeleton.limbs) if skeleton else ()
    categories = [
        Category(category_id, name, int(category_id) if raw_ids else label, joints, limbs)
        for label, (category_id, name) in enumerate(zip(annotations.category_ids, annotations.class_names, strict=True))
    ]
    value_names = {column: annotations.value_names[column] for column in columns if column in annotations.value_names}
    return Meta(FORMAT, 2 if value_names else 1, categories, value_names)


def side_file(path: Path, kind: str, *, writing: bool = False) -> Path:
    """a.meta.json for a.jsonl, and a.train.meta.json for a.train.

    The first release left out any suffix, so such files are still looked for.
    """
    keeps_suffix = path.suffix != ".jsonl" and (writing or Path(f"{path}.meta.json").exists())
    return path.parent / f"{path.name if keeps_suffix else path.stem}.{kind}.json"


def fingerprint(document: bytes) -> str:
    """Of a tokenizer's file, whatever its spacing. Each line has it, so that a stale file is noticed."""
    parsed = msgspec.json.decode(document.decode("utf-8-sig"))
    return hashlib.sha256(msgspec.json.encode(parsed, order="sorted")).hexdigest()[:_FINGERPRINT_DIGITS]


def write_lines(
    path: Path, lines: Iterable[Line], meta: Meta, guard: Guard, tokenizer: Tokenizer | Path | None
) -> list[Path]:
    """Write the lines with their side files, and return all their paths. A tokenizer's own file is left as it is."""
    side_files = {side_file(path, "meta", writing=True): msgspec.json.format(msgspec.json.encode(meta)) + b"\n"}
    mark = None
    if tokenizer is not None:
        target = side_file(path, "tokenizer", writing=True)
        if isinstance(tokenizer, Path) and target.exists() and target.samefile(tokenizer):
            document = target.read_bytes()
        else:
            tok = Tokenizer.load(tokenizer) if isinstance(tokenizer, Path) else tokenizer
            document = side_files[target] = tokenizer_json(tok)
        mark = fingerprint(document)

    if is_stream(path):
        side_files = {}
    else:
        _refuse_taking_side_files(path)
        is_rewritten = _is_meta(side_file(path, "meta", writing=True))
        guard.check(*side_files, replaceable=lambda _: is_rewritten)
    records = (msgspec.structs.replace(line, tokenizer=mark) for line in lines)
    return write_records(path, records, side_files, guard)


def write_records(path: Path, records: Iterable[Any], side_files: dict[Path, bytes], guard: Guard) -> list[Path]:
    """No file takes the place of an older one until all are complete."""
    guard.check(path, replaceable=_is_unedited_output)
    with replacing_all([path, *side_files]) as (file, *others):
        for record in records:
            file.write(msgspec.json.encode(record) + b"\n")
        for other, content in zip(others, side_files.values(), strict=True):
            other.write(content)
    return [path, *side_files]


def read_records(path: Path) -> Iterator[tuple[str, Record]]:
    """Each line that is not blank, after its file and number as a message gives them."""
    with naming(path), path.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(file, 1):
            if text.strip():
                with naming(f"line {number}"):
                    record = _parsed(text)
                yield f"{path}, line {number}", record


def read_meta(path: Path) -> Meta | None:
    file = side_file(path, "meta")
    if not file.is_file():
        return None
    with naming(file):
        document: Any = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=dict)
        if document.get("format") != FORMAT or document.get("version") not in VERSIONS:
            raise ValueError(
                f"it is {document.get('format')} version {document.get('version')}, and this release reads "
                f"{FORMAT} up to version {VERSIONS[-1]}. Upgrade pix2seq_tok to read a newer file."
            )
        return msgspec.convert(document, Meta)


def _parsed(text: str) -> Record:
    try:
        record = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{getattr(error, 'msg', error)}. Each line must be one JSON object.") from None
    if not isinstance(record, dict):
        raise ValueError(f"expected one JSON object a line, got {text.strip()!r:.30}.")
    return record


def _is_unedited_output(path: Path) -> bool:
    """Whether every line is spelt as we write it. A script that adds answers leaves other keys, or spaces."""
    with path.open("rb") as file:
        for line in file:
            try:
                record = msgspec.json.decode(line, type=dict)
            except (ValueError, RecursionError):
                return False
            has_our_keys = {"image_id", "width"} <= record.keys() <= WRITTEN_KEYS
            is_model_output = "ids" in record and "tokenizer" not in record
            if not has_our_keys or is_model_output or msgspec.json.encode(record) + b"\n" != line:
                return False
    return True


def _is_meta(path: Path) -> bool:
    return f'"{FORMAT}"'.encode() in _head(path)


def _refuse_taking_side_files(path: Path) -> None:
    meta = side_file(path, "meta", writing=True)
    if not meta.exists():
        return
    stem = meta.name.removesuffix(".meta.json")
    for other in path.parent.iterdir():
        if other != path and stem in (other.name, other.stem) and side_file(other, "meta") == meta:
            head = _head(other)
            if head.startswith(b'{"image_id":') and (b'"ids":' in head or b'"prefix":' in head):
                raise ValueError(
                    f"{path} would take {meta.name} from {other.name}. Choose another name, or remove that."
                )


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
