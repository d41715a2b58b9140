"""The tokenizer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.checks import MAX_VOCAB, check_int
from .._base.errors import Errors
from .._base.files import PathLike, write_bytes
from .._base.padding import Padding
from ..columns import Objects
from ..fields import Field, ObjectSource
from ..grammar import Quantizer, SlotTable, Vocab
from . import _decode as decode
from . import _saved as saved
from ._encode import encode_rows
from ._encoded import Encoded
from ._explain import Explanation, explain
from ._options import BatchOptions, Options, padder_from, spelt_out
from ._plan import Plan
from ._prompts import prompt_rows

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, init=False, repr=False)
class Tokenizer:
    """Writes each object as one record of the `layout`'s fields, between BOS and EOS.

    Args:
        layout: The fields of one object's record, in order, such as `[Box(), Label()]`.
        bins: The number of steps into which each side of the image is divided.
        num_classes: The number of classes, which a `Label` needs.
        noise: Adds the class of Pix2Seq's noise objects.
        quantizer: The rule from pixels to bins, as a `Quantizer` or its name.
        vocab: Explicit ids, in place of the default ones.
        single: Allows only one object a sequence.
        prompt: The fields that come before BOS.

    Raises:
        ValueError: If the layout could be read in two ways, or an id is missing or given twice.

    >>> from pix2seq_tok import Box, Label
    >>> tok = Tokenizer([Box(), Label()], bins=1000, num_classes=80)
    >>> ids = tok.encode(Objects(boxes=[[48, 240, 195, 371]], labels=[16], width=640, height=480)).ids
    >>> ids.tolist()
    [1000, 75, 500, 304, 772, 1019, 1001]
    >>> tok.decode(ids, width=640, height=480).boxes.round(1).tolist()
    [[48.0, 240.2, 194.8, 370.9]]
    """

    layout: tuple[Field, ...]
    prompt: tuple[Field, ...]
    bins: int
    num_classes: int
    noise: bool
    single: bool
    quantizer: Quantizer
    vocab: Vocab

    def __init__(
        self,
        layout: Sequence[Field],
        *,
        bins: int,
        num_classes: int = 0,
        noise: bool = False,
        quantizer: Quantizer | str = "default",
        vocab: Vocab | None = None,
        single: bool = False,
        prompt: Sequence[Field] = (),
    ) -> None:
        if vocab is not None and not isinstance(vocab, Vocab):
            raise ValueError(f"vocab must be a Vocab, got {vocab!r:.60}.")
        settings: dict[str, Any] = {
            "bins": check_int("bins", bins, 2, MAX_VOCAB),
            "num_classes": check_int("num_classes", num_classes, 0, MAX_VOCAB),
            "noise": bool(noise),
            "single": bool(single),
            "quantizer": quantizer if isinstance(quantizer, Quantizer) else Quantizer.named(quantizer),
        }
        plan = Plan(layout, prompt, vocab=vocab, **settings)
        self._plan: Plan
        self.__dict__.update(settings, layout=plan.layout, prompt=plan.prompt, vocab=plan.book.vocab, _plan=plan)

    @property
    def vocab_size(self) -> int:
        """The number of ids, and so the least width of a model's output."""
        return self._plan.book.size

    @property
    def bos_id(self) -> int:
        """The token that begins a sequence."""
        return self.vocab.bos

    @property
    def eos_id(self) -> int:
        """The token that ends it."""
        return self.vocab.eos

    @property
    def pad_id(self) -> int:
        """The token that fills the shorter rows of a batch."""
        return self.vocab.pad

    @property
    def noise_id(self) -> int | None:
        """The class of noise objects, if there is one."""
        return self.vocab.noise

    @property
    def slots(self) -> SlotTable:
        """What each place in a record holds, and the slot of each token of a sequence."""
        return self._plan.slots

    @spelt_out(Options)
    def encode(self, objects: Objects, *, seed: int | None = None, **options: "Unpack[Options]") -> Encoded:
        """The ids of one image.

        Args:
            objects: The image's objects, with every column that the layout writes.
            seed: An integer, which every "random" choice needs.
            order: The order of the records. "area" is largest first, and "raster" and "distance" go by the top left
                corner.
            max_objects: The most objects that are kept.
            max_tokens: The most tokens, with BOS and EOS. Only whole objects are dropped.
            truncation: "head" keeps the first objects, and "random" a random subset in order.
            out_of_range: What happens to an object that reaches outside the image.
            winding: The direction in which each polygon's rings are written.
            first_vertex: The vertex at which each ring starts.
            max_vertices: Simplifies each object to this many vertices.

        Returns:
            The ids, with the index of the object in each record and the counts of dropped and clipped objects.

        Raises:
            ValueError: If a column is missing or a value cannot be written. The message names the object.
        """
        seeds = None if seed is None else [seed]
        row = encode_rows(self._plan, ObjectSource(objects, first=None), seeds, options)
        mask = np.empty(len(row.ids), bool)
        mask.fill(True)  # a third of the time of np.ones
        return Encoded(row.ids, mask, row.dropped.item(), row.clipped.item(), row.origins, row.kept)

    @spelt_out(BatchOptions)
    def encode_batch(
        self, objects: Iterable[Objects], *, seeds: Any = None, **options: "Unpack[BatchOptions]"
    ) -> Encoded:
        """One padded row an image. Row i equals `encode(objects[i], seed=seeds[i])`.

        Args:
            objects: One `Objects` an image. A dataset or an `Objects.batch` is encoded from its flat columns, which
                is quicker than a list.
            seeds: One integer an image, which every "random" choice needs.
            padding: "longest" or a length. It never cuts a row: `max_tokens` does that.
            pad_side: The side on which shorter rows are filled.
            pad_to_multiple_of: Rounds the length up to a multiple of this.
            **options: Those of `encode`.

        Returns:
            As `encode`, with one entry a row in each attribute.

        Raises:
            ValueError: As `encode`, and if a row is longer than a fixed `padding`.
        """
        padder = padder_from(options)
        rows = encode_rows(self._plan, objects, seeds, options)
        ids, mask = padder.matrix(rows.ids, rows.lengths, self.pad_id)
        return Encoded(ids, mask, rows.dropped, rows.clipped, rows.origins, rows.kept)

    def encode_prompts(self, prompts: Sequence[Any]) -> Encoded:
        """What generation starts from: each row's prompt and then BOS, padded on the left.

        Args:
            prompts: For each row, what the `prompt` fields need: a string, one object, or None for markers alone.
                A sequence of ids, from a chat template say, is taken as it is.

        Returns:
            The (rows, tokens) `.ids`, and their `.mask`.

        Raises:
            ValueError: If the tokenizer has no field for a prompt, or a prompt's ids hold BOS or padding.
        """
        rows = [np.append(row, self.bos_id) for row in prompt_rows(self._plan, prompts)]
        lengths = np.array([len(row) for row in rows], np.int64)
        empty = np.zeros(0, np.int64)
        ids, mask = Padding("longest", "left", None).matrix(np.concatenate([empty, *rows]), lengths, self.pad_id)
        zeros = np.zeros(len(rows), np.int64)
        return Encoded(ids, mask, dropped=zeros, clipped=zeros.copy(), _index=empty, _counts=zeros)

    def decode(self, ids: Any, *, width: float, height: float, errors: Errors = "raise") -> Objects:
        """The objects of one sequence, in the pixels of an image of this size.

        Padding on either side, -100 and whatever follows EOS are passed over, and so are noise objects.

        Args:
            ids: A list, an array or a tensor on any device.
            width: The image's width, or 1 for normalized coordinates.
            height: The image's height, likewise.
            errors: With "skip", complete objects are kept and the faults are listed in `.problems`.

        Returns:
            The objects, in the order in which they were written.

        Raises:
            DecodeError: At the first fault, unless `errors="skip"`.
        """
        parsed = decode.find_records(self._plan, *decode.one_row(ids), errors, named=False)
        return decode.read_objects(self._plan, decode.without_noise(self._plan, parsed), width, height)[0]

    def decode_batch(self, ids: Any, *, width: Any, height: Any, errors: Errors = "raise") -> list[Objects]:
        """The objects of many sequences, as `decode` gives them.

        Args:
            ids: A matrix, or a list of sequences of any lengths.
            width: The images' width, as one number or one a row.
            height: The images' height, likewise.
            errors: As in `decode`.

        Returns:
            One `Objects` a row.

        Raises:
            DecodeError: At the first fault, unless `errors="skip"`. The message names the row.
        """
        parsed = decode.find_records(self._plan, *decode.many_rows(ids), errors, named=True)
        return decode.read_objects(self._plan, decode.without_noise(self._plan, parsed), width, height)

    def explain(
        self, ids: Any, *, width: float | None = None, height: float | None = None, class_names: Sequence[str] = ()
    ) -> Explanation:
        """Each token with its role and value, object by object, with the faults marked.

        Args:
            ids: One sequence, which may be broken.
            width: The image's width. Without a size, coordinates are shown as fractions of the image.
            height: The image's height.
            class_names: Names to show beside the labels.

        Returns:
            A value to print, or to display in a notebook.

        Raises:
            ValueError: If only one of `width` and `height` is given.
        """
        return explain(self._plan, ids, width, height, class_names)

    def save(self, path: PathLike) -> None:
        """Write one JSON file that holds every id.

        Args:
            path: The file, which is replaced if it exists.

        Raises:
            OSError: If the file cannot be written.
        """
        write_bytes(path, tokenizer_json(self))

    @classmethod
    def load(cls, path: PathLike) -> "Tokenizer":
        """Read what `save` wrote, in this release or an earlier one.

        Args:
            path: The file. Fields of your own must be defined before it is read.

        Returns:
            A tokenizer equal to the one that was saved.

        Raises:
            OSError: If the file cannot be read.
            ValueError: If it is not a whole tokenizer, or is from a newer release.
        """
        try:
            return cls(**saved.read(path))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def save_pretrained(self, folder: PathLike) -> tuple[str]:
        """Save to `pix2seq_tok.json` in a model's folder, where it can lie beside a text tokenizer's files.

        Hugging Face's `Trainer` calls this at each checkpoint, given `processing_class=tok`.

        Args:
            folder: The folder, which is made if it is missing.

        Returns:
            The path of the file, in a tuple as Hugging Face's tokenizers give it.

        Raises:
            OSError: If the file cannot be written.
        """
        path = Path(folder, saved.PRETRAINED_NAME)
        self.save(path)
        return (str(path),)

    @classmethod
    def from_pretrained(cls, folder_or_hub_name: PathLike, *, revision: str | None = None) -> "Tokenizer":
        """Read what `save_pretrained` wrote.

        Args:
            folder_or_hub_name: A folder, or the name of a model on the Hugging Face hub, which needs the `text` extra.
            revision: On the hub, a branch, a tag or a commit.

        Returns:
            A tokenizer equal to the one that was saved.

        Raises:
            FileNotFoundError: If there is no `pix2seq_tok.json` there.
            ValueError: As `load`.
        """
        return cls.load(saved.pretrained_file(folder_or_hub_name, revision))

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _replace(self, **changes: Any) -> "Tokenizer":
        return Tokenizer(**self._arguments() | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the declaration is pickled, so a checkpoint does not depend on the tables built from it.
        return partial(Tokenizer, **self._arguments()), ()

    def __hash__(self) -> int:
        return hash((self.layout, self.bins, self.vocab_size))

    def __repr__(self) -> str:
        defaults = {"prompt": (), "num_classes": 0, "noise": False, "single": False, "quantizer": Quantizer()}
        settings = [
            f"{name}={value!r}"
            for name, value in self._arguments().items()
            if name not in ("layout", "vocab") and value != defaults.get(name)
        ]
        book = self._plan.book
        ids = ", ".join(book.describe(kind) for kind in sorted(book.first, key=book.first.__getitem__))
        return f"Tokenizer({list(self.layout)}, {', '.join(settings)}\n  {self.vocab_size} ids: {ids})"


def tokenizer_json(tok: Tokenizer) -> bytes:
    """What `tok.save` writes, for a caller that writes it together with other files."""
    return saved.to_json(tok._arguments())
