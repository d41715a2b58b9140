"""The coordinate text of vision-language models, both ways. `NAMES` lists the formats, registered ones included."""

from ._answer import answer_of as answer_of
from ._answer import message_text as message_text
from ._answer import without_control as without_control
from ._attributes import Attributes
from ._built_in import FORMATS as _FORMATS
from ._constraint import constraint
from ._convert import from_text, to_text
from ._convert import needs_size as needs_size
from ._convert import round_trip as round_trip
from ._files._answers import Decoded, read_answers, read_lines
from ._files._dataset import Written
from ._files._dataset import file_of as file_of
from ._files._dataset import opened as opened
from ._files._dataset import task_for as task_for
from ._files._dataset import writes_polygons as writes_polygons
from ._files._export import export
from ._files._samples import Classes as Classes
from ._files._tokens import write_tokens
from ._files._trainers import TrainerName as TrainerName
from ._format import Format
from ._json import Json
from ._numbers import Numbers
from ._phrases import Phrases
from ._registry import AnyFormat as AnyFormat
from ._registry import get, load, register
from ._token_text import token_names as token_names
from ._tokens import Tokens

NAMES: tuple[str, ...]

__all__ = [
    "NAMES",
    "Attributes",
    "Decoded",
    "Format",
    "Json",
    "Numbers",
    "Phrases",
    "Tokens",
    "Written",
    "constraint",
    "export",
    "from_text",
    "get",
    "load",
    "read_answers",
    "read_lines",
    "register",
    "to_text",
    "write_tokens",
]


def __getattr__(name: str) -> tuple[str, ...]:
    if name != "NAMES":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return tuple(_FORMATS)
