"""What a YOLO dataset says about itself: Ultralytics' YAML, Darknet's .data, and lists of class names."""

import re
from pathlib import Path
from typing import Any

import msgspec

from .._base.errors import naming
from .._base.names import folded
from ..columns import COCO_PERSON, Skeleton, pairs_by_name
from ._files import head_of, lines_of, parse_yaml, parts_of
from ._splits import usual

MOST_CLASSES = 2**16
_NAME_FILES = ("classes.txt", "labels.txt", "_darknet.labels")


class Settings(msgspec.Struct):
    """The keys that are read. `download` holds a script, and is not one of them."""

    path: str | None = None
    task: Any = None  # `writers.write` says here whether long rows are outlines or oriented boxes
    names: list[str] | dict[int, str] | str | None = None
    nc: int | None = None
    kpt_shape: tuple[int, int] | None = None
    flip_idx: list[int] | None = None
    kpt_names: dict[str, list[str]] | list[str] | None = None
    kpt_oks_sigmas: tuple[float, ...] | None = None
    subsets: dict[str, list[str]] = {}


def is_settings(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".data":
        return re.search(rb"(?m)^\s*(names|train)\s*=", head_of(file)) is not None
    if suffix not in (".yaml", ".yml"):
        return False
    text = head_of(file, 2**24)
    keys = set(re.findall(rb"""(?m)(?:^|[{,]\s*)["']?(names|nc|kpt_shape|backbone)["']?\s*:""", text))
    return bool(keys) and b"backbone" not in keys  # a model's YAML has nc too


def is_names(name: str) -> bool:
    return name.lower() in _NAME_FILES or name.lower().endswith(".names")


def read_settings(file: Path) -> Settings:
    darknet = file.suffix.lower() == ".data"
    pairs = [line.partition("=") for line in lines_of(file) if line[0] not in "#;"] if darknet else []
    with naming(file):
        document: Any = {key.strip(): value.strip() for key, _, value in pairs} if darknet else parse_yaml(file)
        if not isinstance(document, dict):
            raise ValueError("it is not a YOLO dataset's YAML, which has the keys train, val and names.")
        stated = {key: value for key, value in document.items() if value not in ("", "~", "null", [])}
        listed = {key: [value] if isinstance(value, str) else value for key, value in stated.items()}
        subsets = {key: entries for key, entries in listed.items() if _is_subset(key, entries)}
        # Images keep one order however the file orders its keys.
        order = sorted(subsets, key=lambda key: {"train": 0, "val": 1, "test": 2}.get(usual(key) or "", 3))
        return msgspec.convert(stated | {"subsets": {key: subsets[key] for key in order}}, Settings, strict=False)


def _is_subset(key: str, entries: Any) -> bool:
    """CVAT names a key after each subset, whatever that is called."""
    if usual(key):
        return True
    if key in (*Settings.__struct_fields__, "download", "classes", "labels") or not isinstance(entries, list):
        return False
    paths = [parts_of(folded(entry)) if isinstance(entry, str) and "://" not in entry else [] for entry in entries]
    return all(parts and (parts[-1].endswith(".txt") or "images" in parts) for parts in paths)


def classes_of(settings: Settings, name_files: list[Path]) -> dict[int, str] | None:
    if isinstance(settings.names, dict):
        return dict(sorted(settings.names.items()))
    if isinstance(settings.names, list):
        return dict(enumerate(settings.names))
    lists = sorted(((lines_of(file), file) for file in name_files), key=lambda pair: -len(pair[0]))
    for names, file in lists:  # a tool that keeps a list in each folder only ever adds to it
        if names != lists[0][0][: len(names)]:
            raise ValueError(f"{file} and {lists[0][1]} name the classes differently. Remove the wrong one.")
    if lists:
        return dict(enumerate(lists[0][0]))
    return {i: str(i) for i in range(min(settings.nc, MOST_CLASSES))} if settings.nc else None


def skeleton_of(settings: Settings, classes: dict[int, str] | None) -> Skeleton | None:
    flips, sigmas = settings.flip_idx, settings.kpt_oks_sigmas
    if settings.kpt_shape is None:
        if flips or sigmas or settings.kpt_names:
            raise ValueError("it describes joints, but not how many a row has. Add kpt_shape: [joints, 2 or 3].")
        return None
    count, values = settings.kpt_shape
    if not 0 < count <= 2**12 or values not in (2, 3):
        raise ValueError(f"kpt_shape is {list(settings.kpt_shape)}. It must be [joints, 2] or [joints, 3].")
    if flips and (sorted(flips) != list(range(count)) or any(flips[j] != i for i, j in enumerate(flips))):
        raise ValueError(f"flip_idx must name the mirror twin of each of the {count} joints, got {flips}.")
    if sigmas and (len(sigmas) != count or not all(0 < sigma < float("inf") for sigma in sigmas)):
        raise ValueError(f"kpt_oks_sigmas must be {count} numbers above 0, one a joint, got {list(sigmas)}.")
    pairs = tuple((i, j) for i, j in enumerate(flips) if i < j) if flips else None

    written = settings.kpt_names or {}
    named = {tuple(names) for names in (written.values() if isinstance(written, dict) else [written])}
    people = {folded(name) for name in (classes or {}).values()} & {"person", "people", "human", "pedestrian"}
    if not named and people and count == len(COCO_PERSON.names) and pairs == COCO_PERSON.flip_pairs:
        named = {COCO_PERSON.names}
    if len(named) != 1 or len(names := named.pop()) != count:
        names = tuple(map(str, range(count)))
    limbs = COCO_PERSON.limbs if names == COCO_PERSON.names else ()
    return Skeleton(names, limbs, pairs_by_name(names) if pairs is None else pairs, sigmas)
