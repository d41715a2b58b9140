"""The registered readers, and telling which of them a file or folder is for."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from .._base.errors import naming
from .._base.files import PathLike
from ..columns import Annotations
from . import _box_table, _coco, _cvat, _deeplabcut, _dota, _geojson, _label_studio, _labelme, _unread, _voc, _yolo
from ._files import files_below, head_of, listed, nearest, spellings, text_of
from ._source import Source, named_splits
from ._splits import ALL


class _Reader(NamedTuple):
    recognises: Callable[[Path], object]
    read: Callable[[Source], Annotations]
    splits: Callable[[Source], list[str]]
    yields: bool


_READERS: dict[str, _Reader] = {}
_TEXT_SUFFIXES = (".json", ".xml", ".yaml", ".yml", ".csv")
_USUAL_REMEDY = "Export the labels as COCO JSON. For YOLO, pass the dataset's folder or YAML."


def register(
    name: str,
    *,
    recognises: Callable[[Path], object],
    read: Callable[[Source], Annotations],
    splits: Callable[[Source], list[str]] = named_splits,
    yields: bool = False,
) -> None:
    """Add a format to `readers.read`, and so to everything that takes a dataset's path.

    Args:
        name: The format's name in messages.
        recognises: Says whether a file holds annotations of this format. It is asked about a file that is passed, or
            about each file in a folder except the images, and before the readers that were registered earlier.
        read: Makes the dataset from a `Source`.
        splits: Lists the splits, for a format in which they are not the names of its folders or files.
        yields: The format is read from a folder only if no other is there.

    Raises:
        ValueError: If the name is taken.
    """
    if name.casefold() in map(str.casefold, _READERS):
        raise ValueError(f"There is already a reader called {name!r}. Choose a name other than {', '.join(_READERS)}.")
    if not all(map(callable, (recognises, read, splits))):
        raise TypeError(f"The reader {name!r} needs functions: recognises(file), read(source) and splits(source).")
    _READERS[name] = _Reader(recognises, read, splits, yields)


def read(
    path: PathLike,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    masks: Literal["polygons"] | None = None,
    class_property: str | None = None,
) -> Annotations:
    """Read a dataset in COCO, YOLO, Pascal VOC, LabelMe, CVAT, Label Studio, DOTA, CSV, DeepLabCut or GeoJSON form.

    Args:
        path: A file or a folder. The format is recognised.
        split: The split to read, such as "val". By default every split is read, and whatever makes training data of
            the result takes only the training split. With "all" the splits are read as one.
        images: The folder of the images, if they are not in a usual place. They are opened only for a size that
            the annotations do not give.
        masks: With "polygons", masks of pixels become outlines and holes of the same area.
        class_property: For GeoJSON, the property that holds a feature's class.

    Returns:
        The dataset. Every annotation file, shape and attribute is either in it or counted in its `left_out`.

    Raises:
        ValueError: If no format is recognised, or a file is malformed. The message names the file and a remedy.
        FileNotFoundError: If `path` or `images` does not exist.
    """
    if masks not in (None, "polygons"):
        raise ValueError(f'masks must be "polygons" or None, got {masks!r}.')
    image_folder = None if images is None else Path(os.path.abspath(images))  # noqa: PTH100
    if image_folder and not image_folder.is_dir():
        raise FileNotFoundError(f"The image folder {images} does not exist.")
    survey = _survey(path)
    if class_property is not None and survey.format in _BUILT_IN - {"GeoJSON"}:
        raise ValueError(f"class_property= is for GeoJSON, and {path} is {survey.format}. Leave it out.")
    left_out = Counter({reason: len(files) for reason, files in survey.other_files.items()})
    as_one = split == ALL and ALL not in splits(path)
    source = Source(survey.path, survey.files, None if as_one else split, image_folder, masks, left_out, class_property)
    result = _READERS[survey.format].read(source)
    if not isinstance(result, Annotations):
        found = type(result).__name__
        raise TypeError(f"The reader {survey.format!r} returned a {found}. Use Annotations.from_objects.")
    result.read_from = (survey.path, image_folder) if split is None else None
    result.split_from = None if split is None or as_one else (survey.path, image_folder)
    result.left_out = dict(Counter(result.left_out) + source.left_out)
    other_files = [file for files in survey.other_files.values() for file in files]
    result.source_files = list(dict.fromkeys([*result.source_files, *survey.files, *other_files]))
    if len(result) and not result.offsets[-1]:
        result.left_out = result.left_out or {"images' labels, as no image has an object": len(result)}
        reasons = ", ".join(f"{count} {reason}" for reason, count in result.left_out.items())
        warnings.warn(f"{path} has {len(result)} images and no objects. Left out: {reasons}.", stacklevel=2)
    return result


def splits(path: PathLike) -> list[str]:
    """The names that `read` takes as `split`. The usual three are "train", "val" and "test", however spelt."""
    survey = _survey(path)
    return _READERS[survey.format].splits(Source(survey.path, survey.files))


class _Survey(NamedTuple):
    format: str
    path: Path
    files: list[Path]  # in that format
    other_files: dict[str, list[Path]]  # that may hold annotations, by the reason why they are not read


def _survey(given: PathLike) -> _Survey:
    path = Path(os.path.abspath(given))  # noqa: PTH100 - resolve() would follow a link out of the dataset
    if not path.exists():
        raise FileNotFoundError(f"{given} does not exist.")
    spellings.cache_clear()
    by_format: dict[str, list[Path]] = defaultdict(list)
    for file in files_below(path, images=False) if path.is_dir() else [path]:
        by_format[_format_of(file)].append(file)
    unknown = by_format.pop("", [])
    if not by_format:
        broken = filter(None, (_why_broken(file) for file in unknown if file.suffix.lower() in _TEXT_SUFFIXES))
        remedy = next(broken, None) or _unread.describe(unknown) or _USUAL_REMEDY
        raise ValueError(f"{given}: found no annotations in any of: {', '.join(_READERS)}. {remedy}")

    ranks = {name: _rank(name, files) for name, files in by_format.items()}
    name, *rivals = (name for name, rank in ranks.items() if rank == min(ranks.values()))
    if rivals:
        found = "; ".join(f"{kind} in {listed(nearest(by_format[kind])[:1], path)}" for kind in (name, *rivals))
        raise ValueError(f"{path} holds more than one format: {found}. Pass the file or folder of one.")
    files = by_format.pop(name)
    other_files = {f"files in another format ({kind})": others for kind, others in by_format.items()}
    suffixes = {file.suffix.lower() for file in files} & {".json", ".xml", ".csv"}
    for file in unknown:
        suffix = file.suffix.lower()
        # Valid JSON of another shape is something else, such as results. Broken JSON may have been anything.
        if suffix in suffixes and (suffix != ".json" or _why_broken(file)):
            other_files.setdefault(f"{suffix[1:].upper()} files that are not annotations", []).append(file)
    return _Survey(name, path, files, other_files)


def _rank(name: str, files: list[Path]) -> tuple[bool, bool, int, bool]:
    """The format of the lowest rank is read. The nearest files decide, and plain text says least about its format."""
    # Exports in other formats come with a data.yaml too, and with empty text files, which could be YOLO's.
    has_no_labels = name == "YOLO" and not any(file.suffix.lower() == ".txt" and head_of(file) for file in files)
    depth, is_text = min((len(file.parts), file.suffix.lower() == ".txt") for file in files)
    return has_no_labels, _READERS[name].yields, depth, is_text


def _format_of(file: Path) -> str:
    with naming(file):
        return next((name for name in reversed(_READERS) if _READERS[name].recognises(file)), "")


def _why_broken(file: Path) -> str | None:
    """Why a file cannot be read at all."""
    try:
        with naming(file):
            text = text_of(file)
            if file.suffix.lower() == ".json":
                msgspec.json.decode(text, type=msgspec.Raw)
    except ValueError as error:
        return str(error)
    return None


register("GeoJSON", recognises=_geojson.recognises, read=_geojson.read, yields=True)
register("CSV of boxes", recognises=_box_table.recognises, read=_box_table.read, splits=_box_table.splits, yields=True)
register("DeepLabCut", recognises=_deeplabcut.recognises, read=_deeplabcut.read, yields=True)
register("Label Studio JSON", recognises=_label_studio.recognises, read=_label_studio.read)
register("LabelMe", recognises=_labelme.recognises, read=_labelme.read)
register("CVAT XML", recognises=_cvat.recognises, read=_cvat.read, splits=_cvat.splits)
register("Pascal VOC", recognises=_voc.recognises, read=_voc.read, splits=_voc.splits)
register("YOLO", recognises=_yolo.recognises, read=_yolo.read, splits=_yolo.splits)
register("DOTA text", recognises=_dota.recognises, read=_dota.read)
register("COCO", recognises=_coco.recognises, read=_coco.read, splits=_coco.splits)
_BUILT_IN = frozenset(_READERS)
