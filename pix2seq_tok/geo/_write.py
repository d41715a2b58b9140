"""Objects as GeoJSON (RFC 7946)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.affinity import translate

from .._base.files import PathLike, replacing
from .._base.images import read_size
from ..columns._objects import Objects
from ._frame import Frame

PIXELS_NOTE = "The image has no georeference, so coordinates are pixels from its top left, not longitude and latitude."
_PROPERTIES = {"labels": "label", "scores": "score", "texts": "text"}


def write_geojson(
    path: PathLike,
    objects: Objects | Sequence[Objects],
    *,
    images: PathLike | Sequence[PathLike] | None = None,
    class_names: Sequence[str] | None = None,
) -> bool:
    """Write a feature for each object of one image, or of several, and tell whether the file is georeferenced.

    A feature has the object's most detailed geometry, in longitude and latitude if the `images` have a georeference,
    and otherwise in pixels, with a `note` that says so. Its properties are `class`, `label`, `score`, the name of its
    `image` and any further plain columns.
    """
    founds = [objects] if isinstance(objects, Objects) else objects
    paths = (
        [] if images is None else [images] if not isinstance(images, Sequence) or isinstance(images, str) else images
    )
    if images is not None and len(paths) != len(founds):
        raise ValueError(f"There are {len(paths)} images for {len(founds)} sets of objects. Give one for each.")
    frames = frames_of(paths)
    head: dict[str, Any] = {"type": "FeatureCollection"}
    head |= {} if frames else {"units": "pixels", "note": PIXELS_NOTE}
    head |= {} if class_names is None else {"classes": list(class_names)}
    with replacing(path) as file:
        file.write(msgspec.json.encode(head)[:-1] + b',"features":[')
        separator = b"\n"
        for i, found in enumerate(founds):
            if paths and (size := read_size(Path(paths[i]))) != (found.width, found.height):
                found = found.resized(width=size[0], height=size[1])
            source = {"image": Path(paths[i]).name} if paths else {}
            shapes = _shapes(found, frames[i] if frames else None)
            for shape, properties in zip(shapes, _properties(found, class_names), strict=True):
                feature = {"type": "Feature", "properties": properties | source, "geometry": _geometry(shape)}
                file.write(separator + msgspec.json.encode(feature))
                separator = b",\n"
        file.write(b"\n]}\n")
    return bool(frames)


def frames_of(images: Sequence[PathLike]) -> list[Frame]:
    """One an image, or none at all: a file cannot hold both degrees and pixels."""
    frames = [Frame.of(image) for image in images]
    placed = [frame for frame in frames if frame is not None]
    if placed and len(placed) < len(frames):
        lacking = next(image for image, frame in zip(images, frames, strict=True) if frame is None)
        raise ValueError(f"{lacking} has no georeference, and other images have. Write a map for each kind.")
    return placed


def _shapes(found: Objects, frame: Frame | None) -> Any:
    shapes = np.full(len(found), None)
    for column in reversed(found.geometry().values()):
        own = column.shapes()
        shapes = np.where(column.present() & ~shapely.is_empty(own), own, shapes)
    if frame is None:
        return shapes
    shapes = shapely.transform(shapes, frame.to_earth)
    west, _, east, _ = shapely.bounds(shapes).reshape(-1, 4).T
    for i in np.flatnonzero((west < -180) | (east > 180) | ((east - west > 180) & frame.crs.is_projected)):
        shapes[i] = _cut_at_antimeridian(shapes[i])
    return shapes


def _cut_at_antimeridian(shape: Any) -> Any:
    eastward = shapely.transform(shape, lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
    east, west = (eastward & shapely.box(start, -90, start + 180, 90) for start in (0, 180))
    parts = shapely.get_parts([east, translate(west, -360)])
    return shapely.union_all(parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shape)])


def _geometry(shape: Any) -> dict[str, Any] | None:
    """Rings are wound here, at the end, because the way from pixels to the earth usually mirrors them."""
    if shape is None or shape.is_empty:
        return None
    parts = shapely.get_parts(shapely.get_parts(shape))
    parts = parts[shapely.get_dimensions(parts) == (dimension := shapely.get_dimensions(shape))]
    if dimension == 2:
        coordinates = [[_wound(ring, i == 0) for i, ring in enumerate(shapely.get_rings(part))] for part in parts]
    else:
        coordinates = [shapely.get_coordinates(part)[slice(None) if dimension else 0].tolist() for part in parts]
    kind = ("Point", "LineString", "Polygon")[dimension]
    if len(parts) > 1 or shape.geom_type == "MultiPoint":
        return {"type": f"Multi{kind}", "coordinates": coordinates}
    return {"type": kind, "coordinates": coordinates[0]}


def _wound(ring: Any, counterclockwise: bool) -> Any:
    return shapely.get_coordinates(ring)[:: 1 if shapely.is_ccw(ring) == counterclockwise else -1].tolist()


def _properties(found: Objects, class_names: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    columns = {}
    if found.labels is not None:
        if class_names is not None and len(found) and found.labels.max() >= len(class_names):
            raise ValueError(f"Label {found.labels.max()} has no name. Give class_names for all the classes.")
        columns["class"] = [label if class_names is None else class_names[label] for label in found.labels.tolist()]
    elif found.texts is not None or (class_names is not None and len(class_names) == 1):
        columns["class"] = found.texts or [*(class_names or ())] * len(found)
    for name in found._schema:
        if name not in found.geometry():
            values = found.column(name).values
            columns[_PROPERTIES.get(name, name)] = values if isinstance(values, list) else values.tolist()
    return ({name: values[i] for name, values in columns.items()} for i in range(len(found)))
