"""All that comes before the first step: reading, choosing and checking."""

import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from .. import Objects, Tokenizer, round_trip
from ..data import Config
from ..readers import Annotations
from ._samples import Batches, columns_of, fixed_vertices, writable
from ._settings import Settings, choose, find_task

_LONGEST = 2048  # tokens, unless the config asks for more
_MEASURED = 500  # images whose round trip is reported


@dataclass
class Plan:
    """What a run will do. `config` is the text of a config file that says it all."""

    task: str
    config: str
    settings: Settings
    tok: Tokenizer
    batches: Batches
    validation: Annotations
    fingerprint: str
    summary: list[str]


def make_plan(
    training: Annotations, validation: Annotations, origin: str, asked: str | None, given: dict[str, Any]
) -> Plan:
    """`origin` describes the validation images, `asked` is the task if one was named, and `given` a config."""
    chosen = choose(training, find_task(training, asked), given)
    options = chosen["sequence"]
    if refused := options.keys() & {"noise", "max_tokens", "padding", "pad_side"}:
        raise ValueError(f"The model does not use sequence: {min(refused)}. Remove it; max_tokens goes under `train`.")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "config.yaml").write_text(yaml.safe_dump(chosen), encoding="utf-8")
        try:
            dataset = Config(file).dataset(training)
        except ValueError as error:
            raise ValueError(str(error).replace(str(file), "The config")) from None
    tok, settings = dataset.tok, msgspec.convert(chosen["train"], Settings)
    if not tok.slots.first_position or tok.prompt or tok.single or tok.noise:
        raise ValueError("The model needs a layout with a position, and without a prompt, `single` or `noise`.")

    task = find_task(training, asked, columns_of(tok))

    images = [writable(objects, tok) for objects in training]
    lengths, digest = [], hashlib.sha256(yaml.safe_dump(chosen | {"train": chosen["train"] | {"workers": 0}}).encode())
    for row, objects in enumerate(images):
        try:
            ids = tok.encode(objects, max_vertices=options["max_vertices"]).ids
        except ValueError as error:
            raise ValueError(f"{training.image_paths[row]}: {error}") from None
        lengths.append(len(ids))
        digest.update(ids.tobytes())
    if settings.max_tokens is None:  # room for more objects than any image has, and for some wrong guesses
        record = sum(lengths) / max(sum(map(len, images)), 1)
        settings.max_tokens = chosen["train"]["max_tokens"] = min(round(1.5 * max(lengths) + 3 * record), _LONGEST)

    assert dataset.augment is not None
    batches = Batches(training, tok, dataset.augment, options, settings)
    summary = [
        f"Task: {task}, {sum(map(len, images))} objects in {len(training)} images",
        f"Checked on: {len(validation)} images {origin}",
        f"Image size: {settings.image_size[0]} x {settings.image_size[1]}, keeping each image's shape",
        f"Layout: {', '.join(map(str, tok.layout))}",
        *_outline_cost(training, images[:_MEASURED], tok),
        f"Bins: {tok.bins}. {_cost(batches, images[:_MEASURED])}",
        f"Length: up to {settings.max_tokens} tokens; the longest image takes {max(lengths)}",
        f"Augmentation: {', '.join(_names(chosen['augment'])) or 'none'}",
    ]
    left_out = training.left_out | {
        f"objects without {task}": sum(map(len, training)) - sum(map(len, images)),
        "images' last objects, for length": sum(length > settings.max_tokens for length in lengths),
    }
    if any(left_out.values()):
        summary.append(f"Left out: {', '.join(f'{count} {what}' for what, count in left_out.items() if count)}")
    config = yaml.safe_dump(chosen, sort_keys=False, default_flow_style=None)
    return Plan(task, config, settings, tok, batches, validation, digest.hexdigest(), summary)


def _cost(batches: Batches, images: list[Objects]) -> str:
    """In the images' own pixels, where the padding round them uses up bins too."""
    width, height = batches.settings.image_size
    padded = []
    for objects in images:
        scale = max(objects.width / width, objects.height / height)
        padded.append(objects.replace(width=width * scale, height=height * scale))
    report = round_trip(batches.tok, padded)
    ceiling = "" if report.ap is None else f", and limit AP to {report.ap:.3f}"
    return f"They move a coordinate by {report.mean_error_px:.2f} px on average{ceiling}"


def _outline_cost(training: Annotations, images: list[Objects], tok: Tokenizer) -> Iterator[str]:
    for count in fixed_vertices(tok):
        overlaps = []
        for before, after in zip(training, images, strict=False):
            outlines = before.geometry()["polygons"]
            if (present := outlines.present()).sum() == len(after):
                overlaps += outlines.take(present.nonzero()[0]).overlaps(after.geometry()["polygons"]).tolist()
        mean = sum(overlaps) / max(len(overlaps), 1)
        yield f"Outlines: {count} points along each one's largest ring, which keep a mean IoU of {mean:.3f}"


def _names(transforms: list[Any]) -> Iterator[str]:
    for entry in transforms:
        yield from [entry] if isinstance(entry, str) else entry
