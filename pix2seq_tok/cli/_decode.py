"""pix2seq-tok decode"""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from .._base.errors import Errors
from .._base.files import replacing
from ..formats._convert import Resizing
from ..metrics._records import records
from . import _options as options
from ._outputs import Outputs
from ._terminal import progress, wrote


def decode(
    file: Annotated[Path, Argument(help="JSON lines with ids, or with --format a model's answers.")],
    out: Annotated[Path, Option(help="The COCO file to write.")],
    tokenizer: options.TokenizerFile = None,
    format_name: options.Format = None,
    dataset: Annotated[Path | None, Option(help="Gives the sizes and categories that FILE does not.")] = None,
    results: Annotated[bool, Option("--results", help="Write a list of results, as --format always does.")] = False,
    errors: Annotated[Errors | None, Option(help="Default: raise for ids, and skip for answers.")] = None,
    key: Annotated[str | None, Option(help="The key of a line that holds the answer or the ids.")] = None,
    exported: Annotated[
        Path | None, Option(help="The lines that were answered, in order, where FILE names no images.", metavar="FILE")
    ] = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    split: options.Split = None,
    images: options.Images = None,
) -> None:
    """Turn token ids into a COCO dataset, or a model's answers into COCO results."""
    if format_name:
        options.refuse_with("with --format", tokenizer=tokenizer)
    else:
        options.refuse_with("without --format", min_pixels=min_pixels, max_pixels=max_pixels)
    errors = errors or ("skip" if format_name else "raise")
    resizing = Resizing(min_pixels=min_pixels, max_pixels=max_pixels)
    spec = options.load_format(format_name) if format_name else None
    annotations = options.load_dataset(dataset, split, images, spec.shapes[0] if spec else None) if dataset else None
    outputs = Outputs(file, spec or tokenizer, annotations, errors, resizing, key=key, exported=exported)
    options.refuse_overwriting(out, outputs.files, options.format_file(format_name), dataset, annotations)
    results = results or bool(format_name)

    listed: dict[Any, dict[str, Any]] = {}
    count = 0
    with replacing(out) as target, progress("Decoding") as step:
        target.write(b"[" if results else b'{"info": {}, "annotations": [')
        for image_id, name, _, objects in outputs:
            image = {"id": image_id, "file_name": name, "width": objects.width, "height": objects.height}
            if listed.setdefault(image_id, image) != image:
                raise ValueError(f"{file}: two different images have the id {image_id}. Give each its own.")
            for record in records(objects, image_id):
                count += 1
                record["category_id"] = outputs.categories[record["category_id"]].id
                record |= {"score": record.get("score", 1.0)} if results else {"id": count, "iscrowd": 0}
                if attributes := _named(record, outputs.value_names):
                    record["attributes"] = attributes
                target.write(b"," * (count > 1) + b"\n" + msgspec.json.encode(record))
            step()
        target.write(b"\n]")
        if not results:
            categories = [{k: v for k, v in c.items() if k != "label"} for c in msgspec.to_builtins(outputs.categories)]
            target.write(b",\n" + msgspec.json.encode({"images": list(listed.values()), "categories": categories})[1:])
        target.write(b"\n")
    wrote(f"{count} objects of {len(listed)} images", out)
    outputs.report()


def _named(record: dict[str, Any], value_names: dict[str, list[str]]) -> dict[str, str]:
    """Further categories by their names, as CVAT writes them. A code that has no name stands for itself."""
    codes = {column: record[column] for column in value_names.keys() & record.keys()}
    return {
        column: value_names[column][code] if code < len(value_names[column]) else str(code)
        for column, code in sorted(codes.items())
    }
