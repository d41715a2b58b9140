"""Merging tiles: how much comes back whole, beside SAHI, and what a large scene costs.

SAHI's rows need `pip install --no-deps sahi`; its dependencies would replace the headless OpenCV.
"""

import json
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import shapely
from shapely.affinity import translate

from benchmarks.common import ROOT, shared
from pix2seq_tok import Objects, tiling
from pix2seq_tok.columns import Boxes, Polygons

TILE, OVERLAP = 224, 34
MODELS = {"perfect": (0, 0), "jitter 1 px": (1, 0), "10% missed": (0, 0.1), "both": (1, 0.1)}


class Places:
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


def ours(width, height, model):
    def predict(tiles):
        return [model(*tile[0, :2].tolist()) for tile in tiles]

    return tiling.predict(predict, Places(width, height), tile=TILE, overlap=OVERLAP)


def sahi(pieces, width, height, task):
    """SAHI's default merging of the same pieces, as shapes."""
    from sahi.postprocess.backends import set_postprocess_backend
    from sahi.postprocess.combine import GreedyNMMPostprocess
    from sahi.prediction import ObjectPrediction

    set_postprocess_backend("numpy")
    # It rounds outlines down to whole pixels. At 1,000 times the size, only its merging is measured.
    scale, predictions = 1000, []
    for (left, top), found in pieces.items():
        common = {"category_id": 0, "category_name": "building", "full_shape": [height * scale, width * scale]}
        for one in found.moved([[scale, 0, left * scale], [0, scale, top * scale], [0, 0, 1]], width=1, height=1):
            if task == "boxes":
                geometry = {"bbox": one.boxes[0].tolist()}
            else:
                geometry = {"segmentation": [ring.ravel().tolist() for ring in one.polygons[0]]}
            if np.ptp(one.extents().reshape(2, 2), axis=0).all():  # it refuses an outline without extent
                predictions.append(ObjectPrediction(score=one.scores[0], **geometry, **common))
    merged = GreedyNMMPostprocess(match_threshold=0.5, match_metric="IOS", class_agnostic=False)(predictions)
    if task == "boxes":
        columns = {"boxes": [np.divide(one.bbox.to_xyxy(), scale) for one in merged]}
    else:
        rings = [[np.reshape(ring, (-1, 2)) / scale for ring in one.mask.segmentation] for one in merged]
        columns = {"polygons": [[ring for ring in own if len(np.unique(ring, axis=0)) > 2] for own in rings]}
    return Objects(width=width, height=height, **columns)


def counts(truth, found, task):
    """True objects found at IoU above 0.95 and above 0.5, objects, and vertices."""
    shapes = found.column(task).shapes()
    true, near = shapely.STRtree(shapes).query(truth)
    common = shapely.area(shapely.intersection(truth[true], shapes[near]))
    best = np.zeros(len(truth))
    np.maximum.at(best, true, common / (shapely.area(truth[true]) + shapely.area(shapes[near]) - common))
    return np.array([(best > 0.95).sum(), (best > 0.5).sum(), len(found), vertex_count(shapes)])


def vertex_count(shapes):
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(shapes)))
    return int((shapely.get_num_coordinates(rings) - 1).sum())


