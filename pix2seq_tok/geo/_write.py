"""Objects as GeoJSON (RFC 7946)."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.affinity import translate

from .._base.files import PathLike, path_as_text, replacing
from .._base.images import read_size
from .._base.outputs import write_sealed_json
from ..columns import Objects, unmixed
from ._frame import Frame

PIXELS_NOTE = "The image has no georeference, so coordinates are pixels from its top left, not longitude and latitude."

_PROPERTY_OF_COLUMN = {"labels": "label", "scores": "score", "texts": "text"}
_RESERVED_PROPERTIES = {"class", "image", "visibility", *_PROPERTY_OF_COLUMN.values()}


def write_geojson(
    path: PathLike,
    objects: Objects | Sequence[Objects],
    *,
    images: PathLike | Sequence[PathLike] | None = None,
    class_names: Sequence[str] | None = None,
    predicted: bool = False,
) -> bool:
    """Write a map with a feature for each object of one image, or of several.

    A feature has the object's most detailed geometry. Its properties are `class`, `label`, `score`, its `image`, a
    pose's `visibility` and any further plain columns. A column that has one of those names gets `_` after it.

    Args:
        path: The file to write.
        objects: One image's objects, or one `Objects` an image.
        images: Their files. If they have a georeference, coordinates are longitude and latitude. Otherwise they are
            pixels, and the map has a `note` that says so.
        class_names: The names of the labels.
        predicted: Mark the map as a model's output. Until somebody edits it, it is not taken for its folder's labels.

    Returns:
        Whether the map is georeferenced.

    Raises:
        ValueError: If only some of the images have a georeference, or if a label has no name.
    """
    per_image = [objects] if isinstance(objects, Objects) else objects
    if isinstance(images, str | os.PathLike):
        images = [images]
    if images is not None and len(images) != len(per_image):
        raise ValueError(f"There are {len(images)} images for {len(per_image)} sets of objects. Give one for each.")
    frames = frames_of(images or [])
    names = _image_names(images or [], Path(path).parent)

    header: dict[str, Any] = {"type": "FeatureCollection"}
    if not frames:
        header |= {"units": "pixels", "note": PIXELS_NOTE}
    if class_names is not None:
        header["classes"] = list(class_names)

    def pieces() -> Iterator[bytes]:
        """The document without its closing brace, a feature a line."""
        yield msgspec.json.encode(header)[:-1] + b',"features":['
        separator = b"\n"
        for index, image_objects in enumerate(per_image):
            if images:
                width, height = read_size(images[index])
                image_objects = image_objects.resized(width=width, height=height)
            for feature in _features(image_objects, frames[index] if frames else None, class_names):
                if images:
                    feature["properties"]["image"] = names[index]
                yield separator + msgspec.json.encode(feature)
                separator = b",\n"
        yield b"\n]"

    with replacing(path) as file:
        if predicted:
            write_sealed_json(file, pieces())
        else:
            file.writelines(pieces())
            file.write(b"}\n")
    return bool(frames)


def frames_of(images: Sequence[PathLike]) -> list[Frame]:
    """One georeference an image, or none at all: a map cannot hold both degrees and pixels."""
    frames = [Frame.of(image) for image in images]
    found = [frame for frame in frames if frame is not None]
    if found and len(found) < len(frames):
        lacking = images[frames.index(None)]
        raise ValueError(f"{lacking} has no georeference, and other images have. Write a map for each kind.")
    return found


def _image_names(images: Sequence[PathLike], folder: Path) -> list[str]:
    """The files' names or, where two have one name, their paths from the map's folder."""
    names = [Path(image).name for image in images]
    if len(set(names)) < len(set(map(Path, images))):
        names = [os.path.relpath(image, folder) for image in images]
    return [path_as_text(name) for name in names]


def _features(objects: Objects, frame: Frame | None, class_names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    shapes = np.full(len(objects), None)
    is_pose = np.zeros(len(objects), bool)
    for name, column in reversed(objects.geometry().items()):  # the most detailed comes last, and wins
        own_shapes = unmixed(column.shapes())
        present = column.present() & ~shapely.is_empty(own_shapes)
        shapes[present] = own_shapes[present]
        is_pose[present] = name == "keypoints"
    if frame is not None:
        shapes = _on_earth(shapes, frame)
    # Rings are wound at the end, because the way from pixels to the earth usually mirrors them.
    geometries = shapely.to_geojson(shapely.orient_polygons(shapes))

    columns = _property_columns(objects, class_names)
    for index, geometry in enumerate(geometries):
        properties = {name: values[index] for name, values in columns.items()}
        if is_pose[index] and objects.visibility is not None:
            properties["visibility"] = objects.visibility[index].tolist()
        yield {"type": "Feature", "properties": properties, "geometry": geometry and msgspec.Raw(geometry)}


def _on_earth(shapes: Any, frame: Frame) -> Any:
    shapes = shapely.transform(shapes, frame.to_earth)
    west, _, east, _ = shapely.bounds(shapes).reshape(-1, 4).T
    runs_past = (west < -180) | (east > 180)
    jumps_back = (east - west > 180) & frame.crs.is_projected
    for index in np.flatnonzero(runs_past | jumps_back):
        shapes[index] = _cut_at_antimeridian(shapes[index])
    return shapes


def _cut_at_antimeridian(shape: Any) -> Any:
    dimension = shapely.get_dimensions(shape)
    if dimension == 0:  # an overlay would put a pose's joints in another order
        return shapely.transform(shape, lambda xy: np.column_stack([(xy[:, 0] + 180) % 360 - 180, xy[:, 1]]))
    eastward = shapely.transform(shape, lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
    east = eastward & shapely.box(0, -90, 180, 90)
    west = translate(eastward & shapely.box(180, -90, 360, 90), -360)
    parts = shapely.get_parts([east, west])
    return shapely.union_all(parts[shapely.get_dimensions(parts) == dimension])


def _property_columns(objects: Objects, class_names: Sequence[str] | None) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {}
    if objects.labels is not None:
        labels = objects.labels.tolist()
        if class_names is not None and max(labels, default=-1) >= len(class_names):
            raise ValueError(f"Label {max(labels)} has no name. Give class_names for all the classes.")
        columns["class"] = labels if class_names is None else [class_names[label] for label in labels]
    elif objects.texts is not None:
        columns["class"] = objects.texts
    elif class_names is not None and len(class_names) == 1:
        columns["class"] = [class_names[0]] * len(objects)

    for name in objects.column_types:
        if name in objects.geometry() or name == "rle_masks":
            continue
        values = objects.column(name).values
        key = f"{name}_" if name.casefold() in _RESERVED_PROPERTIES else _PROPERTY_OF_COLUMN.get(name, name)
        columns[key] = values if isinstance(values, list) else values.tolist()
    return columns
