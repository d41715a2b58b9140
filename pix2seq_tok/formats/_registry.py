"""Formats by name, and from files."""

from pathlib import Path
from typing import Any, overload

import msgspec
import yaml

from .._base.checks import one_of
from .._base.files import PathLike
from .._base.yaml_files import load_yaml
from ..tokenizer import Tokenizer
from ._built_in import FORMATS
from ._format import Format
from ._numbers import RESIZING, quantizer_of
from ._trial import check_declaration

AnyFormat = str | Format | Tokenizer


@overload
def get(
    name: str | Format,
    *,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> Format: ...


@overload
def get(
    name: Tokenizer,
    *,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> Tokenizer: ...


def get(
    name: AnyFormat,
    *,
    resized_width: int | None = None,
    resized_height: int | None = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
) -> Format | Tokenizer:
    """The declaration of a built-in or registered format. A `Format` or a `Tokenizer` stands for itself.

    Args:
        name: One of `NAMES`, a `Format` or a `Tokenizer`.
        resized_width: For numbers that are resized pixels, as qwen2.5-vl's are: the width that the model sees.
        resized_height: The height that it sees.
        min_pixels: In place of those two, the processor's lower limit on the area. It is 3136 by default.
        max_pixels: The processor's upper limit on the area.

    Returns:
        The format. It keeps the resizing, which then need not be passed again.

    Raises:
        ValueError: The name is unknown, the declaration cannot read what it writes, or it does not resize.

    >>> get("paligemma").numbers.bins
    1024
    """
    if isinstance(name, Format):
        check_declaration(name)
    elif not isinstance(name, Tokenizer):
        one_of("The format", name, FORMATS)
        name = FORMATS[name]

    resizing = dict(zip(RESIZING, (resized_width, resized_height, min_pixels, max_pixels), strict=True))
    given = [f"{argument}={value}" for argument, value in resizing.items() if value is not None]
    if not given:
        return name
    if isinstance(name, Tokenizer) or not name.resized:
        raise ValueError(f"The numbers of {title_of(name)} do not depend on resizing. Leave out {given[0]}.")
    return name.replace(numbers=msgspec.structs.replace(name.numbers, **resizing))


def title_of(spec: Format | Tokenizer) -> str:
    """What a message calls it."""
    return spec.name if isinstance(spec, Format) else "this tokenizer"


def register(declaration: Format) -> Format:
    """Make a format known by its name, in this process.

    Returns:
        The same declaration.

    Raises:
        ValueError: Another format has the name, or this one cannot read what it writes.
    """
    if not isinstance(declaration, Format):
        raise ValueError(f"Expected a formats.Format, got {declaration!r:.60}. For a file, pass formats.load(file).")
    check_declaration(declaration)
    if FORMATS.setdefault(declaration.name, declaration) != declaration:
        raise ValueError(f"There is another format named {declaration.name!r}. Choose a name that is not in NAMES.")
    return declaration


def load(file: PathLike) -> Format | Tokenizer:
    """The format that a YAML or JSON file declares, or the tokenizer that `Tokenizer.save` wrote there.

    Args:
        file: A declaration has the fields of `Format`, and its syntax has a `kind`: json, tokens, phrases or
            attributes. With `base`, the name of a known format, it keeps all of that format that it does not
            mention, at any depth. The name defaults to the file's.

    Returns:
        The format, which is not registered.

    Raises:
        ValueError: A field is unknown or wrong, or the format cannot read what it writes.
    """
    path = Path(file)
    try:
        is_json = path.suffix.lower() == ".json"  # YAML takes no tabs
        document = msgspec.json.decode(path.read_text(encoding="utf-8-sig")) if is_json else load_yaml(path)
        if not isinstance(document, dict):
            raise ValueError("expected the fields of a format, such as name, syntax and numbers.")
        if "layout" not in document:
            return _declared({"name": path.stem} | document)
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"{path}: {error}") from None
    return Tokenizer.load(path)


def _declared(document: dict[str, Any]) -> Format:
    if "base" in document:
        base: Format = get(document.pop("base"))
        fields = msgspec.to_builtins(base)
        numbers = document.get("numbers")
        if isinstance(numbers, dict) and isinstance(numbers.get("quantizer"), dict):
            fields["numbers"]["quantizer"] = msgspec.to_builtins(quantizer_of(base.numbers))  # it may be a name
        document = _merged(fields, document)
    return get(msgspec.convert(document, Format))


def _merged(base: Any, changes: Any) -> Any:
    """The base with the changes, at any depth. A syntax of another kind shares no field with the base's."""
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    if "kind" in changes and changes["kind"] != base.get("kind"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
