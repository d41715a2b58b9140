"""GeoJSON, with the GeoTIFFs or other images that it describes."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base import rasters
from .._base.images import read_size
from .._base.names import folded
from ..columns._annotations import Annotations
from ..columns._objects import Objects
from ..columns._plain import Categories
from ..columns._polygons import Polygons
from ..geo._frame import Frame
from ._collector import _ids
from ._files import child, entries, files_below, is_image, is_json_with, listed, naming, text_of
from ._geojson_file import Feature, Layer, parse_geojson
from ._source import Source

_ON_THE_EDGE = 0.01  # pixels: the way to degrees and back leaves a vertex on the border a little outside


class _Scene(NamedTuple):
    file: Path
    image: Path
    features: list[Feature]


def recognises(file: Path) -> bool:
    if file.suffix.lower() in rasters.SUFFIXES:
        return _beside(file).is_file()
    return file.suffix.lower() == ".geojson" or is_json_with(file, b"features")


def _beside(file: Path) -> Path:
    return child(file.parent, f"{file.stem}.geojson") if is_image(file.name) else file


def read(source: Source) -> Annotations:
    layers = {}
    for file in map(_beside, source.every_file):
        with naming(file):
            layers[file] = parse_geojson(text_of(file))
    chosen = {_beside(file): layers[_beside(file)] for file in source.files}
    scenes = _scenes(chosen, source)
    used = dict.fromkeys(scene.file for scene in scenes)
    # Other splits have a say in the classes, and a predicted map that lies in the folder has none.
    classes = _classes([
        layer
        for file, layer in layers.items()
        if file in used or (file not in chosen and any(feature.score is None for feature in layer.features))
    ])  # fmt: skip
    kinds = {feature.dimension for scene in scenes for feature in scene.features}
    scored = all(feature.score is not None for scene in scenes for feature in scene.features) and bool(kinds)
    objects, placed = [], set()
    for file, image, features in scenes:
        # A point cannot be left blank, as a polygon or a line can, so points are read only where they are alone.
        features = [feature for feature in features if feature.dimension or kinds == {0}]
        with naming(file):
            found, seen = _objects(features, layers[file], image, kinds or {2}, classes, scored)
        objects.append(found)
        placed |= {id(features[i]) for i in seen}
    for file in used:
        source.left_out.update(layers[file].left_out)
        source.left_out.update(
            "features outside the images" if feature.dimension or kinds == {0} else "points among lines or polygons"
            for feature in layers[file].features
            if id(feature) not in placed
        )

    if not scored:
        source.left_out["values of 'score'"] += sum(f.score is not None for scene in scenes for f in scene.features)

    images = [scene.image for scene in scenes]
    result = Annotations.from_objects(objects, images=images, class_names=classes or ["object"])
    result.image_ids, result._sources = _ids(images), list(layers)
    return result


def _classes(layers: list[Layer]) -> list[str]:
    stated = list(dict.fromkeys(name for layer in layers for name in layer.classes))
    others = {feature.name for layer in layers for feature in layer.features} - {*stated}
    return stated + sorted(others, key=lambda name: (0, int(name)) if name.isdecimal() else (1, name))


def _scenes(layers: dict[Path, Layer], source: Source) -> list[_Scene]:
    """A file goes with the image of its name; else with the images that its features name, or that they lie on."""
    below = files_below(source.images, images=True) if source.images else None
    nearby: dict[Path, _Images] = {}
    namesakes, others = {}, []
    for file, layer in layers.items():
        if (folder := source.images or file.parent) not in nearby:
            nearby[folder] = _Images(_near(folder) if below is None else below)
        given = [path for path in source.files if path != file and _beside(path) == file] if len(layers) == 1 else []
        if image := next(iter(given), None) or nearby[folder].named_like(file):
            namesakes[file] = _Scene(file, image, layer.features)
        else:
            with naming(file):
                others.append(nearby[folder].under(file, layer))

    scenes, taken = list(namesakes.values()), {scene.image for scene in namesakes.values()}
    for found in others:
        scenes += (free := [scene for scene in found if scene.image not in taken])
        source.left_out["GeoJSON files without an image of their own"] += not free
    if not scenes:
        raise ValueError(
            f"{listed(list(layers), source.root)}: found no image of that name, and no GeoTIFF that the features lie "
            "on. Pass images=FOLDER. If the image is there, check both files' reference systems."
        )
    for image, count in Counter(scene.image for scene in scenes).most_common(1):
        if count > 1:
            files = listed([scene.file for scene in scenes if scene.image == image], source.root)
            raise ValueError(f"{files} all describe {image.name}. Pass one of them, or join them into one file.")
    used = {scene.image for scene in scenes}
    if len(source.every_file) > 1 and source.split is None:
        unused = {image for images in nearby.values() for image in images.paths} - used
        source.left_out["images without GeoJSON"] += len(unused)
    return scenes


def _near(folder: Path) -> list[Path]:
    """The images beside a file, or else in the usual folders."""
    parts = folder.parts
    twins = [Path(*parts[:i], "images", *parts[i + 1 :]) for i in (len(parts) - 1, len(parts) - 2) if i > 0]
    for place in (folder, child(folder, "images"), *twins):
        if found := [Path(entry) for entry in entries(place) if is_image(entry.name) and entry.is_file()]:
            return found
    return []


class _Images:
    """Those among which a file's are looked for."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._by_stem: dict[str, list[Path]] = {}
        for path in paths:
            self._by_stem.setdefault(folded(path.stem), []).append(path)
        self._footprints: dict[str, Any] = {}

    def named_like(self, file: Path) -> Path | None:
        found = self._by_stem.get(folded(file.stem), [])
        for preferred in (
            lambda path: path.suffix.lower() in rasters.SUFFIXES,
            lambda path: file.parent.name in path.parts,
        ):
            found = list(filter(preferred, found)) or found  # a scene's preview has its name too
        if len(found) > 1:
            raise ValueError(
                f"{file.name} could describe {found[0]} or {found[1]}. Pass images=FOLDER with one of them."
            )
        return found[0] if found else None

    def under(self, file: Path, layer: Layer) -> list[_Scene]:
        stated = {name: name and self.named_like(file.with_name(name)) for name in {f.image for f in layer.features}}
        groups: dict[Path, list[Feature]] = {}
        if stated and all(stated.values()):
            for feature in layer.features:
                groups.setdefault(Path(stated[feature.image] or ""), []).append(feature)
        elif len(self.paths) == 1:
            groups[self.paths[0]] = layer.features
        elif layer.features and not layer.in_pixels:
            if layer.crs not in self._footprints:
                self._footprints[layer.crs] = shapely.STRtree([_footprint(path, layer.crs) for path in self.paths])
            tree, shapes = self._footprints[layer.crs], [feature.shape for feature in layer.features]
            # A feature that only touches a neighbouring raster does not make that one part of the dataset.
            claimed = set(tree.query(shapely.centroid(shapes), "intersects")[1].tolist())
            for feature, image in tree.query(shapes).T.tolist():
                if image in claimed:
                    groups.setdefault(self.paths[image], []).append(layer.features[feature])
        return [_Scene(file, image, features) for image, features in sorted(groups.items())]


