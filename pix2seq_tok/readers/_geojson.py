"""GeoJSON, with the GeoTIFFs or other images that it describes."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from .._base import rasters
from .._base.errors import naming
from .._base.images import read_size
from .._base.names import folded
from ..columns import Annotations, Categories, Objects, Polygons
from ..geo import Frame
from ._collector import ids_from_names
from ._files import child, files_below, head_of, images_in, is_image, is_json_with, listed, parts_of, text_of
from ._geojson_file import Feature, Layer, parse_geojson
from ._source import Source

_EDGE_TOLERANCE = 0.01  # pixels: the way to degrees and back leaves a vertex on the border a little outside
_LIST_OF_FEATURES = re.compile(rb'\[\s*{\s*"type"\s*:\s*"Feature"')  # as QuPath saves without a collection
_POINT_KINDS = ("keypoints", "points")


class _Scene(NamedTuple):
    file: Path
    image: Path
    features: list[Feature]


def recognises(file: Path) -> bool:
    if file.suffix.lower() in rasters.SUFFIXES:
        return _geojson_of(file).is_file()
    is_list_of_features = file.suffix.lower() == ".json" and _LIST_OF_FEATURES.match(head_of(file))
    return file.suffix.lower() == ".geojson" or bool(is_list_of_features) or is_json_with(file, b"features")


def read(source: Source) -> Annotations:
    layers = {}
    for file in map(_geojson_of, source.every_file):
        with naming(file):
            layers[file] = parse_geojson(text_of(file), source.class_property)
    chosen = {_geojson_of(file): layers[_geojson_of(file)] for file in source.files}
    scenes = _scenes(chosen, source)
    used_files = dict.fromkeys(scene.file for scene in scenes)
    # Other splits have a say in the classes, and a model's map that lies in the folder has none.
    other_labels = {file for file in layers.keys() - chosen.keys() if not _is_scored(layers[file].features)}
    class_names = _class_names([layer for file, layer in layers.items() if file in used_files or file in other_labels])

    every_feature = [feature for scene in scenes for feature in scene.features]
    kinds = _kinds(every_feature)
    scored = bool(every_feature) and _is_scored(every_feature)
    if not scored:
        source.left_out["values of 'score'"] += sum(not math.isnan(feature.score) for feature in every_feature)
    joint_count = max((len(feature.visibility) for feature in every_feature), default=0)

    objects = []
    placed = set()
    for file, image, features in scenes:
        features = [feature for feature in features if feature.kind in kinds]
        with naming(file):
            shapes = _in_pixels(np.array([feature.shape for feature in features], object), layers[file], image)
            columns = _geometry(features, shapes, kinds, joint_count)
            columns["labels"] = [class_names[feature.name] for feature in features]
            columns["scores"] = [feature.score for feature in features] if scored else None
            found, indices = _cut_to_image(columns, image)
        objects.append(found)
        placed |= {id(features[index]) for index in indices}
    for file in used_files:
        source.left_out.update(layers[file].left_out)
        source.left_out.update(
            "features outside the images" if feature.kind in kinds else "points among lines or polygons"
            for feature in layers[file].features
            if id(feature) not in placed
        )

    images = [scene.image for scene in scenes]
    result = Annotations.from_objects(objects, images=images, class_names=list(class_names) or ["object"])
    result.image_ids = ids_from_names(images)
    result.source_files = list(layers)
    return result


def _geojson_of(file: Path) -> Path:
    """A GeoTIFF stands for the GeoJSON file beside it."""
    return child(file.parent, f"{file.stem}.geojson") if is_image(file.name) else file


def _is_scored(features: list[Feature]) -> bool:
    return not any(math.isnan(feature.score) for feature in features)


def _kinds(features: list[Feature]) -> set[str]:
    """The columns to read. A point cannot be left blank, as a polygon or a line can, so points must be alone."""
    kinds = {feature.kind for feature in features}
    return kinds - set(_POINT_KINDS) or {next((kind for kind in _POINT_KINDS if kind in kinds), "polygons")}


def _class_names(layers: list[Layer]) -> dict[str, int]:
    """Each name's label: first those that the files list, then numbers by their value, then the others."""
    declared = list(dict.fromkeys(name for layer in layers for name in layer.classes))
    others = {feature.name for layer in layers for feature in layer.features} - set(declared)
    names = declared + sorted(others, key=lambda name: (0, int(name)) if name.isdecimal() else (1, name))
    return {name: label for label, name in enumerate(names)}


