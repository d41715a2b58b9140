"""From the shapes that people draw in a labelling tool to objects.

A reader lists each image's shapes. What they mean is decided here, alike for every tool and over all splits:
the areas of one label and group are one object, the points in their group are its joints, and points that stand
alone are objects only in a dataset of points.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from .._base.errors import naming
from .._base.images import read_size
from ..columns import Annotations, Skeleton, pairs_by_name
from . import _masks, _rle
from ._attributes import numbers_in_order
from ._collector import Collector, Instance
from ._files import child
from ._finder import ImageFinder, Wanted
from ._shapes import Flat, size_of
from ._source import Source, named_splits
from ._splits import choose, names_of, split_named, split_paths

Joint = tuple[float, float, int]  # x, y and visibility

_COLUMN_OF_KIND = {"polygon": "polygons", "quad": "polygons", "line": "polylines", "rotated": "rotated_boxes"}


class Shape(msgspec.Struct, gc=False):
    """One shape, in pixels. A "quad" is an outline and a rotated box too, and `rotated_box` belongs to "rotated"."""

    label: str
    kind: Literal["box", "rotated", "quad", "polygon", "mask", "line", "point", "pose"]
    points: Flat = ()
    rotated_box: Flat = ()
    patch: Callable[[], _rle.Patch] | None = None  # a mask's pixels, which are decoded only if its split is read
    joints: Mapping[str, Joint] = {}  # a pose's, by name
    group: Hashable = None
    score: Any = None
    text: str | None = None
    attributes: Mapping[str, Any] = {}


class Drawing(msgspec.Struct):
    """One image's shapes. A size of None is taken from the image.

    Where the file gives shares of the size, `shapes_at` makes the shapes for any size. The image's own size then
    counts, and the stated one only if the image is absent.
    """

    file: Path  # the annotation file
    image: str  # as the file writes it
    width: float | None
    height: float | None
    shapes: list[Shape]
    split: str | None = None  # where the file itself tells
    other_name: str = ""  # that the image may have on disk
    shapes_at: Callable[[_rle.Size], list[Shape]] | None = None
    left_out: Counter[str] = msgspec.field(default_factory=Counter)


def splits_of(drawings: Iterable[Drawing], source: Source) -> list[str]:
    return sorted(names_of({drawing.split for drawing in drawings if drawing.split})) or named_splits(source)


def read_listed(
    drawings: list[Drawing], source: Source, class_names: Sequence[str] = (), skeleton: Skeleton | None = None
) -> Annotations:
    """The dataset of a format in which one file lists many images."""
    own_splits = {drawing.split for drawing in drawings if drawing.split}
    if own_splits and source.split is not None:
        wanted = choose(source.split, sorted(own_splits), source.given)
        chosen = [drawing for drawing in drawings if drawing.split == wanted]
        source.left_out["images in no split"] += sum(not drawing.split for drawing in drawings)
    else:
        files = set(source.files)
        chosen = [drawing for drawing in drawings if drawing.file in files]
    paths = _find_images(chosen, source)
    refuse_repeats(chosen, paths, source)
    images = [(drawing, Path(path), path) for drawing, path in zip(chosen, paths, strict=True)]
    return assemble(images, drawings, source, class_names, skeleton)


def assemble(
    images: Sequence[tuple[Drawing, Path, str]],
    every_drawing: Iterable[Drawing],
    source: Source,
    class_names: Sequence[str] = (),
    skeleton: Skeleton | None = None,
    class_order: Callable[[str], Any] = numbers_in_order,
) -> Annotations:
    """Make a dataset of drawings.

    Args:
        images: For each image to read: its drawing, the file whose name gives its id, and its path.
        every_drawing: Those of all splits, which decide the classes, the joints and the columns.
        source: What the reader was given.
        class_names: The classes that the files declare. Any others follow them, sorted by `class_order`.
        skeleton: The joints that the files declare. Any others follow them.
    """
    every_object = [group for drawing in every_drawing for group in _objects(drawing.shapes, Counter())]
    kinds = Counter(group[0].kind for group in every_object)
    has_areas = not kinds.keys().isdisjoint(("box", "rotated", "quad", "polygon", "pose"))
    as_points = not has_areas and 0 < kinds.total() <= 2 * kinds["point"]
    every_object = [group for group in every_object if (group[0].kind == "point") == as_points]
    skeleton = _with_all_joints(skeleton, every_object)

    collector = Collector()
    for group in every_object:
        collector.attributes.add(None, _attributes(group))
    for drawing, id_file, path in images:
        collector.left_out.update(drawing.left_out)
        with naming(drawing.file):
            ask_image = drawing.shapes_at and Path(path).is_file()
            size = read_size(path) if ask_image else size_of(path, drawing.width, drawing.height)
            shapes = drawing.shapes_at(size) if drawing.shapes_at else drawing.shapes
            instances = []
            for group in _objects(shapes, collector.left_out):
                if (group[0].kind == "point") != as_points:
                    collector.left_out[f"{group[0].kind} shapes"] += len(group)
                    continue
                instance = _instance(group, size, skeleton, bool(source.masks), collector.left_out)
                if instance.points:
                    instances.append(instance)
                else:
                    collector.left_out["empty shapes"] += len(group)
        collector.add_image(id_file, path, size, instances)

    every_kind = {shape.kind for group in every_object for shape in group}
    columns = {_COLUMN_OF_KIND[kind] for kind in every_kind & _COLUMN_OF_KIND.keys()}
    if "quad" in every_kind:
        columns.add("rotated_boxes")
    if "mask" in every_kind and source.masks:
        columns.add("polygons")
    others = sorted({group[0].label for group in every_object} - set(class_names), key=class_order)
    return collector.finish(
        {name: name for name in (*class_names, *others)}, skeleton, also=columns, as_points=as_points
    )


def _objects(shapes: list[Shape], left_out: Counter[str]) -> list[list[Shape]]:
    """The shapes of each object. Its first shape gives its label, and is a point only if the object is one."""
    first_areas: dict[Hashable, dict[str, int]] = defaultdict(dict)  # the index of each group's first, by label
    for index, shape in enumerate(shapes):
        if shape.group is not None and shape.kind not in ("line", "point", "pose"):
            first_areas[shape.group].setdefault(shape.label, index)

    objects: dict[int, list[Shape]] = defaultdict(list)  # by the index of the first shape
    for index, shape in enumerate(shapes):
        by_label = first_areas.get(shape.group, {})
        if shape.kind in ("point", "pose") and len(by_label) == 1:
            [first] = by_label.values()
        elif shape.kind in ("point", "line"):
            first = index
        else:
            first = by_label.get(shape.label, index)
        objects[first].insert(0 if first == index else len(objects[first]), shape)
    for group in objects.values():
        joint_names = [shape.label for shape in group[1:] if shape.kind == "point"]
        left_out["joints that an object has twice"] += len(joint_names) - len(set(joint_names))
    return [objects[index] for index in sorted(objects)]


def _joints(group: list[Shape]) -> dict[str, Joint]:
    joints: dict[str, Joint] = {}
    for shape in group:
        joints |= shape.joints
        if shape.kind == "point" and shape is not group[0]:
            hidden = any(str(shape.attributes.get(name)) in ("1", "True") for name in ("occluded", "difficult"))
            joints[shape.label] = shape.points[0], shape.points[1], 1 if hidden else 2
    return joints


def _with_all_joints(declared: Skeleton | None, objects: list[list[Shape]]) -> Skeleton | None:
    used = dict.fromkeys(name for group in objects for name in _joints(group))
    if not used:
        return None
    if declared and used.keys() <= set(declared.names):
        return declared
    names = tuple(dict.fromkeys([*(declared.names if declared else ()), *used]))
    return Skeleton(names, declared.limbs if declared else (), pairs_by_name(names))


def _attributes(group: list[Shape]) -> dict[str, Any]:
    """The first shape's, and whatever a further part says yes to."""
    parts = [shape for shape in group[1:] if shape.kind != "point"]
    affirmed = {name: value for shape in parts for name, value in shape.attributes.items() if value and value != "0"}
    return {**group[0].attributes, **affirmed}


