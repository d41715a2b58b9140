"""The saved form of a tokenizer: one JSON file."""

import operator
from pathlib import Path
from typing import Any

import msgspec

from .._base.extras import needs
from .._base.files import PathLike
from .._base.text_codec import TextCodec
from ..fields import Field, field_from, field_type, is_built_in
from ..grammar import Quantizer, Vocab, described

FORMAT = "pix2seq_tok.tokenizer"
VERSIONS = (1, 2)
PRETRAINED_NAME = "pix2seq_tok.json"  # not tokenizer.json, which is a text tokenizer's

# The fields of version 1, each with the keys that version 2 added and the values that version 1 implies.
# A tokenizer is saved as version 1 wherever it can be, so that its fingerprint in token files stays the same.
_FIRST_FIELDS: dict[str, dict[str, Any]] = {
    **{tag: {} for tag in ("point", "box", "keypoints", "marker", "text")},
    "polygon": {"holes": False},
    "label": {"column": "labels", "classes": None},
}
_FIRST_VOCAB: dict[str, Any] = {"ranges": {}}


class Saved(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """After `format` and `version`, these are the arguments of `Tokenizer`."""

    format: str
    version: int
    layout: list[dict[str, Any]]
    prompt: list[dict[str, Any]]
    bins: int
    num_classes: int
    noise: bool
    single: bool
    quantizer: Quantizer
    vocab: Vocab


def to_json(arguments: dict[str, Any]) -> bytes:
    fields: dict[str, Any] = {name: [_written(field) for field in arguments[name]] for name in ("layout", "prompt")}
    document = _plain(Saved(format=FORMAT, version=2, **arguments | fields))
    added = _added(document)
    if all(implied is not None and implied.items() <= written.items() for written, implied in added):
        document["version"] = 1
        for written, implied in added:
            for key in implied or ():
                del written[key]
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def read(path: PathLike) -> dict[str, Any]:
    document = msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'not a saved tokenizer: it has no "format": "{FORMAT}".')
    if document.get("version") not in VERSIONS:
        raise ValueError(
            f"it has format version {document.get('version')!r}, and this release reads up to version {VERSIONS[-1]}. "
            "Upgrade pix2seq_tok to read a newer file."
        )
    saved = msgspec.convert(document, Saved)
    for written, implied in _added(document) if saved.version == 1 else ():
        written.update((implied or {}) | written)
    _require_keys(_plain(saved), document, "$")
    arguments = msgspec.structs.asdict(saved)
    for name in ("layout", "prompt"):
        arguments[name] = [_field(written, f"$.{name}[{i}]") for i, written in enumerate(document[name])]
    del arguments["format"], arguments["version"]
    return arguments


def pretrained_file(source: PathLike, revision: str | None) -> Path:
    """The file that `save_pretrained` wrote, in a folder or else in the Hugging Face hub's model of this name."""
    if Path(source).exists() or not isinstance(source, str):
        file = Path(source, PRETRAINED_NAME)
        if not file.is_file():
            raise FileNotFoundError(
                f"{source} is not a folder with {PRETRAINED_NAME}. For a file that tok.save wrote, use Tokenizer.load."
            )
        return file
    with needs("text"):
        import huggingface_hub
        from huggingface_hub import errors

    try:
        return Path(huggingface_hub.hf_hub_download(source, PRETRAINED_NAME, revision=revision))
    except (errors.EntryNotFoundError, errors.HFValidationError, errors.HfHubHTTPError) as error:
        raise FileNotFoundError(
            f"{source} is neither a folder nor a model on the Hugging Face hub with {PRETRAINED_NAME}: {error}"
        ) from None


def _added(document: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any] | None]]:
    """The parts that version 2 changed, each with what version 1 implies there, or None if it has no such part."""
    fields = [(field, _FIRST_FIELDS.get(str(field.get("field")))) for field in document["layout"] + document["prompt"]]
    return [*fields, (document["vocab"], _FIRST_VOCAB)]


def _written(field: Field) -> dict[str, Any]:
    written: dict[str, Any] = _plain(field)
    field_type(written["field"])  # a tag that two classes have could not be loaded
    # A user's class may change between saving and loading, and its slots would show that.
    return written if is_built_in(field) else written | {"slots": described(field.slots())}


def _field(written: dict[str, Any], location: str) -> Field:
    try:
        field = field_from({key: value for key, value in written.items() if key != "slots"})
    except ValueError as error:
        raise ValueError(f"at `{location}`: {error}") from None
    now = _written(field)
    if now.pop("slots", None) != written.get("slots"):
        raise ValueError(f"the field {written['field']!r} declares other slots than when it was saved. Use that class.")
    _require_keys(now, written, location)
    return field


def _require_keys(whole: Any, written: Any, location: str) -> None:
    """A default in place of a lost key, such as a box's order, would silently give other tokens."""
    if isinstance(whole, dict):
        for key, value in whole.items():
            if key not in written:
                raise ValueError(f"it has no `{key}` at `{location}`. Add the key, or save the tokenizer again.")
            _require_keys(value, written[key], f"{location}.{key}")


def _plain(value: Any) -> Any:
    # A text tokenizer stays in its own library's JSON, as one string.
    return msgspec.to_builtins(
        value, enc_hook=lambda v: v._definition if isinstance(v, TextCodec) else operator.index(v)
    )
