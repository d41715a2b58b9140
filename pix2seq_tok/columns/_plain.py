"""Columns that are not geometry. They follow their object unchanged."""

from typing import Any

import numpy as np

from .._base.checks import Bools, Floats, Ints
from ._column import Column, first, numbers, whole_numbers

MASK_CODES = 16


class Categories(Column):
    """A class number from 0 for each object, as `labels` are. `Label(column=..., classes=...)` writes them."""

    @classmethod
    def parse(cls, name: str, values: Any) -> Ints:
        return whole_numbers(name, values, ())


class TrackIds(Column):
    """A whole number that an object keeps from frame to frame, or -1 for none."""

    @classmethod
    def parse(cls, name: str, values: Any) -> Ints:
        return whole_numbers(name, values, (), least=-1)


class Texts(Column):
    """A string for each object, in a list."""

    @classmethod
    def parse(cls, name: str, values: Any) -> list[str]:
        if isinstance(values, str):
            raise ValueError(f"{name} must hold one string an object. For one object, pass [text].")
        listed = list(values)
        for i, text in enumerate(listed):
            if not isinstance(text, str):
                raise ValueError(f"object {i}: {name} must be strings, got {text!r}. Class numbers go in labels=.")
        return [str(text) for text in listed]

    def check(self, name: str) -> None:
        """Any string is valid."""


class Spans(Column):
    """Where in a model's answer each object starts and stops, in characters."""

    _incidental = True

    @classmethod
    def parse(cls, name: str, values: Any) -> Ints:
        return whole_numbers(name, values, (2,))


class Difficult(Column):
    """Whether each true object may be missed without loss, as Pascal VOC's difficult ones may."""

    _incidental = True

    @classmethod
    def parse(cls, name: str, values: Any) -> Bools:
        return numbers(name, values, ()).astype(bool)


class FileAreas(Column):
    """The area that the file states for each object, or NaN. COCO's AP sorts objects into sizes by it."""

    _incidental = True
    _fixed_in_place = True

    def check(self, name: str) -> None:
        """Any number is valid."""

    def stated(self, otherwise: Floats) -> Floats:
        """The stated areas that are above 0, and these for the other objects."""
        return np.where(self.values > 0, self.values, otherwise)


class RleMasks(Column):
    """Each object's run-length mask as COCO's JSON, `{"size": ..., "counts": ...}`, or b"" where it has none."""

    _incidental = True
    _fixed_in_place = True

    @classmethod
    def parse(cls, name: str, values: Any) -> list[bytes]:
        masks = list(values)
        for i, mask in enumerate(masks):
            if not isinstance(mask, bytes):
                raise ValueError(f'object {i}: {name} must be JSON as bytes, or b"" for no mask; got {mask!r:.60}.')
        return masks

    def check(self, name: str) -> None:
        """The runs are checked where they are decoded."""

    def present(self) -> Bools:
        """Which objects have a mask."""
        return np.array([bool(mask) for mask in self.values], bool)


class MaskCodes(Column):
    """PaliGemma's segmentation codes, with -1 for an object that has none."""

    @classmethod
    def parse(cls, name: str, values: Any) -> Ints:
        codes = numbers(name, values, (MASK_CODES,))
        valid = np.isin(codes, np.arange(128)).all(axis=1) | (codes == -1).all(axis=1)
        if not valid.all():
            raise ValueError(f"object {first(~valid)}: {name} must be whole numbers from 0 to 127, or all -1.")
        return codes.astype(np.int64)