def _instance(
    group: list[Shape], size: _rle.Size, skeleton: Skeleton | None, trace: bool, left_out: Counter[str]
) -> Instance:
    first = group[0]
    parts = [first, *(shape for shape in group[1:] if shape.kind not in ("point", "pose"))]
    points = [value for shape in parts for value in shape.points]
    rings = [shape.points for shape in parts if shape.kind in ("polygon", "quad")]
    instance = Instance(first.label, points, rings, score=first.score, text=first.text, attributes=_attributes(group))
    if first.kind == "line":
        instance.line = first.points
    if first.kind == "rotated" and len(parts) == 1:
        instance.rotated_box = first.rotated_box
    elif any(shape.kind in ("rotated", "quad") for shape in parts):
        instance.corners = points
    if skeleton:
        joints = _joints(group)
        instance.joints = [value for name in skeleton.names for value in joints.get(name, (0, 0, 0))]

    patches = [shape.patch() for shape in parts if shape.patch]
    patches = [patch for patch in patches if patch.pixels.size]
    for pixels, x, y in patches:
        points += [x, y, x + pixels.shape[1], y + pixels.shape[0]]
    if patches:
        mask = _rle.from_patches(patches, size)
        instance.mask = b"" if rings else msgspec.json.encode(mask)
        if trace:
            outlines, instance.holes = _masks.flat_rings(_masks.decoded(mask))
            rings += outlines
        else:
            left_out["masks, whose boxes are kept"] += len(patches)
    return instance


def _find_images(drawings: list[Drawing], source: Source) -> list[str]:
    """Beside the file or in images/, and there first in the folder of the image's split."""
    indices: dict[tuple[Path, str], list[int]] = defaultdict(list)
    for index, drawing in enumerate(drawings):
        indices[drawing.file, drawing.split or split_named(drawing.file.stem) or ""].append(index)
    paths = [""] * len(drawings)
    finder = None
    for (file, split), own in indices.items():
        bases = [file.parent, file.parent.parent]
        roots = [source.images] if source.images else [root for base in bases for root in (base, child(base, "images"))]
        split_folders = [folder for root in roots if split and (folder := child(root, split)).is_dir()]
        finder = ImageFinder(split_folders, roots, after=finder)
        with naming(file):
            found = finder.paths([Wanted.at(drawings[index].image, drawings[index].other_name) for index in own])
        for index, path in zip(own, found, strict=True):
            paths[index] = path
    return paths


def refuse_repeats(drawings: list[Drawing], paths: list[str], source: Source) -> None:
    """Two files may share an image only as two splits. Otherwise one is a copy, or a model's predictions."""
    split_of = {file: split_named(path) for file, path in split_paths(source.every_file, source.root).items()}
    first_files: dict[str, Path] = {}
    for drawing, path in zip(drawings, paths, strict=True):
        first = first_files.setdefault(path, drawing.file)
        splits = {split_of[first], split_of[drawing.file]}
        if first != drawing.file and (None in splits or len(splits) == 1):
            raise ValueError(f"{first} and {drawing.file} both describe {Path(path).name}. Pass one of them.")
