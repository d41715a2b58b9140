"""pix2seq-tok export"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from .. import formats
from . import _options as options
from . import _trainers as trainers
from ._format_data import task_for
from ._lines import Line, categories_of, meta_of, write_lines
from ._questions import Classes, Question, Questions, estimated_tokens
from ._terminal import counted, note, progress, wrote

_ABSENT = 0.25
_WITHOUT_CHAT = ("paligemma", "florence2", "florence2-ocr", "florence2-polygons", "kosmos2")  # have no chat template


def export(
    path: options.Dataset,
    format_name: Annotated[str, options.FORMAT],
    out: Annotated[Path, Option(help="The file of JSON lines.")],
    trainer: Annotated[
        trainers.Name | None, Option(help="Write what this trainer loads. Default: image, prefix and suffix.")
    ] = None,
    prefix: Annotated[
        str | None, Option(help="The prompt, with {} for the class names. Default: the format's.")
    ] = None,
    classes: Annotated[
        Classes | None, Option(help="A prompt names all classes, those present, or one a line. Default: all.")
    ] = None,
    absent: Annotated[
        float | None,
        Option(help=f"For --classes each: the share of lines that ask in vain. Default: {_ABSENT}.", min=0, max=0.9),
    ] = None,
    order: options.Order = "given",
    seed: options.Seed = 0,
    max_objects: Annotated[int | None, Option(help="Drop the objects of an answer past this count.", min=1)] = None,
    max_tokens: options.MaxTokens = None,
    text_tokenizer: Annotated[
        str | None, Option(help="The model's hub name or folder, to count tokens. Default: estimate.", metavar="NAME")
    ] = None,
    task: options.Task = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    split: options.Split = None,
    images: options.Images = None,
) -> None:
    """Write a dataset as prompts and answers, to fine-tune a vision-language model."""
    spec = options.load_format(format_name)
    annotations = options.load_dataset(path, split, images, task or spec.shapes[0])
    chosen = task_for(spec, annotations, task)
    template = spec.prompt if prefix is None else prefix
    nameless = not spec.labelled and len(annotations.class_names) > 1
    classes = classes or ("each" if nameless and "{}" in template else "all")
    if classes != "each":
        options.refuse_with("without --classes each", absent=absent)
        if nameless:
            note(f"warning: {spec} writes no labels, so its answers do not tell the classes apart. See --classes each.")
    if classes != "all" and "{}" not in template:
        raise ValueError(f"The prompt {template!r} names no classes. Pass a --prefix with {{}} in their place.")
    count_tokens = _counter(text_tokenizer) if text_tokenizer else estimated_tokens
    questions = Questions(
        annotations,
        chosen,
        prompt=lambda names: template.replace("{}", spec.class_separator.join(names)),
        answer=lambda objects: formats.to_text(objects, spec, min_pixels=min_pixels, max_pixels=max_pixels),
        count_tokens=count_tokens,
        classes=classes,
        absent=_ABSENT if absent is None else absent,
        order=order,
        seed=seed,
        max_objects=max_objects,
        max_tokens=max_tokens,
    )

    def each() -> Iterator[Question]:
        with progress("Exporting", len(annotations)) as step:
            for row in range(len(annotations)):
                yield from questions.of(row)
                step()

    guard = options.Guard(path, annotations, options.format_file(format_name), _files_of(text_tokenizer))
    if trainer:
        chat = spec.syntax not in [formats.get(name).syntax for name in _WITHOUT_CHAT]
        writer = trainers.Trainer(trainer, count_tokens, chat=chat, resized=spec.resized)
        writer.check(annotations.class_names, template)
        # A column of `datasets` has one type.
        writer.write(out, each(), guard, text_ids=any(isinstance(i, str) for i in annotations.image_ids))
        writer.warn()
    else:
        lines = (_line(question, out) for question in each())
        write_lines(out, lines, meta_of(categories_of(annotations)), guard, None)

    counts, left_out = questions.counts, Counter(annotations.left_out) + questions.left_out
    wrote(f"{counts['objects']} objects in {counts['lines']} lines", out)
    if classes == "each":
        note(f"{counts['absent']} lines ask for a class that is absent")
    if counts["clipped"]:
        note(f"{counts['clipped']} objects reached outside their image and were clipped")
    if lost := sum(not image.is_file() for image in annotations.image_paths):
        note(f"{lost} images were not found. Say where they are with --images FOLDER.")
    if max_tokens and not text_tokenizer:
        note("Tokens were estimated. To count them, name the model with --text-tokenizer.")
    if left_out:
        note(f"Left out: {counted(left_out)}")


def _line(question: Question, out: Path) -> Line:
    return Line(
        question.image_id,
        image=Path(os.path.relpath(question.image.resolve(), out.parent.resolve())).as_posix(),
        width=question.width,
        height=question.height,
        prefix=question.prompt,
        suffix=question.answer,
        class_name=question.class_name,
    )


def _counter(name: str) -> Callable[[str], int]:
    from ..text import TextTokenizer

    backend = TextTokenizer.from_pretrained(name)._backend
    backend.encode_special_tokens = False  # a trainer reads a format's tags as the tokens that they are
    return lambda text: len(backend.encode(text, add_special_tokens=False))


def _files_of(text_tokenizer: str | None) -> list[Path]:
    place = Path(text_tokenizer or "")
    return [*place.glob("*.json"), *place.glob("*.txt"), place] if text_tokenizer else []