def quality():
    scenes, with_sahi = footprints(), find_spec("sahi") is not None
    total = sum(len(shapes) for *_, shapes in scenes)
    print(f"{total:,} footprints, tiles of {TILE} overlapping by {OVERLAP}.", end=" ")
    print(f"SAHI {version('sahi')}: GREEDYNMM, IoS 0.5." if with_sahi else "SAHI is not installed.")
    print(f"{'':32} IoU > 0.95  IoU > 0.5   objects  vertices")
    for task in ("polygons", "boxes"):
        truths = [shapes if task == "polygons" else shapely.envelope(shapes) for *_, shapes in scenes]
        whole = np.array([total, total, total, sum(map(vertex_count, truths))])
        for name, (jitter, missed) in MODELS.items():
            rng, sums = np.random.default_rng(0), {}
            for (width, height, shapes), truth in zip(scenes, truths, strict=True):
                tree, pieces = shapely.STRtree(shapes), {}

                def model(left, top, tree=tree, pieces=pieces, faults=(task, jitter, missed, rng)):
                    return pieces.setdefault((left, top), pieces_in(tree, left, top, *faults))

                results = {"ours": ours(width, height, model)}
                if with_sahi:
                    results["SAHI"] = sahi(pieces, width, height, task)
                for who, found in results.items():
                    sums[who] = sums.get(who, 0) + counts(truth, found, task)
            for who, own in sums.items():
                a, b, c, d = own / whole
                print(f"{task:9}{name:14}{who:9} {a:10.2%} {b:10.2%} {c - 1:+9.2%} {d - 1:+9.2%}", flush=True)


def growth():
    """The real scenes side by side, again and again. The model's own time is not counted."""
    scenes = footprints()
    for count in (1_000, 10_000, 100_000):
        across, shapes = int(np.ceil((count / np.mean([len(own) for *_, own in scenes])) ** 0.5)) + 2, []
        for i in range(across**2):
            shapes += [translate(shape, i % across * 901, i // across * 901) for shape in scenes[i % len(scenes)][2]]
            if len(shapes) >= count:
                break
        tree, rng, spent = shapely.STRtree(shapes[:count]), np.random.default_rng(0), []

        def model(left, top, tree=tree, rng=rng, spent=spent):
            start = time.process_time()
            found = pieces_in(tree, left, top, "polygons", 0, 0, rng)
            spent.append(time.process_time() - start)
            return found

        start = time.process_time()
        found = ours(across * 901, (i // across + 1) * 901, model)
        seconds = time.process_time() - start - sum(spent)
        print(f"{count:7,} outlines in {len(spent):6,} tiles give {len(found):7,}:", end=" ")
        print(f"{seconds:6.2f} s, {seconds / count * 1e6:4.0f} µs an object", flush=True)


def squares(tiles):
    """A model with nine outlines a tile, some of them in the overlaps."""
    corners = np.array([(0, 0), (20, 0), (20, 20), (0, 20)])
    rings = [[corners + np.array((x, y))] for x in (5, 70, 195) for y in (5, 70, 195)]
    return [Objects(polygons=rings, width=TILE, height=TILE)] * len(tiles)


def memory(side=20_000):
    import rasterio

    with tempfile.TemporaryDirectory() as folder:
        path, strip = Path(folder, "scene.tif"), np.tile(np.arange(side, dtype=np.uint16) % 2000, (3, 250, 1))
        frame = "EPSG:32616", rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 4e6)
        with rasterio.open(path, "w", "GTiff", side, side, 3, *frame, "uint16", compress="deflate") as file:
            for top in range(0, side, 250):
                file.write(strip, window=((top, top + 250), (0, side)))
        setup = "from benchmarks.tiling import *\nfrom pix2seq_tok import geo"
        job = f"found = tiling.predict(squares, {str(path)!r}, tile=TILE, overlap=OVERLAP)\n"
        job += f"geo.write_geojson({str(path.with_name('map.geojson'))!r}, found, images={str(path)!r})\n"
        job += "print(len(found), Path('/proc/self/status').read_text().partition('VmHWM:')[2].split()[0])\n"
        job += "print(time.process_time())"
        printed = subprocess.check_output([sys.executable, "-c", f"{setup}\n{job}"], cwd=ROOT)
    count, kilobytes, seconds = map(float, printed.split())
    print(
        f"{side:,} x {side:,}, 3 bands of 16 bits ({side**2 * 6 / 1e9:.1f} GB), to a map of {count:,.0f} outlines:",
        end=" ",
    )
    print(f"{seconds:.0f} s, and {kilobytes / 1024:.0f} MB at the whole process's peak")


if __name__ == "__main__":
    for part in (quality, growth, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
