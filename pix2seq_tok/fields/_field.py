"""The protocol of a field, for built-in ones and users' alike."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from .._base.checks import Floats, Ints
from .._base.text_codec import TextCodec
from ..columns import Column
from ..grammar import Pattern
from ._frames import Frames


class Run(NamedTuple):
    """The values of a field whose slots repeat or branch. Object i has those at `offsets[i]:offsets[i + 1]`.

    `slots` says which slot each value fills, counting them as they are written down in `Field.slots`. A slot
    that has one token, such as END, ignores its value.
    """

    values: Floats
    slots: Ints
    offsets: Ints


class Field(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="field", tag=str.lower, repr_omit_defaults=True
):
    """How one column is written. A subclass has a `column`, the three methods, and a `tag=` to be saved under.

    Its annotated attributes are its parameters. It works once a batch, in pixels and radians: the library
    quantizes. Its values are an (objects, slots) array if its slots are a plain list, and else a `Run`.
    """

    if TYPE_CHECKING:

        @property
        def column(self) -> str | None: ...

    def slots(self) -> Pattern:
        """A list of `Slot`, `Repeat` and `Either`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method slots().")

    def write(self, column: Any, frames: Frames) -> Any:
        """The values of this field's slots.

        Args:
            column: The typed column of the objects of all images, which must not be changed.
            frames: The images that those objects are in.

        Returns:
            An (objects, slots) array in pixels and radians, or a `Run` where the slots repeat or branch.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method write(column, frames).")

    def read(self, values: Any, frames: Frames) -> Column | None:
        """The reverse of `write`.

        Args:
            values: As `write` returns them, from tokens that the grammar has accepted.
            frames: The images that the objects are in.

        Returns:
            The typed column, with one entry an object, or None for a field without a column.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method read(values, frames).")

    def kept(self, column: Any) -> Any:
        """The column without what the field does not write, which then takes no part in crops and simplifying."""
        return column


def is_built_in(field: Field) -> bool:
    return type(field).__module__.startswith(f"{__package__}.")


def field_type(tag: Any) -> type[Field]:
    """Among the classes that the program has defined. Nothing is imported."""
    known: dict[Any, dict[str, type[Field]]] = {}
    for kind in _subclasses(Field):  # of a class that was defined again, as in a notebook, the last counts
        known.setdefault(kind.__struct_config__.tag, {})[f"{kind.__module__}.{kind.__qualname__}"] = kind
    if not isinstance(tag, str | int) or tag not in known:
        raise ValueError(
            f"There is no field {tag!r}. There are: {', '.join(sorted(map(str, known)))}. "
            "For a field of your own, import the module that defines it first."
        )
    if len(known[tag]) > 1:
        raise ValueError(f"The fields {' and '.join(known[tag])} have the same tag, {tag!r}. Give each its own.")
    return known[tag].popitem()[1]


def fields_for(column: str) -> list[type[Field]]:
    """The classes that write this column by default. A built-in one stands alone, whatever subclasses it has."""
    found: dict[str, type[Field]] = {}
    for kind in _subclasses(Field):
        defaults = {parameter.name: parameter.default for parameter in msgspec.structs.fields(kind)}
        if defaults.get("column", getattr(kind, "column", None)) == column:
            if kind.__module__.startswith(f"{__package__}."):
                return [kind]
            found[f"{kind.__module__}.{kind.__qualname__}"] = kind  # of one that a notebook defined again, the last
    return list(found.values())


def field_from(written: Mapping[str, Any], *, strict: bool = True) -> Field:
    """From its tag, under the key "field", and its parameters."""
    return msgspec.convert(written, field_type(written.get("field")), strict=strict, dec_hook=_text_codec)


def _text_codec(kind: type, value: Any) -> TextCodec:
    if kind is not TextCodec:
        raise ValueError(f"A field's parameter of the type {kind.__name__} cannot be saved. Use numbers and strings.")
    return TextCodec(value)


def _subclasses(kind: type[Field]) -> Iterator[type[Field]]:
    for own in kind.__subclasses__():
        yield own
        yield from _subclasses(own)
