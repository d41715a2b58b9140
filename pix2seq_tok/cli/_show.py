"""pix2seq-tok show"""

import re
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .._base.files import replacing
from ..formats._convert import Resizing
from ..tokenizer._tasks import columns_written
from . import _options as options
from ._outputs import Outputs
from ._terminal import progress, wrote


def show(
    out: Annotated[Path, Option(help="The folder for the pictures.")],
    path: options.DatasetOrScenes = None,
    task: options.Task = None,
    bins: options.BinList = None,
    tokenizer: options.TokenizerFile = None,
    tokens: Annotated[Path | None, Option(help="Draw these JSON lines of ids.", metavar="FILE")] = None,
    predictions: Annotated[Path | None, Option(help="Draw these COCO results.", metavar="FILE")] = None,
    config: Annotated[Path | None, Option(help="Draw the samples that this YAML makes.", metavar="FILE")] = None,
    count: Annotated[int, Option(help="How many images to draw.", min=1)] = 12,
    min_score: Annotated[float, Option(help="For --predictions: hide those below.")] = 0.3,
    order: Annotated[bool, Option("--order", help="Number and join the objects in sequence.")] = False,
    labels: Annotated[bool, Option(help="Write each object's class and score.")] = True,
    font: Annotated[Path | None, Option(help="A font file for the class names.")] = None,
    split: options.Split = None,
    images: options.Images = None,
) -> None:
    """Draw a dataset against its round trip, a model's output, or augmented samples."""
    from .. import draw
    from ..draw._pictures import legible, sheet
    from . import _comparisons

    annotations, outputs = options.load_dataset(path, split, images, task, tokenizer), None
    if tokens:
        options.refuse_with("with --tokens", task=task, bins=bins, predictions=predictions, config=config)
        outputs = Outputs(tokens, tokenizer, annotations if path else None, "skip", Resizing())
        comparisons = _comparisons.decoded(outputs, annotations, images or tokens.parent)
    elif predictions:
        options.refuse_with("with --predictions", task=task, bins=bins, tokenizer=tokenizer, config=config)
        if path is None:
            raise ValueError("Results do not hold their images or sizes. Give the PATH of the dataset.")
        comparisons = _comparisons.predicted(predictions, annotations, min_score)
    elif config:
        options.refuse_with("with --config", task=task, bins=bins, tokenizer=tokenizer)
        from ..data import Config

        recipe = Config(config)
        if annotations._masks and "polygons" in columns_written(recipe.tokenizer(annotations)):
            annotations = options.load_dataset(path, split, images, "polygons")
        comparisons = _comparisons.augmented(recipe, annotations)
    else:
        tokenizers = options.load_tokenizers(annotations, task, bins, tokenizer, "64")
        comparisons = _comparisons.round_trips(annotations, tokenizers)

    style: dict[str, Any] = {"skeleton": None if tokens and not path else annotations.skeleton, "font": font}
    guard = options.Guard(annotations, path, tokenizer, predictions, config, font, outputs.files if outputs else None)
    written = 0
    with progress("Drawing", count) as step:
        for written, (image_id, image, panels) in enumerate(islice(comparisons, count), 1):
            names = [category.name for category in outputs.categories] if outputs else annotations.class_names
            pixels, drawn = legible(image), {}
            for title, objects in panels.items():
                telling = objects._schema.keys() - objects.geometry().keys() - {"labels"}
                tagged = labels and (len(names) > 1 or bool(telling))
                drawn[title] = draw.objects(pixels, objects, class_names=names, labels=tagged, order=order, **style)
            name = re.sub(r"[^\w-]+", "_", str(image_id))[:60]
            guard.check(target := out / f"{written:03}_{name}.png")
            with replacing(target) as file:
                sheet(drawn).save(file, "PNG", compress_level=3)
            step()
    wrote(f"{written} pictures", out)
    if outputs:
        outputs.report()
