"""A format, declared."""

from typing import Any, Literal

import msgspec

from .._base.checks import one_of
from ._attributes import Attributes
from ._json import Json
from ._numbers import Numbers
from ._phrases import Phrases
from ._syntax import Shape, Syntax
from ._tokens import Tokens

AnySyntax = Json | Tokens | Phrases | Attributes

DEFAULT_PROMPT = "Locate each of these in the image: {}."


class Format(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A way to write objects as text. It goes wherever the name of a format does.

    It is a `syntax`, a rule for the `numbers`, and the order of the `axes`. With `sort`, objects are written label by
    label, in the order of their numbers. An answer in a syntax of `also_reads` is read too. `prompt` is what `export`
    asks, with `{}` for the class names and `class_separator` between them.

    >>> from pix2seq_tok import Objects, formats
    >>> mine = Format("mine", Json(box_key="box"), Numbers(frame="pixels"))
    >>> formats.to_text(Objects(boxes=[[100, 50, 420, 333]], texts=["cat"], width=640, height=480), mine)
    '[{"box": [100, 50, 420, 333], "label": "cat"}]'
    """

    name: str
    syntax: AnySyntax
    numbers: Numbers = Numbers()
    axes: Literal["xy", "yx"] = "xy"
    sort: bool = False
    also_reads: tuple[AnySyntax, ...] = ()
    prompt: str = DEFAULT_PROMPT
    class_separator: str = ", "

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"A format's name must be text, got {self.name!r}.")
        one_of("axes", self.axes, ("xy", "yx"))
        if not isinstance(self.numbers, Numbers):
            raise ValueError(f"numbers must be a formats.Numbers, got {self.numbers!r:.60}.")
        msgspec.structs.force_setattr(self, "also_reads", tuple(self.also_reads))  # a list cannot be hashed
        for syntax in (self.syntax, *self.also_reads):
            if not isinstance(syntax, Syntax):
                raise ValueError(f"A syntax is a formats.Json, Tokens, Phrases or Attributes, got {syntax!r:.60}.")
            counts_cells = isinstance(syntax, Phrases) and syntax._counts_cells
            has_grid = self.numbers.frame in ("image", "cells") and not self.numbers.decimals
            if counts_cells and not (has_grid and syntax._shapes == ("boxes",)):
                raise ValueError(
                    'A box of two numbers needs whole bins in the frame "image" or "cells", and no other shape.'
                )

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """What it writes, of "boxes", "points", "quads" and "polygons". The first is preferred."""
        return self.syntax._shapes

    @property
    def labelled(self) -> bool:
        """Whether it writes labels."""
        return self.syntax._labelled

    @property
    def resized(self) -> bool:
        """Whether its numbers are pixels of the image as a processor resized it."""
        return self.numbers.frame == "resized"

    def replace(self, **changes: Any) -> "Format":
        """A copy with other parts, as for a model that was tuned to other numbers."""
        return Format(**msgspec.structs.asdict(self) | changes)

    def __str__(self) -> str:
        return self.name