def _scenes(layers: dict[Path, Layer], source: Source) -> list[_Scene]:
    """A file goes with the image of its name; else with the images that its features name, or that they lie on."""
    given_images = files_below(source.images, images=True) if source.images else None
    candidates: dict[Path, _Candidates] = {}  # by folder
    scenes = []
    of_other_files = []
    for file, layer in layers.items():
        folder = source.images or file.parent
        if folder not in candidates:
            candidates[folder] = _Candidates(_images_near(folder) if given_images is None else given_images)
        was_passed = is_image(source.given.name) and source.given.is_file()
        image = source.given if was_passed else candidates[folder].named_like(file)
        if image:
            scenes.append(_Scene(file, image, layer.features))
        else:
            with naming(file):
                of_other_files.append(candidates[folder].scenes_of(file, layer))

    taken = {scene.image for scene in scenes}
    for own in of_other_files:
        free = [scene for scene in own if scene.image not in taken]
        scenes += free
        source.left_out["GeoJSON files without an image of their own"] += not free
    if not scenes:
        raise ValueError(
            f"{listed(list(layers), source.root)}: found no image of that name, and no GeoTIFF that the features lie "
            "on. Pass images=FOLDER. If the image is there, check both files' reference systems."
        )
    [(image, count)] = Counter(scene.image for scene in scenes).most_common(1)
    if count > 1:
        files = listed([scene.file for scene in scenes if scene.image == image], source.root)
        raise ValueError(f"{files} all describe {image.name}. Pass one of them, or join them into one file.")
    if len(source.every_file) > 1 and source.split is None:
        every_image = {image for own in candidates.values() for image in own.paths}
        source.left_out["images without GeoJSON"] += len(every_image - {scene.image for scene in scenes})
    return scenes


def _images_near(folder: Path) -> list[Path]:
    """The images beside a file, or else in the usual folders."""
    parts = folder.parts
    mirrors = [Path(*parts[:i], "images", *parts[i + 1 :]) for i in (len(parts) - 1, len(parts) - 2) if i > 0]
    return next(filter(None, map(images_in, (folder, child(folder, "images"), *mirrors))), [])


class _Candidates:
    """The images among which a file's are looked for."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._by_stem: dict[str, list[Path]] = {}
        for path in paths:
            # QuPath's scripts name a file after the image's whole name, or drop a double extension such as .ome.tif.
            for stem in {folded(path.stem), folded(path.name), folded(path.stem).removesuffix(".ome")}:
                self._by_stem.setdefault(stem, []).append(path)
        self._footprints: dict[str, Any] = {}  # by reference system

    def named_like(self, file: Path) -> Path | None:
        found = self._by_stem.get(folded(file.stem), [])
        found = [path for path in found if path.suffix.lower() in rasters.SUFFIXES] or found  # and not its preview
        found = [path for path in found if file.parent.name in path.parts] or found
        if len(found) > 1:
            raise ValueError(
                f"{file.name} could describe {found[0]} or {found[1]}. Pass images=FOLDER with one of them."
            )
        return found[0] if found else None

    def scenes_of(self, file: Path, layer: Layer) -> list[_Scene]:
        named = {name: self._named(file, name) for name in {feature.image for feature in layer.features}}
        by_image: dict[Any, list[Feature]] = {}
        if named and all(named.values()):
            for feature in layer.features:
                by_image.setdefault(named[feature.image], []).append(feature)
        elif len(self.paths) == 1:
            by_image[self.paths[0]] = layer.features
        elif layer.features and not layer.in_pixels:
            if layer.crs not in self._footprints:
                frames = map(Frame.of, self.paths)
                self._footprints[layer.crs] = shapely.STRtree(
                    [frame and frame.footprint(layer.crs) for frame in frames]
                )
            tree = self._footprints[layer.crs]
            shapes = [feature.shape for feature in layer.features]
            # A feature that only touches a neighbouring raster does not make that one part of the dataset.
            labelled = set(tree.query(shapely.centroid(shapes), "intersects")[1].tolist())
            for feature, image in tree.query(shapely.envelope(shapes), "intersects").T.tolist():
                if image in labelled:
                    by_image.setdefault(self.paths[image], []).append(layer.features[feature])
        return [_Scene(file, image, features) for image, features in sorted(by_image.items())]

    def _named(self, file: Path, written: str | None) -> Path | None:
        """The image that a feature names, by a path from the file's folder or by its name alone."""
        parts = parts_of(written or "")
        if len(parts) > 1 and file.parent.joinpath(*parts).is_file():
            return file.parent.joinpath(*parts)
        return self.named_like(file.parent / parts[-1]) if parts else None


