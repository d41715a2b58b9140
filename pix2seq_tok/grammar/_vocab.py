"""Which id means what."""

import operator

import msgspec

from .._base.checks import MAX_VOCAB, check_int


class Vocab(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, repr_omit_defaults=True):
    """Explicit ids, to match a checkpoint or to sit inside a language model's vocabulary.

    A range is given by its first id, since the tokenizer knows its length. PAD and EOS may be one id, and nothing
    else may overlap. Give only the ids that the layout needs.

    Args:
        bos: Begins a sequence.
        eos: Ends it.
        pad: Fills the shorter rows of a batch.
        coord_start: The range of bins.
        class_start: The range of classes.
        noise: The class of a noise object.
        missing: Stands for a coordinate of a missing joint.
        sep: Stands between two rings.
        end: Ends a polygon, a line or a text.
        markers: Each marker's id, by its name.
        text_start: The range of the text tokenizer's ids.
        size: The number of ids. By default it is the last id plus one.
        ranges: The ranges of angles and further categories, by the name of their slot.

    >>> Vocab(coord_start=1000, class_start=100, bos=10, eos=0, pad=0).eos
    0
    """

    bos: int
    eos: int
    pad: int
    coord_start: int | None = 0
    class_start: int | None = None
    noise: int | None = None
    missing: int | None = None
    sep: int | None = None
    end: int | None = None
    markers: dict[str, int] = msgspec.field(default_factory=dict)
    text_start: int | None = None
    size: int | None = None
    ranges: dict[str, int] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in [*msgspec.structs.asdict(self).items(), *self.markers.items(), *self.ranges.items()]:
            if not isinstance(value, dict) and (value is not None or name in ("bos", "eos", "pad")):
                check_int(f"Vocab's {name}", value, 0, MAX_VOCAB)


def plain_copy(vocab: Vocab) -> Vocab:
    """A copy that shares no dict with the caller and holds no NumPy integer."""
    return msgspec.convert(msgspec.to_builtins(vocab, enc_hook=operator.index), Vocab)
