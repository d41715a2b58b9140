"""Merging tiles: how much comes back whole, beside SAHI, and what a large scene costs.

SAHI's rows need `pip install --no-deps sahi`; its dependencies would replace the headless OpenCV.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib.metadata import version
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np
import shapely
from shapely.affinity import translate

from pix2seq_tok import Objects, geo, tiling
from pix2seq_tok.columns import Boxes, Polygons

from .common import ROOT, peak_megabytes, shared

TILE = 224
OVERLAP = 34
SCENE_STEP = 901  # pixels from one SpaceNet image to the next, when they are laid side by side
# A simulated model's jitter in pixels, and the share of pieces that it misses.
MODELS = {"perfect": (0, 0), "jitter 1 px": (1, 0), "10% missed": (0, 0.1), "both": (1, 0.1)}


class PositionImage:
    """An image that takes no memory. Each tile holds its own left and top."""

    def __init__(self, width, height):
        self.shape = (height, width)

    def __getitem__(self, window):
        tile = np.zeros((TILE, TILE), np.uint16)
        tile[0, :2] = window[1].start, window[0].start
        return tile


def footprints():
    """Each SpaceNet image's size and buildings, with their holes."""
    coco = json.loads(shared("data", "buildings_spacenet", "footprints_coco.json").read_text())
    shapes = {image["id"]: [] for image in coco["images"]}
    for entry in coco["annotations"]:
        shell, *holes = (np.reshape(ring, (-1, 2)) for ring in entry["segmentation"] + entry.get("holes", []))
        shapes[entry["image_id"]].append(shapely.Polygon(shell, holes))
    return [(i["width"], i["height"], np.array(shapes[i["id"]])) for i in coco["images"] if shapes[i["id"]]]


def pieces_in(tree, left, top, task, jitter, missed, rng):
    """What a model says of one tile. Each connected part of a building is an object to it."""
    window = shapely.box(left, top, left + TILE, top + TILE)
    parts = shapely.get_parts(shapely.intersection(tree.geometries[np.sort(tree.query(window))], window))
    parts = parts[(shapely.area(parts) > 1e-6) & (rng.random(len(parts)) >= missed)]
    parts = shapely.transform(parts, lambda xy: xy - (left, top))

    def shaken(xy):
        return (xy + rng.normal(0, jitter, xy.shape)).clip(0, TILE) if jitter else xy

    if task == "boxes":
        columns = {"boxes": np.sort(shaken(Boxes.from_shapes(parts).values.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)}
    else:
        exact = Polygons.from_shapes(parts)
        rings = {"polygons": exact.values, "holes": exact.holes()}
        columns = {name: own._replace(vertices=shaken(own.vertices)) for name, own in rings.items()}
    return Objects(width=TILE, height=TILE, scores=rng.uniform(0.5, 1, len(parts)), **columns)


def merged(width, height, model):
    def predict(tiles):
        return [model(*tile[0, :2].tolist()) for tile in tiles]

    return tiling.predict(predict, PositionImage(width, height), tile=TILE, overlap=OVERLAP)


def sahi(pieces, width, height, task):
    """SAHI's default merging of the same pieces, as shapes."""
    from sahi.postprocess.backends import set_postprocess_backend
    from sahi.postprocess.combine import GreedyNMMPostprocess
    from sahi.prediction import ObjectPrediction

    set_postprocess_backend("numpy")
    # It rounds outlines down to whole pixels. At 1,000 times the size, only its merging is measured.
    scale = 1000
    predictions = []
    for (left, top), found in pieces.items():
        common = {"category_id": 0, "category_name": "building", "full_shape": [height * scale, width * scale]}
        for one in found.moved([[scale, 0, left * scale], [0, scale, top * scale], [0, 0, 1]], width=1, height=1):
            if task == "boxes":
                geometry = {"bbox": one.boxes[0].tolist()}
            else:
                geometry = {"segmentation": [ring.ravel().tolist() for ring in one.polygons[0]]}
            if np.ptp(one.extents().reshape(2, 2), axis=0).all():  # it refuses an outline without extent
                predictions.append(ObjectPrediction(score=one.scores[0], **geometry, **common))
    results = GreedyNMMPostprocess(match_threshold=0.5, match_metric="IOS", class_agnostic=False)(predictions)
    if task == "boxes":
        columns = {"boxes": [np.divide(one.bbox.to_xyxy(), scale) for one in results]}
    else:
        rings = [[np.reshape(ring, (-1, 2)) / scale for ring in one.mask.segmentation] for one in results]
        columns = {"polygons": [[ring for ring in own if len(np.unique(ring, axis=0)) > 2] for own in rings]}
    return Objects(width=width, height=height, **columns)


def counts(truth, predicted, task):
    """True objects found at IoU above 0.95 and above 0.5, objects, and vertices."""
    shapes = predicted.column(task).shapes()
    true_index, predicted_index = shapely.STRtree(shapes).query(truth)
    intersection = shapely.area(shapely.intersection(truth[true_index], shapes[predicted_index]))
    union = shapely.area(truth[true_index]) + shapely.area(shapes[predicted_index]) - intersection
    best_iou = np.zeros(len(truth))
    np.maximum.at(best_iou, true_index, intersection / union)
    return np.array([(best_iou > 0.95).sum(), (best_iou > 0.5).sum(), len(predicted), vertex_count(shapes)])


def vertex_count(shapes):
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(shapes)))
    return int((shapely.get_num_coordinates(rings) - 1).sum())


