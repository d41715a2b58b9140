"""The options that commands share, and what they load."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import formats, readers, scenes
from .._base.errors import naming
from .._base.progress import progress
from ..columns import Annotations
from ..task import Task as TaskOfDataset
from ..tokenizer import Order as ObjectOrder
from ..tokenizer import Tokenizer, with_bins

_DATASET = "A dataset's file or folder, such as COCO, YOLO, Pascal VOC or LabelMe."
Dataset = Annotated[Path, Argument(help=_DATASET, metavar="PATH")]
DatasetOrScenes = Annotated[Path | None, Argument(help=f"{_DATASET} Default: generated scenes.", metavar="[PATH]")]
Split = Annotated[str | None, Option(help="Read one split, such as val. Default: all.")]
Images = Annotated[Path | None, Option(help="The folder of the images, if they are not in a usual place.")]
Task = Annotated[str | None, Option(help="The geometry to use, such as boxes, polygons, keypoints or points.")]
BinList = Annotated[str | None, Option("--bins", help="One or more counts of bins.", metavar="A,B,C")]
TokenizerFile = Annotated[Path | None, Option("--tokenizer", help="A saved tokenizer.", metavar="FILE")]
MaxTokens = Annotated[int | None, Option(help="Drop whole objects past this length.", min=2)]
Order = Annotated[ObjectOrder, Option(help="The order of the objects in a sequence.")]
Seed = Annotated[int, Option(help="For what is chosen at random.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that may hold labels or images.")]
FirstClass = Annotated[int | None, Option(help="Whether results count classes from 0 or from 1.", min=0, max=1)]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
FORMAT = Option(
    "--format", help=f"A declaration, a saved tokenizer, or {', '.join(formats.NAMES)}.", metavar="FILE|NAME"
)
Format = Annotated[str | None, FORMAT]
MinPixels = Annotated[int | None, Option(help="For qwen2.5-vl: the processor's min_pixels.")]
MaxPixels = Annotated[int | None, Option(help="For qwen2.5-vl: the processor's max_pixels.")]


def load_dataset(
    path: Path | None, split: str | None, images: Path | None, task: str | None = None, tokenizer: Path | None = None
) -> Annotations:
    """Run-length masks become outlines where the task, or the saved tokenizer, needs polygons."""
    if path is None:
        if split:
            raise ValueError("The generated scenes have no splits. Give the PATH of a dataset.")
        return scenes.generate()
    needed = TaskOfDataset.for_tokenizer(Tokenizer.load(tokenizer)).columns if tokenizer else [task]
    with progress("Reading"):
        return readers.read(path, split=split, images=images, masks="polygons" if "polygons" in needed else None)


def load_format(name: str) -> formats.Format | Tokenizer:
    file = format_file(name)
    return formats.load(file) if file else formats.get(name)


def format_file(name: str | None) -> Path | None:
    """The declaration that --format names, unless it names a known format."""
    if name is None or name in formats.NAMES:
        return None
    return Path(name) if Path(name).suffix.lower() in (".yaml", ".yml", ".json") or Path(name).is_file() else None


def parse_bins(bins: str) -> list[int]:
    words = bins.split(",")
    if not all(word.strip().isdecimal() for word in words):
        raise ValueError(f"--bins takes whole numbers with commas between them, such as 64,224,1000; got {bins!r}.")
    return list(dict.fromkeys(map(int, words)))


def load_tokenizers(
    annotations: Annotations, task: str | None, bins: str | None, file: Path | None, default_bins: str
) -> list[Tokenizer]:
    """One for each count of bins: the saved tokenizer, or else the default one for the task."""
    counts = parse_bins(default_bins if bins is None else bins)
    if file is None:
        chosen = TaskOfDataset.infer(annotations, task, prefer="boxes")
        return [chosen.tokenizer(count) for count in counts]
    tok = Tokenizer.load(file)
    with naming(file):
        TaskOfDataset.for_tokenizer(tok, annotations, task)  # which refuses one that does not fit
    return [tok] if bins is None else [with_bins(tok, count) for count in counts]


def refuse_with(option: str, **others: object) -> None:
    """An option that would have no effect is an error, and not passed over."""
    for name, value in others.items():
        if value is not None:
            raise ValueError(f"--{name.replace('_', '-')} cannot be used {option}. Leave one of them out.")
