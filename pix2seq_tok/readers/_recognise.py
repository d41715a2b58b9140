"""Telling which format a file or folder is in."""

import os
from pathlib import Path

import msgspec

from .._base.files import PathLike
from ..columns._annotations import Annotations
from ._coco import read_coco, read_if_coco
from ._files import IMAGE_SUFFIXES, children, files_below, folded, in_split, naming, split_named, text_of
from ._labelme import read_labelme
from ._voc import parse_xml, read_voc
from ._yolo import NOT_LABELS, parse_yaml, read_yolo_folder, read_yolo_yaml

_DEEPEST = 4  # VOCdevkit/VOC2007/Annotations/x.xml
_KNOWN = "COCO JSON, YOLO, Pascal VOC XML or LabelMe JSON"


class _Keys(msgspec.Struct):
    images: msgspec.Raw = msgspec.Raw()
    shapes: msgspec.Raw = msgspec.Raw()


def read(path: PathLike, *, split: str | None = None, images: PathLike | None = None) -> Annotations:
    """Read a COCO, YOLO, Pascal VOC or LabelMe dataset from a file or a folder.

    Without `split`, every split is read. `images` is the folder of the images, where they are not in one
    of the usual places. They are opened only for a size that the annotations do not give.
    """
    root = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow a link out of the dataset
    folder = None if images is None else Path(images).absolute()
    if not root.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if folder and not folder.is_dir():
        raise FileNotFoundError(f"The image folder {images} does not exist.")
    whole_json = root.is_file() and root.suffix.lower() == ".json" and split is None
    if whole_json and (coco := read_if_coco(root, folder)) is not None:
        return coco
    kind, files = _search(root) if root.is_dir() else (_format_of(root), [root])
    base = root if root.is_dir() else root.parent

    if kind == "COCO":
        return read_coco(_one_a_split(in_split(files, base, split), base), folder)
    if kind == "YOLO":
        if len(files) > 1:
            raise ValueError(f"{root} holds several datasets: {_listed(files, base)}. Pass one of them.")
        return read_yolo_yaml(files[0], split, folder)
    if kind == "YOLO labels":
        return read_yolo_folder(root, split, folder)
    if kind == "Pascal VOC":
        return read_voc(files_below(root, (".xml",)) or files, base, split, folder)
    if kind == "LabelMe":
        below = [file for file in files_below(root, (".json",)) if _format_of(file) == "LabelMe"]
        return read_labelme(below or files, base, split, folder)
    raise ValueError(f"{path}: found no annotations in {_KNOWN}. For YOLO, pass the dataset's folder or YAML.")


def _format_of(file: Path) -> str | None:
    suffix = file.suffix.lower()
    with naming(file):
        if suffix == ".json":
            try:
                keys = msgspec.json.decode(text_of(file), type=_Keys)
            except msgspec.ValidationError:  # sound JSON of another shape, such as a list of results
                return None
            return "LabelMe" if keys.shapes else "COCO" if keys.images else None
        if suffix in (".yaml", ".yml"):
            document = parse_yaml(file)
            return "YOLO" if isinstance(document, dict) and document.keys() & {"names", "nc"} else None
        if suffix == ".xml":
            return "Pascal VOC" if parse_xml(file).tag == "annotation" else None
    return None


def _search(root: Path) -> tuple[str | None, list[Path]]:
    """The annotation files nearest to `root`, and their format."""
    level = children(root)
    for _ in range(_DEEPEST):
        found: dict[str, list[Path]] = {}
        for file in level:
            # One XML file shows the format, and the reader parses them all.
            if not (file.suffix.lower() == ".xml" and "Pascal VOC" in found) and (kind := _format_of(file)):
                found.setdefault(kind, []).append(file)
        if len(found) > 1:
            kinds = "; ".join(f"{kind} in {_listed(files[:1], root)}" for kind, files in found.items())
            raise ValueError(f"{root} holds more than one format: {kinds}. Pass the file or folder of one.")
        if found:
            return next(iter(found.items()))
        if _has_labels(level):
            return "YOLO labels", []
        level = [path for folder in level if folder.suffix.lower() not in IMAGE_SUFFIXES for path in children(folder)]
    return None, []


def _has_labels(paths: list[Path]) -> bool:
    images = {path.with_suffix("") for path in paths if path.suffix.lower() in IMAGE_SUFFIXES}
    texts = [path for path in paths if path.suffix.lower() == ".txt" and path.name.lower() not in NOT_LABELS]
    return any(text.with_suffix("") in images or "labels" in map(folded, text.parts[-3:-1]) for text in texts)


def _one_a_split(files: list[Path], root: Path) -> list[Path]:
    splits = [split_named(str(file.relative_to(root))) for file in files]
    if len(files) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise ValueError(f"{root} holds COCO files that are not one a split: {_listed(files, root)}. Pass one of them.")
    return files


def _listed(files: list[Path], root: Path) -> str:
    return ", ".join(str(file.relative_to(root)) for file in files[:6]) + ", ..." * (len(files) > 6)
