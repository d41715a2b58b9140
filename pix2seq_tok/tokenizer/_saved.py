"""The saved form of a tokenizer: one JSON file."""

import operator
from pathlib import Path
from typing import Any

import msgspec

from .._base.files import PathLike
from .._base.text_codec import TextCodec
from ..fields._fields import AnyField
from ..grammar._quantizer import Quantizer
from ..grammar._vocab import Vocab

FORMAT = "pix2seq_tok.tokenizer"
VERSION = 1


class Saved(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """After `format` and `version`, these are the arguments of `Tokenizer`."""

    format: str
    version: int
    layout: tuple[AnyField, ...]
    prompt: tuple[AnyField, ...]
    bins: int
    num_classes: int
    noise: bool
    single: bool
    quantizer: Quantizer
    vocab: Vocab


def to_json(arguments: dict[str, Any]) -> bytes:
    encoded = msgspec.json.encode(Saved(format=FORMAT, version=VERSION, **arguments), enc_hook=_to_json)
    return msgspec.json.format(encoded) + b"\n"


def read(path: PathLike) -> dict[str, Any]:
    document = msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'not a saved tokenizer: it has no "format": "{FORMAT}".')
    if document.get("version") != VERSION:
        raise ValueError(
            f"it has format version {document.get('version')!r}, and this release reads version {VERSION}. "
            "Upgrade pix2seq_tok to read a newer file."
        )
    saved = msgspec.convert(document, Saved, dec_hook=_from_json)
    _require_keys(msgspec.to_builtins(saved, enc_hook=_to_json), document, "$")
    arguments = msgspec.structs.asdict(saved)
    del arguments["format"], arguments["version"]
    return arguments


def _require_keys(whole: Any, written: Any, place: str) -> None:
    """A default in place of a lost key, such as a box's order, would silently give other tokens."""
    if isinstance(whole, dict):
        for key, value in whole.items():
            if key not in written:
                raise ValueError(f"it has no `{key}` at `{place}`. Add the key, or save the tokenizer again.")
            _require_keys(value, written[key], f"{place}.{key}")
    elif isinstance(whole, list | tuple):
        for i, value in enumerate(whole):
            _require_keys(value, written[i], f"{place}[{i}]")


def _to_json(value: Any) -> Any:
    # A text tokenizer stays in its own library's JSON, as one string.
    return value._definition if isinstance(value, TextCodec) else operator.index(value)


def _from_json(kind: type, value: Any) -> TextCodec:
    return TextCodec(value)