def _footprint(image: Path, crs: str) -> Any:
    if (frame := Frame.of(image)) is None:
        return None
    width, height = read_size(image)
    outline = shapely.box(0, 0, width, height).segmentize(max(width, height) / 16)
    return shapely.transform(outline, lambda xy: frame.to_earth(xy, crs))


def _objects(
    features: list[Feature], layer: Layer, image: Path, kinds: set[int], classes: list[str], scored: bool
) -> tuple[Objects, list[int]]:
    """The features in the image's pixels, cut to it, and which of them are in it."""
    width, height = read_size(image)
    shapes = _in_pixels(np.array([feature.shape for feature in features], object), layer, image)
    numbers = {name: label for label, name in enumerate(classes)}
    columns: dict[str, Any] = {"labels": [numbers[feature.name] for feature in features]}
    if kinds == {0}:
        columns["points"] = shapely.get_coordinates(shapes)
    else:
        columns["boxes"] = shapely.bounds(shapes).reshape(-1, 4)
    if 1 in kinds:
        columns["polylines"] = [
            shapely.get_coordinates(s)[: None if f.dimension == 1 else 0] for s, f in zip(shapes, features, strict=True)
        ]
    if 2 in kinds:
        columns["polygons"] = _polygons(shapes)
    if scored:
        columns["scores"] = [feature.score for feature in features]
    found = Objects(width=width, height=height, feature=Categories(np.arange(len(features))), **columns)

    extents = shapely.bounds(shapes).reshape(-1, 4)
    inside = (extents[:, :2] >= -_ON_THE_EDGE).all(axis=1) & (
        extents[:, 2:] <= np.add((width, height), _ON_THE_EDGE)
    ).all(axis=1)
    kept = found[inside]
    kept = kept.replace(**{name: column.clamped(width, height) for name, column in kept.geometry().items()})
    found = Objects.concat([kept, found[~inside].clipped()])
    found = found[np.argsort(found.feature, kind="stable")]
    if features and not len(found):
        raise ValueError(f"none of its features lies on {image}. Check that they belong together, and their systems.")
    return found.replace(feature=None), found.feature.tolist()


def _polygons(shapes: Any) -> Polygons:
    """Vertex for vertex, also where a ring crosses itself. There are holes only if the file has some."""
    rings = [
        [list(map(shapely.get_coordinates, shapely.get_rings(part))) for part in _parts(shape)] for shape in shapes
    ]
    holes = [[hole for _, *own in parts for hole in own] for parts in rings]
    return Polygons([[own[0] for own in parts] for parts in rings], holes if any(holes) else None)


def _parts(shape: Any) -> Iterator[Any]:
    return (part for part in shapely.get_parts(shape) if part.geom_type == "Polygon")


def _in_pixels(shapes: Any, layer: Layer, image: Path) -> Any:
    if layer.in_pixels or not len(shapes):
        return shapes
    west, south, east, north = shapely.total_bounds(shapes)
    could_be_degrees = max(-west, east) <= 360 and max(-south, north) <= 90
    if (frame := Frame.of(image)) is None:
        if layer.states_crs or (could_be_degrees and max(east - west, north - south) < 2 and (east > west or west % 1)):
            raise ValueError(
                f"its coordinates are places on the earth, and {image.name} has no georeference. Use the GeoTIFF (one "
                'with only control points needs gdalwarp first). If they are pixels, add "units": "pixels" to the file.'
            )
        return shapes
    if not layer.states_crs and not could_be_degrees:
        raise ValueError(
            f"its coordinates reach ({east:g}, {north:g}), and GeoJSON's are longitude, then latitude. For another "
            f'system add "crs": {{"type": "name", "properties": {{"name": "{frame.crs}"}}}} to the file, and for '
            'pixels "units": "pixels".'
        )
    return shapely.transform(shapes, lambda xy: frame.to_pixels(xy, layer.crs))
