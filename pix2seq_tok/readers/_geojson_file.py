"""GeoJSON's text as shapes with a class each."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely

from ..columns import plain_id
from ..geo import WGS84
from ._attributes import as_score, count_unread

# The first that a feature has names its class. QuPath's is "classification".
_CLASS_PROPERTIES = ("class", "class_name", "category", "label", "classification")
_QUPATH_PROPERTIES = ("objecttype", "islocked")  # its coordinates are always pixels
_READ_PROPERTIES = {*_CLASS_PROPERTIES, *_QUPATH_PROPERTIES, "object_type", "score", "image"}


class Feature(NamedTuple):
    """A point, a line, one or more polygons, or a pose, whose shape holds the joints that `visibility` marks."""

    shape: Any
    kind: str  # the column that holds it
    name: str
    score: float  # NaN for none
    image: str | None
    visibility: tuple[int, ...] = ()


class Layer(NamedTuple):
    """One file. `classes` are in the order that `write_geojson` gave, if it wrote the file."""

    features: list[Feature]
    classes: list[str]
    crs: str
    states_crs: bool
    in_pixels: bool
    left_out: Counter[str]


class _Feature(msgspec.Struct):
    geometry: dict[str, Any] | None = None
    properties: dict[str, Any] | list[Any] | None = None  # some writers spell an empty object as []
    nucleus: Any = msgspec.field(default=None, name="nucleusGeometry")  # of a cell in QuPath


class _Document(_Feature):
    type: str = "FeatureCollection"
    features: list[_Feature] | None = None
    crs: dict[str, Any] | None = None
    units: Any = None
    classes: Any = None


def parse_geojson(text: str, class_property: str | None) -> Layer:
    try:
        document = msgspec.json.decode(text, type=_Document | list[_Feature])
    except msgspec.DecodeError as error:
        raise ValueError(f"it is not GeoJSON: {error}. Save it as one FeatureCollection.") from None
    if isinstance(document, list):
        document = _Document(features=document)
    if document.features is None and document.type != "Feature":
        raise ValueError("it has no features. Save it as a FeatureCollection.")

    class_keys = _CLASS_PROPERTIES if class_property is None else (class_property.casefold(),)
    features: list[Feature] = []
    left_out: Counter[str] = Counter()
    every_key: set[str] = set()
    for index, entry in enumerate([document] if document.features is None else document.features):
        written = entry.properties if isinstance(entry.properties, dict) else {}
        properties = {key.casefold(): value for key, value in written.items() if value not in (None, "")}
        every_key.update(properties)
        if _is_on_further_plane(entry.geometry):
            left_out["features on a further plane of a stack"] += 1
            continue
        left_out["nuclei of cells"] += entry.nucleus is not None
        try:
            shapes = list(_shapes(entry.geometry, left_out))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"feature {index} has no sound geometry ({error}). Correct or remove it.") from None
        features += _features(shapes, properties, class_keys, left_out)
    if class_property is not None and features and class_keys[0] not in every_key:
        known = ", ".join(sorted(every_key)) or "none"
        raise ValueError(f"no feature has the property {class_property!r}. Their properties are: {known}.")

    classes = document.classes if isinstance(document.classes, list) and class_property is None else []
    classes = [name for name in classes if isinstance(name, str)]
    is_qupath = not document.crs and not every_key.isdisjoint(_QUPATH_PROPERTIES) and "classification" in every_key
    in_pixels = document.units == "pixels" or is_qupath
    return Layer(features, classes, _crs_name(document.crs), bool(document.crs), in_pixels, left_out)


def _features(
    shapes: list[Any], properties: dict[str, Any], class_keys: tuple[str, ...], left_out: Counter[str]
) -> list[Feature]:
    name = _class_name(next((properties[key] for key in class_keys if key in properties), "object"))
    score = as_score(properties.get("score"), left_out)
    image = properties["image"] if isinstance(properties.get("image"), str) else None
    kinds = [("points", "polylines", "polygons")[shapely.get_dimensions(shape)] for shape in shapes]
    flags: Any = properties.get("visibility")
    is_pose = isinstance(flags, list) and all(flag in (0, 1, 2) for flag in flags) and set(kinds) == {"points"}
    is_pose = is_pose and np.count_nonzero(flags) == len(shapes)
    read = {*_READ_PROPERTIES, *class_keys, *(["visibility"] if is_pose else [])}
    count_unread(left_out, {key: value for key, value in properties.items() if key not in read})
    left_out["features without geometry"] += not shapes
    if is_pose:
        return [Feature(shapely.multipoints(shapes), "keypoints", name, score, image, tuple(flags))]
    return [Feature(shape, kind, name, score, image) for shape, kind in zip(shapes, kinds, strict=True)]


def _is_on_further_plane(geometry: dict[str, Any] | None) -> bool:
    """QuPath gives the depth and the time of a shape in a stack of images, of which only the first is read."""
    plane = (geometry or {}).get("plane")
    return isinstance(plane, dict) and bool(plane.get("z") or plane.get("t"))


def _class_name(value: Any) -> str:
    """QuPath writes an object with a name, or with several for a derived class such as "Tumor: Positive"."""
    if isinstance(value, dict):
        value = value.get("name") or value.get("names") or "object"
    if isinstance(value, list):
        return ": ".join(map(str, value))
    return str(plain_id(value) if isinstance(value, float) else value).strip()


def _crs_name(member: dict[str, Any] | None) -> str:
    """Files from before RFC 7946 name their system. What the name means is left to rasterio."""
    if not member:
        return WGS84
    properties = member.get("properties")
    if isinstance(properties, dict) and (properties.get("name") or properties.get("code")):
        return str(properties.get("name") or f"EPSG:{properties['code']}")
    raise ValueError(f"its crs is {member!r:.100}, which names no EPSG code. Save it in longitude and latitude.")


def _shapes(geometry: dict[str, Any] | None, left_out: Counter[str]) -> Iterator[Any]:
    """Each point and line is an object, and so are all the parts of a MultiPolygon together."""
    if not geometry:
        return
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _shapes(member, left_out)
        return
    parts = [part for part in (geometry["coordinates"] if "Multi" in kind else [geometry["coordinates"]]) if part]
    if kind in ("Point", "MultiPoint"):
        yield from shapely.points(_xy(parts))
    elif kind in ("LineString", "MultiLineString"):
        left_out["lines of one vertex"] += sum(len(part) < 2 for part in parts)
        yield from (shapely.linestrings(_xy(part)) for part in parts if len(part) > 1)
    elif kind in ("Polygon", "MultiPolygon"):
        polygons = []
        for part in parts:
            valid = [len({tuple(position[:2]) for position in ring}) >= 3 for ring in part]
            left_out["rings of under three vertices"] += valid.count(False)
            if valid[0]:
                shell, *holes = (_xy(ring) for ring, kept in zip(part, valid, strict=True) if kept)
                polygons.append(shapely.Polygon(shell, holes))
        yield from polygons if len(polygons) < 2 else [shapely.MultiPolygon(polygons)]
    else:
        raise ValueError(f"GeoJSON has no type {kind!r}")


def _xy(positions: Any) -> Any:
    """Without heights."""
    xy = np.array([(x, y) for x, y, *_ in positions], np.float64).reshape(-1, 2)
    if not np.isfinite(xy).all() or any(isinstance(position, str) for position in positions):
        raise ValueError("a position must be two numbers")
    return xy
