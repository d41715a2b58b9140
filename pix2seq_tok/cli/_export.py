"""pix2seq-tok export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import formats
from . import _options as options
from ._terminal import amount, note, wrote

TrainingSplit = Annotated[str | None, Option(help="The split to write, or all. Default: the training split.")]


def export(
    path: options.Dataset,
    format_name: Annotated[str, options.FORMAT],
    out: Annotated[Path, Option(help="The file of JSON lines.")],
    trainer: Annotated[
        formats.TrainerName | None, Option(help="Write what this trainer loads. Default: image, prefix and suffix.")
    ] = None,
    prefix: Annotated[
        str | None, Option(help="The prompt, with {} for the class names. Default: the format's.")
    ] = None,
    prompts: Annotated[
        Path | None, Option(help="JSON that maps image ids or file names to prompts of their own.", metavar="FILE")
    ] = None,
    classes: Annotated[
        formats.Classes | None, Option(help="A prompt names all classes, those present, or one a line. Default: all.")
    ] = None,
    absent: Annotated[
        float | None, Option(help="For --classes each: the share of lines that ask for an absent class. Default: 0.25.")
    ] = None,
    texts: Annotated[bool, Option(help="An object that has a text goes by that, in place of its class.")] = True,
    order: options.Order = "given",
    seed: options.Seed = 0,
    max_objects: Annotated[int | None, Option(help="Drop the objects of an answer past this count.", min=1)] = None,
    max_tokens: options.MaxTokens = None,
    processor: Annotated[
        str | None,
        Option(
            "--processor",
            "--text-tokenizer",
            help="The model's hub name or folder, to count the tokens of each line.",
            metavar="NAME",
        ),
    ] = None,
    task: options.Task = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    image_max_pixels: Annotated[int | None, Option(help="LLaMA-Factory's setting, if you changed it.", min=1)] = None,
    split: TrainingSplit = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a dataset as prompts and answers, to fine-tune a vision-language model."""
    written = formats.export(
        path,
        format_name,
        out,
        trainer=trainer,
        prompts=prompts,
        prefix=prefix,
        classes=classes,
        absent=absent,
        texts=texts,
        task=task,
        order=order,
        seed=seed,
        max_objects=max_objects,
        max_tokens=max_tokens,
        processor=processor,
        min_pixels=min_pixels,
        max_pixels=max_pixels,
        image_max_pixels=image_max_pixels,
        split=split,
        images=images,
        overwrite=overwrite,
    )
    print_written(written, out)


def print_written(written: formats.Written, out: Path) -> None:
    wrote(f"{amount(written.objects, 'object')} in {amount(written.lines, 'line')}", out)
    for sentence in written.notes:
        note(sentence)