def _in_pixels(shapes: Any, layer: Layer, image: Path) -> Any:
    """A shape that the image's projection cannot reach is put just outside the image."""
    if layer.in_pixels or not len(shapes):
        return shapes
    west, south, east, north = shapely.total_bounds(shapes)
    could_be_degrees = max(-west, east) <= 360 and max(-south, north) <= 90
    frame = Frame.of(image)
    if frame is None:
        is_tiny = max(east - west, north - south) < 2 and (east > west or west % 1)
        if layer.states_crs or (could_be_degrees and is_tiny):
            raise ValueError(
                f"its coordinates are places on the earth, and {image.name} has no georeference. Use the GeoTIFF. "
                'If they are pixels, add "units": "pixels" to the file.'
            )
        return shapes
    if not layer.states_crs and not could_be_degrees:
        raise ValueError(
            f"its coordinates reach ({east:g}, {north:g}), and GeoJSON's are longitude, then latitude. For another "
            f'system add "crs": {{"type": "name", "properties": {{"name": {json.dumps(str(frame.crs))}}}}} to the '
            'file, and for pixels "units": "pixels".'
        )
    pixels = frame.shapes_to_pixels(shapes, layer.crs)
    unreachable = shapely.is_missing(pixels)
    pixels[unreachable] = shapely.transform(shapes[unreachable], lambda xy: xy - (east + 1, north + 1))
    return pixels


def _geometry(features: list[Feature], shapes: Any, kinds: set[str], joint_count: int) -> dict[str, Any]:
    if kinds == {"points"}:
        return {"points": shapely.get_coordinates(shapes)}
    columns: dict[str, Any] = {"boxes": shapely.bounds(shapes).reshape(-1, 4)}
    if "keypoints" in kinds:
        flags = np.zeros((len(features), joint_count), np.int64)
        for row, feature in zip(flags, features, strict=True):
            row[: len(feature.visibility)] = feature.visibility
        joints = np.zeros((*flags.shape, 2))
        joints[flags > 0] = shapely.get_coordinates(shapes)
        columns |= {"keypoints": joints, "visibility": flags}
    if "polylines" in kinds:
        pairs = zip(shapes, features, strict=True)
        columns["polylines"] = [shapely.get_coordinates(s) if f.kind == "polylines" else [] for s, f in pairs]
    if "polygons" in kinds:
        columns["polygons"] = _polygons(shapes)
    return columns


def _polygons(shapes: Any) -> Polygons:
    """Vertex for vertex, also where a ring crosses itself. There are holes only if the file has some."""
    outlines = []
    holes = []
    for shape in shapes:
        parts = [part for part in shapely.get_parts(shape) if part.geom_type == "Polygon"]
        outlines.append([shapely.get_coordinates(part.exterior) for part in parts])
        holes.append([shapely.get_coordinates(ring) for part in parts for ring in part.interiors])
    return Polygons(outlines, holes if any(holes) else None)


def _cut_to_image(columns: dict[str, Any], image: Path) -> tuple[Objects, list[int]]:
    """The objects that are in the image, and the index of each one's feature."""
    width, height = read_size(image)
    count = len(columns["labels"])
    objects = Objects(width=width, height=height, feature=Categories(np.arange(count)), **columns)
    extents: Any = objects.extents()
    starts_inside = (extents[:, :2] >= -_EDGE_TOLERANCE).all(axis=1)
    inside = starts_inside & (extents[:, 2:] <= np.add((width, height), _EDGE_TOLERANCE)).all(axis=1)
    whole = objects[inside]
    whole = whole.replace(**{name: column.clamped(width, height) for name, column in whole.geometry().items()})
    objects = whole if inside.all() else Objects.concat([whole, objects[~inside].clipped()])
    if count and not len(objects):
        raise ValueError(f"none of its features lies on {image}. Check that they belong together, and their systems.")
    objects = objects[np.argsort(objects.feature, kind="stable")]
    return objects.replace(feature=None), objects.feature.tolist()
