"""pix2seq-tok encode"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from .._base.seeds import as_seeds, derive
from ..columns._annotations import Annotations
from ..fields import Label
from ..readers._files import naming
from ..tokenizer._tasks import columns_written, fitted, writable
from ..tokenizer._tokenizer import Tokenizer
from . import _options as options
from ._lines import Category, Line, beside, categories_of, meta_of, write_lines
from ._terminal import counted, note, progress, wrote


def encode(
    path: options.Dataset,
    out: Annotated[Path, Option(help="The file of JSON lines. The tokenizer is saved beside it.")],
    task: options.Task = None,
    bins: Annotated[int | None, Option(help="Default: 1000.")] = None,
    tokenizer: options.TokenizerFile = None,
    columns: Annotated[
        str | None, Option(help="Further categories to write after the class, such as colour.", metavar="A,B")
    ] = None,
    order: options.Order = "given",
    seed: options.Seed = 0,
    max_tokens: options.MaxTokens = None,
    raw_ids: Annotated[
        bool, Option("--raw-ids", help="Category ids are the labels, as Google's models take them.")
    ] = False,
    split: options.Split = None,
    images: options.Images = None,
) -> None:
    """Write a dataset as token ids, one line an image."""
    if tokenizer:
        options.refuse_with("with --tokenizer", bins=bins, columns=columns)
    elif raw_ids:
        raise ValueError("--raw-ids is for a saved tokenizer with room for those ids. Pass --tokenizer.")
    annotations = options.load_dataset(path, split, images, task, tokenizer)
    [tok] = options.load_tokenizers(annotations, task, None if bins is None else str(bins), tokenizer, "1000")
    tok = _with_columns(tok, columns.split(","), annotations) if columns else tok
    layout = columns_written(tok)
    categories = categories_of(annotations, raw_ids=raw_ids)
    labels = np.array([category.label for category in categories], np.int64)
    if "labels" not in layout and "texts" not in layout and len(categories) != 1:
        categories = [Category(0, "object", 0)]
    totals: Counter[str] = Counter(annotations.left_out)
    written: Counter[str] = Counter()

    def lines() -> Iterator[Line]:
        with progress("Encoding", len(annotations)) as step:
            for row, (image_id, original) in enumerate(zip(annotations.image_ids, annotations, strict=True)):
                objects = fitted(tok, original, annotations.class_names)
                if raw_ids and objects.labels is not None:
                    objects = objects.replace(labels=labels[objects.labels])
                totals["objects without this geometry"] += int((~writable(tok, original)).sum())
                if "polygons" in layout and not any(getattr(field, "holes", False) for field in tok.layout):
                    totals["holes, which the tokenizer fills"] += sum(map(len, objects.holes or ()))
                for one in objects if tok.single and len(objects) else [objects]:
                    with naming(f"image {image_id}"):
                        own_seed = derive(int(as_seeds([seed], 1)[0]), row)
                        encoded = tok.encode(one, order=order, seed=own_seed, max_tokens=max_tokens)
                    totals["objects past --max-tokens"] += encoded.dropped
                    written.update(lines=1, objects=len(encoded.index), clipped=encoded.clipped)
                    name = annotations.image_paths[row].name
                    yield Line(image_id, name, width=one.width, height=one.height, ids=encoded.ids.tolist())
                step()

    own = beside(out, "tokenizer", writing=True)
    in_place = tokenizer and own.exists() and own.samefile(tokenizer)
    meta = meta_of(categories, {name: names for name, names in annotations.value_names.items() if name in layout})
    write_lines(out, lines(), meta, options.Guard(path, annotations, tokenizer), own if in_place else tok)
    wrote(f"{written['objects']} objects in {written['lines']} lines", out)
    if written["clipped"]:
        note(f"{written['clipped']} objects reached outside their image and were clipped")
    if totals.total():
        note(f"Left out: {counted(totals)}")


def _with_columns(tok: Tokenizer, names: list[str], annotations: Annotations) -> Tokenizer:
    known, labels = annotations.value_names, []
    for name in dict.fromkeys(map(str.strip, names)):
        if name not in known:
            raise ValueError(f"The dataset has no further category {name!r}. It has: {', '.join(known) or 'none'}.")
        labels.append(Label(column=name, classes=len(known[name])))
    return Tokenizer([*tok.layout, *labels], bins=tok.bins, num_classes=tok.num_classes)
