"""GeoJSON's text as shapes with a class each."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely

from ..columns._annotations import plain_id
from ..geo._frame import WGS84
from ._attributes import count_stated

CLASS_PROPERTIES = ("class", "class_name", "category", "label")  # the first that a feature has names its class
_READ = {*CLASS_PROPERTIES, "score", "image"}


class Feature(NamedTuple):
    """A point, a line, or one or more polygons."""

    shape: Any
    dimension: int
    name: str
    score: float | None
    image: str | None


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


class _Document(_Feature):
    type: str = "FeatureCollection"
    features: list[_Feature] | None = None
    crs: dict[str, Any] | None = None
    units: Any = None
    classes: Any = None


def parse_geojson(text: str) -> Layer:
    try:
        document = msgspec.json.decode(text, type=_Document | list[_Feature])
    except msgspec.DecodeError as error:
        raise ValueError(f"it is not GeoJSON: {error}. Save it as one FeatureCollection.") from None
    if isinstance(document, list):
        document = _Document(features=document)
    if document.features is None and document.type != "Feature":
        raise ValueError("it has no features. Save it as a FeatureCollection.")

    features: list[Feature] = []
    left_out: Counter[str] = Counter()
    for number, entry in enumerate([document] if document.features is None else document.features):
        try:
            shapes = list(_shapes(entry.geometry, left_out))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"feature {number} has no sound geometry ({error}). Mend or remove it.") from None
        given = entry.properties if isinstance(entry.properties, dict) else {}
        properties = {key.casefold(): value for key, value in given.items() if value not in (None, "")}
        name = next((properties[key] for key in CLASS_PROPERTIES if key in properties), "object")
        name = str(plain_id(name) if isinstance(name, float) else name).strip()
        score, image = properties.get("score"), properties.get("image")
        score = score if isinstance(score, int | float) else None
        image = re.split(r"[/\\]", image)[-1] or None if isinstance(image, str) else None
        features += [Feature(shape, int(shapely.get_dimensions(shape)), name, score, image) for shape in shapes]
        left_out["features without geometry"] += not shapes
        count_stated(left_out, {key: value for key, value in properties.items() if key not in _READ})
    classes = document.classes if isinstance(document.classes, list) else []
    classes = [name for name in classes if isinstance(name, str)]
    return Layer(features, classes, _crs(document.crs), bool(document.crs), document.units == "pixels", left_out)


def _crs(member: dict[str, Any] | None) -> str:
    """Files from before RFC 7946 name their system. Only a code is taken, as GDAL would open a path or an address."""
    if not member:
        return WGS84
    stated = member.get("properties")
    name = str(stated.get("name", f"EPSG:{stated.get('code')}")) if isinstance(stated, dict) else ""
    if re.search(r"CRS:?84$", name, re.IGNORECASE):
        return WGS84
    if code := re.search(r"(EPSG|ESRI)[:/](?:[\d.]*[:/])?(\d+)$", name, re.IGNORECASE):
        return f"{code[1].upper()}:{code[2]}"
    raise ValueError(f"its crs is {member!r:.100}, which names no EPSG code. Save it in longitude and latitude.")


def _shapes(geometry: dict[str, Any] | None, left_out: Counter[str]) -> Iterator[Any]:
    """Each point and line is an object, and so are all the parts of a MultiPolygon together."""
    if not geometry:
        return
    if (kind := geometry["type"]) == "GeometryCollection":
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
            sound = [len({tuple(position[:2]) for position in ring}) >= 3 for ring in part]
            left_out["rings of under three vertices"] += sound.count(False)
            if sound[0]:
                shell, *holes = (_xy(ring) for ring, kept in zip(part, sound, strict=True) if kept)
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