def simulated_model(shapes, task, jitter, missed, rng):
    """A function from a tile's left and top to its pieces, and the dict in which it keeps them for SAHI."""
    tree = shapely.STRtree(shapes)
    pieces = {}

    def model(left, top):
        pieces[left, top] = pieces_in(tree, left, top, task, jitter, missed, rng)
        return pieces[left, top]

    return model, pieces


def quality():
    scenes = footprints()
    with_sahi = find_spec("sahi") is not None
    total = sum(len(shapes) for *_, shapes in scenes)
    print(f"{total:,} footprints, tiles of {TILE} overlapping by {OVERLAP}.", end=" ")
    print(f"SAHI {version('sahi')}: GREEDYNMM, IoS 0.5." if with_sahi else "SAHI is not installed.")
    print(f"{'':34} IoU > 0.95  IoU > 0.5   objects  vertices")
    for task in ("polygons", "boxes"):
        truths = [shapes if task == "polygons" else shapely.envelope(shapes) for *_, shapes in scenes]
        true_counts = np.array([total, total, total, sum(map(vertex_count, truths))])
        for name, (jitter, missed) in MODELS.items():
            rng = np.random.default_rng(0)
            sums = Counter()
            for (width, height, shapes), truth in zip(scenes, truths, strict=True):
                model, pieces = simulated_model(shapes, task, jitter, missed, rng)
                sums["pix2seq_tok"] += counts(truth, merged(width, height, model), task)
                if with_sahi:
                    sums["SAHI"] += counts(truth, sahi(pieces, width, height, task), task)
            for merger, summed in sums.items():
                whole, found, objects, vertices = summed / true_counts
                shares = f"{whole:10.2%} {found:10.2%} {objects - 1:+9.2%} {vertices - 1:+9.2%}"
                print(f"{task:9}{name:14}{merger:11} {shares}", flush=True)


def mosaic(scenes, count):
    """The real scenes side by side, again and again, until they hold `count` shapes. Returns width, height, shapes."""
    mean_count = np.mean([len(shapes) for *_, shapes in scenes])
    across = math.ceil(math.sqrt(count / mean_count)) + 2
    placed = []
    for index, (*_, shapes) in enumerate(cycle(scenes)):
        row, column = divmod(index, across)
        placed += [translate(shape, column * SCENE_STEP, row * SCENE_STEP) for shape in shapes]
        if len(placed) >= count:
            return across * SCENE_STEP, (row + 1) * SCENE_STEP, placed[:count]


def time_merging(scenes, count):
    """The model's own time is not counted."""
    width, height, shapes = mosaic(scenes, count)
    tree = shapely.STRtree(shapes)
    rng = np.random.default_rng(0)
    model_seconds = []

    def model(left, top):
        start = time.process_time()
        pieces = pieces_in(tree, left, top, "polygons", 0, 0, rng)
        model_seconds.append(time.process_time() - start)
        return pieces

    start = time.process_time()
    predicted = merged(width, height, model)
    seconds = time.process_time() - start - sum(model_seconds)
    print(f"{count:7,} outlines in {len(model_seconds):6,} tiles give {len(predicted):7,}:", end=" ")
    print(f"{seconds:6.2f} s, {seconds / count * 1e6:4.0f} µs an object", flush=True)


def growth():
    scenes = footprints()
    for count in (1_000, 10_000, 100_000):
        time_merging(scenes, count)


def squares(tiles):
    """A model with nine outlines a tile, some of them in the overlaps."""
    corners = np.array([(0, 0), (20, 0), (20, 20), (0, 20)])
    rings = [[corners + np.array((x, y))] for x in (5, 70, 195) for y in (5, 70, 195)]
    return [Objects(polygons=rings, width=TILE, height=TILE)] * len(tiles)


def map_raster(path):
    """Runs in a process of its own. Prints the outlines, the peak of memory and the processor seconds."""
    predicted = tiling.predict(squares, path, tile=TILE, overlap=OVERLAP)
    geo.write_geojson(Path(path).with_name("map.geojson"), predicted, images=path)
    print(len(predicted), peak_megabytes(), time.process_time())


def memory(side=20_000, strip_height=250):
    import rasterio

    strip = np.tile(np.arange(side, dtype=np.uint16) % 2000, (3, strip_height, 1))  # (bands, rows, columns)
    georeference = {"crs": "EPSG:32616", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 4e6)}
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "scene.tif"))
        with rasterio.open(
            path, "w", "GTiff", side, side, 3, dtype="uint16", compress="deflate", **georeference
        ) as file:
            for top in range(0, side, strip_height):
                file.write(strip, window=((top, top + strip_height), (0, side)))
        code = f"from benchmarks.tiling import map_raster; map_raster({path!r})"
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    count, megabytes, seconds = map(float, printed.split())
    gigabytes = side**2 * 6 / 1e9
    print(f"{side:,} x {side:,}, 3 bands of 16 bits ({gigabytes:.1f} GB), to a map of {count:,.0f} outlines:", end=" ")
    print(f"{seconds:.0f} s, and {megabytes:.0f} MB at the whole process's peak")


if __name__ == "__main__":
    for part in (quality, growth, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
