"""Formats by name, and from files."""

from pathlib import Path

import msgspec
import yaml

from .._base.checks import one_of
from .._base.files import PathLike
from .._base.yaml_files import load_yaml
from ._format import Format
from ._table import FORMATS
from ._trial import check_declaration


def get(name: str | Format) -> Format:
    """The declaration of a built-in or registered format.

    >>> get("paligemma").numbers.bins
    1024
    """
    if isinstance(name, Format):
        check_declaration(name)
        return name
    one_of("The format", name, FORMATS)
    return FORMATS[name]


def register(declaration: Format) -> Format:
    """Make a format known by its name, in this process. A name cannot be given to two different formats."""
    if not isinstance(declaration, Format):
        raise ValueError(f"Expected a formats.Format, got {declaration!r:.60}. For a file, pass formats.load(file).")
    check_declaration(declaration)
    if FORMATS.setdefault(declaration.name, declaration) != declaration:
        raise ValueError(f"There is another format named {declaration.name!r}. Choose a name that is not in NAMES.")
    return declaration


def load(file: PathLike) -> Format:
    """The format that a YAML or JSON file declares, with the fields of `Format`. It is not registered.

    The syntax has a `kind`: json, tokens, phrases or attributes. With `base`, the name of a known format, the file
    need hold only the fields that differ. The name defaults to the file's.
    """
    path = Path(file)
    try:
        is_json = path.suffix.lower() == ".json"  # YAML takes no tabs
        document = msgspec.json.decode(path.read_text(encoding="utf-8-sig")) if is_json else load_yaml(path)
        if not isinstance(document, dict):
            raise ValueError("expected the fields of a format, such as name, syntax and numbers.")
        base = msgspec.to_builtins(get(document.pop("base"))) if "base" in document else {}
        return get(msgspec.convert(base | {"name": path.stem} | document, Format))
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"{path}: {error}") from None
