"""A dataset as prompts and answers, to fine-tune a vision-language model."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from ..._base.checks import check_int, one_of
from ..._base.errors import naming
from ..._base.files import PathLike
from ..._base.outputs import Guard
from ..._base.progress import progress
from ...columns import Annotations
from ...tokenizer import Order, Tokenizer
from .._convert import needs_size
from .._format import DEFAULT_PROMPT, Format
from .._registry import AnyFormat, get, title_of
from ._dataset import Written, file_of, finish_report, opened, task_for, training_images, writes_names, writes_polygons
from ._images import ExportedImages
from ._lengths import TokenCounter, files_of
from ._lines import Line, meta_of, write_lines, write_records
from ._samples import Classes, Prompts, Sampler, share_with_texts, templates_for
from ._trainers import IMAGE_MARK, Trainer, TrainerName, shrunk, trainer_named

DEFAULT_ABSENT = 0.25
MAX_ABSENT = 0.9

_MOST = 0.5
_WITHOUT_CHAT_TEMPLATE = ("paligemma", "florence2", "florence2-ocr", "florence2-polygons", "kosmos2")


def export(
    annotations: Annotations | PathLike,
    format: AnyFormat | PathLike,
    out: PathLike,
    *,
    trainer: TrainerName | None = None,
    prompts: Prompts | PathLike | None = None,
    prefix: str | None = None,
    classes: Classes | None = None,
    absent: float | None = None,
    texts: bool = True,
    task: str | None = None,
    order: Order = "given",
    seed: int = 0,
    max_objects: int | None = None,
    max_tokens: int | None = None,
    processor: Any = None,
    min_pixels: int | None = None,
    max_pixels: int | None = None,
    image_max_pixels: int | None = None,
    split: str | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
) -> Written:
    """Write a dataset as prompts and answers, to fine-tune a vision-language model.

    An image that a trainer would not see as it was labelled is saved as a plain copy in a folder beside `out`: one in
    memory, with an EXIF turn, or with more than 8 bits.

    Args:
        annotations: A dataset or its path, whose training split is taken. A selection of images is taken as it is.
        format: A format's name, a `Format`, a `Tokenizer` inside the language model, or the file of either.
        out: The file of JSON lines.
        trainer: "trl", "ms-swift" or "llamafactory". Without one, a line has an image, a prefix and a suffix.
        prompts: A prompt for each image: a list in their order, a mapping from image ids or file names, or the path
            of a `.json` file of either. Another string is the prompt of all. `{}` stands for the class names.
        prefix: The prompt of every image that `prompts` does not name. By default it is the format's.
        classes: What `{}` names: "all" classes, those "present", or "each" in a line of its own. By default it is
            "all"; "present" where most objects have texts; and "each" where the format writes no labels.
        absent: For "each": the share of lines that ask for a class that is not there. By default it is 0.25.
        texts: Whether an object that has a text goes by that, in place of the name of its class.
        task: The geometry to write. By default it is the first of the format's shapes that the dataset has.
        order: The order of an answer's objects, as in `Tokenizer.encode`.
        seed: For a random order, and for the absent classes.
        max_objects: Objects past this count are dropped from an answer, and counted.
        max_tokens: The same for an answer's length in tokens, which is estimated unless there is a `processor`.
        processor: The model's processor, or its hub name or folder. It counts each line with its prompt and image.
        min_pixels: For qwen2.5-vl: the processor's lower limit on an image's area.
        max_pixels: Its upper limit.
        image_max_pixels: LLaMA-Factory's setting of that name, if you have changed it.
        split: The split to take in place of the training split, or "all".
        images: The folder of the images, if they are not in a usual place.
        overwrite: Whether to replace a file that is not an earlier output of ours.

    Returns:
        What was written and left out, with notes on what the trainer's defaults would spoil.

    Raises:
        ValueError: If the format or the trainer cannot hold a label, an image has another size than its annotation
            says, or `out` is one of the inputs.
        FileExistsError: If `out` may hold someone's work.
    """
    out = Path(out)
    _check_options(classes, absent, max_objects, max_tokens)
    rules = trainer_named(trainer, image_max_pixels)
    spec = opened(format, min_pixels, max_pixels)
    if isinstance(spec, Tokenizer) and any(part.column not in (None, "texts") for part in spec.prompt):
        raise ValueError("An export's prompts are text, and this tokenizer's hold objects. Use training_batch.")
    dataset, report = training_images(annotations, split, images, as_polygons=writes_polygons(spec, task))
    chosen = task_for(spec, dataset, task)
    report.left_out["objects without this geometry"] += chosen.left_out
    if isinstance(prompts, str) and _names_json_file(prompts):
        prompts = Path(prompts)
    prompts_file = prompts if isinstance(prompts, os.PathLike) else None
    guard = Guard(annotations, dataset, file_of(format), prompts_file, files_of(processor), overwrite=overwrite)

    text_share = share_with_texts(spec, dataset) if texts else 0
    own_texts = text_share > 0
    templates = _templates(dataset, spec, prompts, prefix)
    loses_classes = not writes_names(spec) and (own_texts or len(dataset.class_names) > 1)
    classes = _choose_classes(classes, templates, loses_classes=loses_classes, text_share=text_share)
    if classes != "each" and absent is not None:
        raise ValueError(f'absent={absent} cannot be used without classes="each". Leave it out.')
    if own_texts:
        report.notes.append("Objects that have a text go by it. For the names of their classes, pass texts=False.")
    if loses_classes and classes != "each" and prompts is None:
        report.notes.append(
            f'warning: {title_of(spec)} writes no labels, so its answers do not tell classes apart. See classes="each".'
        )

    if rules:
        names = {*dataset.class_names, *(dataset.column("texts").values if own_texts else ())}
        rules.check(out, sorted(names), set(templates))
        if isinstance(spec, Format) and spec.resized:
            rules.check_not_shrunk(int(np.rint(dataset.sizes).prod(axis=1).max(initial=0)))
    counter = TokenCounter(processor, spec)
    writes_centres = chosen.name == "points" and not chosen.vertices and "points" not in dataset.column_types
    sampler = Sampler(
        dataset,
        spec,
        chosen,
        report,
        templates,
        own_texts=own_texts,
        classes=classes,
        absent=DEFAULT_ABSENT if absent is None else absent,
        order=order,
        seed=seed,
        max_objects=max_objects,
        max_tokens=max_tokens,
        count_tokens=counter.count,
        with_click_targets=writes_centres and trainer == "trl",
    )
    applies_exif = bool(rules and rules.applies_exif)
    image_files = ExportedImages(dataset, out, guard, applies_exif=applies_exif, needs_size=needs_size(spec))
    lines = _lines(sampler, image_files)
    if counter.processor:
        report.lengths = []
        lines = _counted(lines, counter, rules, report.lengths)
    if rules:
        report.files = _write_for_trainer(out, lines, rules, dataset, guard, is_chat=_is_chat(spec, counter))
    else:
        tokenizer = (file_of(format) or spec) if isinstance(spec, Tokenizer) else None
        lines = (_relative_to(out, line) for line in lines)
        report.files = write_lines(out, lines, meta_of(dataset, chosen.columns), guard, tokenizer)

    if classes == "each":
        report.notes.append(f"{sampler.absent_lines} lines ask for a class that is absent.")
    report.notes += image_files.notes()
    if max_tokens and processor is None:
        report.notes.append("Tokens were estimated. To count them, name the model with processor=NAME.")
    report.notes += _length_notes(report.lengths, counter, rules)
    if isinstance(spec, Format) and spec.resized:
        report.notes.append("The numbers fit only if the model's processor has the same min_pixels and max_pixels.")
    return finish_report(report, out)


def _check_options(classes: str | None, absent: float | None, max_objects: int | None, max_tokens: int | None) -> None:
    if classes is not None:
        one_of("classes", classes, get_args(Classes))
    if absent is not None and not 0 <= absent <= MAX_ABSENT:
        raise ValueError(f"absent must be from 0 to {MAX_ABSENT}, got {absent}.")
    if max_objects is not None:
        check_int("max_objects", max_objects, 1)
    if max_tokens is not None:
        check_int("max_tokens", max_tokens, 2)


def _names_json_file(text: str) -> bool:
    """A sentence may end in .json too, but it has spaces and is no file."""
    if not text.lower().endswith(".json"):
        return False
    return " " not in text or os.path.isfile(text)  # noqa: PTH113 - Path raises for a sentence too long to be a name


def _templates(
    dataset: Annotations, spec: Format | Tokenizer, prompts: Prompts | PathLike | None, prefix: str | None
) -> list[str]:
    if isinstance(prompts, os.PathLike):
        with naming(Path(prompts)):
            text = Path(prompts).read_text(encoding="utf-8-sig")
            return templates_for(dataset, msgspec.json.decode(text, type=dict[str, str] | list[str]), prefix)
    if prompts is None and prefix is None:
        prefix = spec.prompt if isinstance(spec, Format) else DEFAULT_PROMPT
    return templates_for(dataset, prompts, prefix)


def _choose_classes(
    classes: Classes | None, templates: list[str], *, loses_classes: bool, text_share: float
) -> Classes:
    fixed = next((template for template in templates if "{}" not in template), None)
    if classes is None:
        if fixed is None and loses_classes:
            return "each"
        # Only a prompt can say which expressions to find. Classes are not given away because a few have a text.
        return "present" if text_share >= _MOST else "all"
    if classes != "all" and fixed is not None:
        raise ValueError(f"The prompt {fixed!r:.80} names no classes. Pass a prefix=TEXT with {{}} in their place.")
    return classes


def _is_chat(spec: Format | Tokenizer, counter: TokenCounter) -> bool:
    """Whether the model has a chat template. Without its processor, the format tells which model it is."""
    if counter.processor:
        return bool(counter.processor.chat_template)
    return isinstance(spec, Tokenizer) or spec.syntax not in [get(name).syntax for name in _WITHOUT_CHAT_TEMPLATE]


def _lines(sampler: Sampler, image_files: ExportedImages) -> Iterator[Line]:
    """The lines, with the absolute paths of their images."""
    dataset = sampler.annotations
    with progress("Exporting", len(dataset)) as advance:
        for index, image_id in enumerate(dataset.image_ids):
            samples = list(sampler.samples_of(index))
            image = str(image_files.path_of(index)) if samples else None
            objects = dataset[index]
            for sample in samples:
                yield Line(
                    image_id,
                    image=image,
                    width=objects.width,
                    height=objects.height,
                    prefix=sample.prompt,
                    suffix=sample.answer,
                    class_name=sample.class_name,
                    click_targets=sample.click_targets,
                )
            advance()


def _counted(lines: Iterator[Line], counter: TokenCounter, rules: Trainer | None, lengths: list[int]) -> Iterator[Line]:
    """The same lines, whose lengths are added to the list as they pass."""
    for line in lines:
        width, height = shrunk(line.width or 1, line.height or 1, rules.max_pixels if rules else None)
        prompt = (line.prefix or "").replace(IMAGE_MARK, "")
        lengths.append(counter.count_line(prompt, line.suffix or "", width, height))
        yield line


def _relative_to(out: Path, line: Line) -> Line:
    image = os.path.relpath(line.image or "", out.parent.resolve())
    return msgspec.structs.replace(line, image=Path(image).as_posix())


def _write_for_trainer(
    out: Path, lines: Iterator[Line], rules: Trainer, dataset: Annotations, guard: Guard, *, is_chat: bool
) -> list[Path]:
    if any(isinstance(image_id, str) for image_id in dataset.image_ids):  # a column of `datasets` has one type
        lines = (msgspec.structs.replace(line, image_id=str(line.image_id)) for line in lines)
    side_files = rules.side_files(out)
    guard.check(*side_files, replaceable=lambda _: True)  # their other entries are kept
    return write_records(out, (rules.record(line, is_chat=is_chat) for line in lines), side_files, guard)


def _length_notes(lengths: list[int] | None, counter: TokenCounter, rules: Trainer | None) -> list[str]:
    notes = []
    if counter.failure:
        notes.append(f"Only the model's text tokenizer was loaded, because its processor failed: {counter.failure}")
    if lengths:
        notes.append(f"The longest line takes {max(lengths)} tokens, with its prompt and image.")
    return notes + (rules.length_notes(lengths) if rules else [])
