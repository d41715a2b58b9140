"""pix2seq-tok encode"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from .._base.seeds import as_seeds, derive
from ..fields._fields import Label, Text
from ..readers._files import naming
from ..tokenizer._tasks import fitted, has, writable
from . import _options as options
from ._lines import Category, Line, beside, categories_of, write_lines
from ._terminal import counted, note, progress, wrote


def encode(
    path: options.Dataset,
    out: Annotated[Path, Option(help="The file of JSON lines. The tokenizer is saved beside it.")],
    task: options.Task = None,
    bins: Annotated[int | None, Option(help="Default: 1000.")] = None,
    tokenizer: options.TokenizerFile = None,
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
        options.refuse_with("with --tokenizer", bins=bins)
    elif raw_ids:
        raise ValueError("--raw-ids is for a saved tokenizer with room for those ids. Pass --tokenizer.")
    annotations = options.load_dataset(path, split, images)
    [tok] = options.load_tokenizers(annotations, task, None if bins is None else str(bins), tokenizer, "1000")
    categories = categories_of(annotations, raw_ids=raw_ids)
    labels = np.array([category.label for category in categories], np.int64)
    if not has(tok, Label) and not has(tok, Text) and len(categories) != 1:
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
    write_lines(out, lines(), categories, options.Guard(path, annotations, tokenizer), own if in_place else tok)
    wrote(f"{written['objects']} objects in {written['lines']} lines", out)
    if written["clipped"]:
        note(f"{written['clipped']} objects reached outside their image and were clipped")
    if totals.total():
        note(f"Left out: {counted(totals)}")
