"""The table of readers, and telling which of them a file or folder is for."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from .._base.files import PathLike
from ..columns._annotations import Annotations
from . import _coco, _deeplabcut, _geojson, _labelme, _voc, _yolo
from ._files import files_below, listed, naming, nearest, spellings, text_of
from ._source import Source, named_splits


class _Reader(NamedTuple):
    recognises: Callable[[Path], object]
    read: Callable[[Source], Annotations]
    splits: Callable[[Source], list[str]]
    yields: bool


_READERS: dict[str, _Reader] = {}
_TEXTS = (".json", ".xml", ".yaml", ".yml", ".csv")


def register(
    name: str,
    *,
    recognises: Callable[[Path], object],
    read: Callable[[Source], Annotations],
    splits: Callable[[Source], list[str]] = named_splits,
    yields: bool = False,
) -> None:
    """Add a format to `readers.read`, and so to everything that takes a dataset's path.

    `recognises(file)` says whether a file holds annotations of this format. It is asked about a file that is
    passed, or about each file in a folder except the images, and before the readers registered earlier.
    `read(source)` gets a `Source`. `splits(source)` is for a format whose splits are not the names of its
    folders or files. A format that `yields` is read from a folder only if no other is there.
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
) -> Annotations:
    """Read a COCO, YOLO, Pascal VOC, LabelMe, DeepLabCut or GeoJSON dataset from a file or a folder.

    Without `split`, every split is read. `images` is the folder of the images, where they are not in one
    of the usual places. They are opened only for a size that the annotations do not give. With
    `masks="polygons"`, masks of pixels become outlines and holes of the same area. Every annotation file,
    shape and attribute is either in the result or counted in its `left_out`.
    """
    if masks not in (None, "polygons"):
        raise ValueError(f'masks must be "polygons" or None, got {masks!r}.')
    folder = None if images is None else Path(os.path.abspath(images))  # noqa: PTH100
    if folder and not folder.is_dir():
        raise FileNotFoundError(f"The image folder {images} does not exist.")
    name, given, files, others = _survey(path)
    source = Source(given, files, split, folder, masks, Counter({reason: len(some) for reason, some in others.items()}))
    result = _READERS[name].read(source)
    if not isinstance(result, Annotations):
        raise TypeError(f"The reader {name!r} returned a {type(result).__name__}. Use Annotations.from_objects.")
    result.left_out = dict(Counter(result.left_out) + source.left_out)
    unread = [file for some in others.values() for file in some]
    result._sources = list(dict.fromkeys([*result._sources, *files, *unread]))
    if len(result) and not result._rows[-1]:
        result.left_out = result.left_out or {"images' labels, as no image has an object": len(result)}
        reasons = ", ".join(f"{count} {reason}" for reason, count in result.left_out.items())
        warnings.warn(f"{path} has {len(result)} images and no objects. Left out: {reasons}.", stacklevel=2)
    return result


def splits(path: PathLike) -> list[str]:
    """The names that `read` takes as `split`. The usual three are "train", "val" and "test", however spelt."""
    name, given, files, _ = _survey(path)
    return _READERS[name].splits(Source(given, files))


def _survey(path: PathLike) -> tuple[str, Path, list[Path], dict[str, list[Path]]]:
    """The format, the path, the format's files, and by reason the other files that may hold annotations."""
    given = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow a link out of the dataset
    if not given.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    spellings.cache_clear()
    root, files = (given, files_below(given, images=False)) if given.is_dir() else (given.parent, [given])
    found: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        found[_format_of(file)].append(file)
    unknown = found.pop("", [])
    if not found:
        faults = filter(None, (_fault(file) for file in unknown if file.suffix.lower() in _TEXTS))
        remedy = next(faults, "For YOLO, pass the dataset's folder or YAML.")
        raise ValueError(f"{path}: found no annotations in any of: {', '.join(_READERS)}. {remedy}")

    # The nearest files decide. Plain text says least about its format.
    ranks = {
        name: (_READERS[name].yields, min((len(file.parts), file.suffix.lower() == ".txt") for file in some))
        for name, some in found.items()
    }
    name, *rivals = (name for name, rank in ranks.items() if rank == min(ranks.values()))
    if rivals:
        kinds = "; ".join(f"{kind} in {listed(nearest(found[kind])[:1], root)}" for kind in (name, *rivals))
        raise ValueError(f"{root} holds more than one format: {kinds}. Pass the file or folder of one.")
    own = found.pop(name)
    others = {f"files in another format ({kind})": some for kind, some in found.items()}
    suffixes = {file.suffix.lower() for file in own} & {".json", ".xml", ".csv"}
    for file in unknown:
        # Sound JSON of another shape is something else, such as results. Broken JSON may have been anything.
        if (suffix := file.suffix.lower()) in suffixes and (suffix != ".json" or _fault(file)):
            others.setdefault(f"{suffix[1:].upper()} files that are not annotations", []).append(file)
    return name, given, own, others


def _format_of(file: Path) -> str:
    with naming(file):
        return next((name for name in reversed(_READERS) if _READERS[name].recognises(file)), "")


def _fault(file: Path) -> str | None:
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
register("DeepLabCut", recognises=_deeplabcut.recognises, read=_deeplabcut.read, yields=True)
register("LabelMe", recognises=_labelme.recognises, read=_labelme.read)
register("Pascal VOC", recognises=_voc.recognises, read=_voc.read, splits=_voc.splits)
register("YOLO", recognises=_yolo.recognises, read=_yolo.read, splits=_yolo.splits)
register("COCO", recognises=_coco.recognises, read=_coco.read, splits=_coco.splits)
