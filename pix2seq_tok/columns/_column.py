"""What every column type can do: be checked, selected and joined."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._base.checks import Bools, Floats, Ints, as_array
from . import _bare as bare

if TYPE_CHECKING:
    from typing_extensions import Self


class Column:
    """Finite floats, with one entry of `shape` an object. They are copied, and kept as `values`.

    `Objects` stores the bare values and their type, and builds a column like this only to work on it. A type
    may keep a second array, `second`, which `Objects` shows under `second_name`.

    >>> from pix2seq_tok import Objects
    >>> Objects(depth=Column([2.5, 4]), width=9, height=9)[1].depth.tolist()
    [4.0]
    """

    shape: ClassVar[tuple[int | str, ...]] = ()
    second_name: ClassVar[str | None] = None
    # An incidental column says where objects came from. It is not compared, and is dropped where some lack it.
    _incidental: ClassVar[bool] = False
    # It describes the pixels or the geometry as they were read, and is dropped when the objects are moved or cut.
    _fixed_in_place: ClassVar[bool] = False
    values: Any
    second: Any = None

    def __init__(self, values: Any, *, name: str | None = None) -> None:
        name = name or type(self).__name__
        self.values = self.parse(name, values)
        self.check(name)

    @classmethod
    def parse(cls, name: str, values: Any) -> Any:
        """A caller's values as this type stores them."""
        return numbers(name, values, cls.shape)

    def check(self, name: str) -> None:
        """Raise a ValueError for values that cannot be."""
        finite = np.isfinite(self.values)
        if not finite.all():
            raise ValueError(f"object {first(~finite)}: {name} holds NaN or infinity. Mend or remove the object.")

    @staticmethod
    def shown(values: Any) -> Any:
        """Stored values as the attribute of `Objects` gives them."""
        return values

    @classmethod
    def wrap(cls, values: Any, second: Any = None) -> "Self":
        """A column of values that are known to be valid, with no copy and no check."""
        column = object.__new__(cls)
        column.values = values
        column.second = second
        return column

    def take(self, chosen: Ints) -> "Self":
        """The entries at these indices."""
        second = None if self.second is None else bare.take(self.second, chosen)
        return self.wrap(bare.take(self.values, chosen), second)

    @classmethod
    def join(cls, parts: Sequence["Self"]) -> "Self":
        """The entries of one or more columns, end to end."""
        second = None if parts[0].second is None else bare.join_values([part.second for part in parts])
        return cls.wrap(bare.join_values([part.values for part in parts]), second)

    def __len__(self) -> int:
        return bare.count(self.values)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({bare.summary(self.values)})"


def first(faults: Bools) -> int:
    """The first object with a fault."""
    return int(np.argwhere(faults)[0, 0])


def numbers(name: str, values: Any, shape: tuple[int | str, ...]) -> Floats:
    """A copy of the shape (N, *shape), where a letter stands for any length."""
    try:
        array = (values if type(values) is np.ndarray else as_array(values)).astype(np.float64, "C")
    except (TypeError, ValueError):
        remedy = " Class names go in texts=." if name == "labels" else ""
        raise ValueError(f"{name} must be numbers of shape {_spelt(shape)}, got {values!r:.60}.{remedy}") from None
    if array.ndim and array.shape[1:] == shape:
        return array
    if array.shape == (0,):
        return array.reshape(0, *(size if isinstance(size, int) else 0 for size in shape))
    sizes = zip(shape, array.shape[1:], strict=False)
    if array.ndim != len(shape) + 1 or any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
        raise ValueError(f"{name} must have shape {_spelt(shape)}, one row an object; got {array.shape}.")
    return array


def whole_numbers(name: str, values: Any, shape: tuple[int | str, ...], least: int = 0) -> Ints:
    array = numbers(name, values, shape)
    valid = (array >= least) & (array < 2**53) & (array == np.floor(array))
    if not valid.all():
        i = first(~valid)
        raise ValueError(f"object {i}: {name} must be whole numbers from {least}, got {array[i]}. Map them to such.")
    return array.astype(np.int64)


def _spelt(shape: tuple[int | str, ...]) -> str:
    return f"({', '.join(map(str, ('N', *shape)))})"
