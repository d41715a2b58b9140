"""What a YOLO dataset says about itself: Ultralytics' YAML, Darknet's .data, and lists of class names."""

import re
from pathlib import Path
from typing import Any

import msgspec

from .._base.errors import naming
from .._base.names import folded
from ..columns import COCO_PERSON, Skeleton, pairs_by_name
from ._files import head_of, lines_of, parse_yaml, parts_of, text_of
from ._splits import usual

MAX_CLASSES = 2**16
_MAX_JOINTS = 2**12
_PEOPLE = ("person", "people", "human", "pedestrian")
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
    with naming(file):
        document = _darknet_settings(file) if file.suffix.lower() == ".data" else parse_yaml(file)
        if not isinstance(document, dict):
            raise ValueError("it is not a YOLO dataset's YAML, which has the keys train, val and names.")
        values = {key: value for key, value in document.items() if value not in ("", "~", "null", [])}
        as_lists = {key: [value] if isinstance(value, str) else value for key, value in values.items()}
        subsets = {key: entries for key, entries in as_lists.items() if _is_subset(key, entries)}
        # Images keep one order however the file orders its keys.
        order = sorted(subsets, key=lambda key: {"train": 0, "val": 1, "test": 2}.get(usual(key) or "", 3))
        return msgspec.convert(values | {"subsets": {key: subsets[key] for key in order}}, Settings, strict=False)


def _darknet_settings(file: Path) -> dict[str, Any]:
    pairs = [line.strip().partition("=") for line in text_of(file).splitlines()]
    return {key.strip(): value.strip() for key, _, value in pairs if key and key[0] not in "#;"}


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
    return {i: str(i) for i in range(min(settings.nc, MAX_CLASSES))} if settings.nc else None


def skeleton_of(settings: Settings, classes: dict[int, str] | None) -> Skeleton | None:
    twins = settings.flip_idx
    sigmas = settings.kpt_oks_sigmas
    if settings.kpt_shape is None:
        if twins or sigmas or settings.kpt_names:
            raise ValueError("it describes joints, but not how many a row has. Add kpt_shape: [joints, 2 or 3].")
        return None
    count, values_a_joint = settings.kpt_shape
    if not 0 < count <= _MAX_JOINTS or values_a_joint not in (2, 3):
        raise ValueError(f"kpt_shape is {list(settings.kpt_shape)}. It must be [joints, 2] or [joints, 3].")
    if twins and (sorted(twins) != list(range(count)) or any(twins[twin] != i for i, twin in enumerate(twins))):
        raise ValueError(f"flip_idx must name the mirror twin of each of the {count} joints, got {twins}.")
    if sigmas and (len(sigmas) != count or not all(0 < sigma < float("inf") for sigma in sigmas)):
        raise ValueError(f"kpt_oks_sigmas must be {count} numbers above 0, one a joint, got {list(sigmas)}.")

    flip_pairs = tuple((i, twin) for i, twin in enumerate(twins) if i < twin) if twins else None
    has_people = any(folded(name) in _PEOPLE for name in (classes or {}).values())
    names = _joint_names(settings, count, has_people and flip_pairs == COCO_PERSON.flip_pairs)
    limbs = COCO_PERSON.limbs if names == COCO_PERSON.names else ()
    return Skeleton(names, limbs, pairs_by_name(names) if flip_pairs is None else flip_pairs, sigmas)


def _joint_names(settings: Settings, count: int, like_coco: bool) -> tuple[str, ...]:
    """Joints are numbered unless the classes agree on one name for each."""
    written = settings.kpt_names or {}
    lists = {tuple(names) for names in (written.values() if isinstance(written, dict) else [written])}
    if not lists and like_coco:
        lists = {COCO_PERSON.names}
    if [len(names) for names in lists] == [count]:
        return lists.pop()
    return tuple(map(str, range(count)))
