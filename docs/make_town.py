"""Generate the scenes of docs/tiling.md, and draw its picture.

python docs/make_town.py FOLDER   writes FOLDER/town/town.tif with its town.geojson, and FOLDER/village.tif likewise
python docs/make_town.py FOLDER RUN   draws docs/tiling.jpg from what that run finds in the village
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from shapely import affinity

import pix2seq_tok as p2s
from pix2seq_tok import geo, tiling


def building(rng, hall):
    width, depth = (rng.uniform(230, 330), rng.uniform(28, 44)) if hall else rng.uniform((30, 24), (70, 48))
    shape = shapely.box(0, 0, width, depth)
    if not hall and rng.random() < 0.3:
        shape -= shapely.box(width / 2, depth / 2, width, depth)
    return affinity.rotate(shape, rng.choice([0, 90]) + rng.normal(12, 6))


def layout(rng, side):
    placed = []
    for attempt in range(side**2 // 5000):
        shape = affinity.translate(building(rng, hall=attempt < side**2 // 200_000), *rng.uniform(0, side, 2))
        if shape.within(shapely.box(2, 2, side - 2, side - 2)) and not shapely.dwithin(placed, shape, 14).any():
            placed.append(shape)
    return np.array(placed)


def painted(rng, shapes, side):
    """(3, side, side) with 11 of 16 bits used, as a satellite's sensor gives them."""

    def fill(shape, colour):
        cv2.fillPoly(ground, [np.rint((shapely.get_coordinates(shape) - 0.5) * 16).astype(int)], colour, cv2.LINE_AA, 4)

    fields = rng.normal((95, 115, 70), 4, (side // 60, side // 60, 3)).astype(np.uint8)
    ground = cv2.resize(fields, (side, side), interpolation=cv2.INTER_CUBIC)
    for xy in rng.uniform(0, side, (side**2 // 4000, 2)):
        fill(shapely.Point(xy).buffer(rng.uniform(4, 11)), rng.normal((45, 80, 45), 6).tolist())
    for shape in shapes:
        fill(affinity.translate(shape, 3, 4), (30, 36, 38))
        fill(shape, rng.normal(rng.choice([(175, 105, 85), (165, 165, 170), (205, 195, 175)]), 4).tolist())
    return (ground * 7.0 + rng.normal(150, 25, ground.shape)).astype(np.uint16).transpose(2, 0, 1)


def write(path, side, seed):
    rng = np.random.default_rng(seed)
    shapes = layout(rng, side)
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = "EPSG:32632", rasterio.Affine(0.5, 0, 500_000 + 2000 * seed, 0, -0.5, 5_300_000)
    with rasterio.open(path, "w", "GTiff", side, side, 3, *frame, "uint16") as file:
        file.write(painted(rng, shapes, side))
    truth = p2s.Objects(polygons=p2s.columns.Polygons.from_shapes(shapes), width=side, height=side)
    geo.write_geojson(path.with_suffix(".geojson"), truth, images=path, class_names=["building"])


def draw(image, run, tile=224, overlap=34):
    model, pieces = p2s.model.load(run), []

    def predict(tiles):
        pieces.extend(found := model.predict(tiles, min_score=0.3))
        return found

    raster = geo.open_image(image, model.scaling)
    merged = tiling.predict(predict, raster, tile=tile, overlap=overlap)
    before, after = np.asarray(raster), np.asarray(raster)
    starts = [*range(0, len(before) - tile, tile - overlap), len(before) - tile]

    def outline(canvas, objects, corner, colour):
        for ring in (ring + corner for rings in objects.polygons for ring in rings):
            cv2.polylines(canvas, [np.rint((ring - 0.5) * 16).astype(int)], True, colour, 2, cv2.LINE_AA, 4)
            for x, y in ring.astype(int).tolist():
                cv2.circle(canvas, (x, y), 2, (255, 255, 255), -1, cv2.LINE_AA)

    for i, found in enumerate(pieces):
        row, column = divmod(i, len(starts))
        left, top = starts[column], starts[row]
        colour = [(255, 225, 0), (0, 225, 255), (255, 80, 220), (255, 140, 40)][row % 2 * 2 + column % 2]
        cv2.rectangle(before, (left, top), (left + tile - 1, top + tile - 1), colour)
        outline(before, found, (left, top), colour)
    outline(after, merged, (0, 0), (255, 225, 0))
    picture = np.hstack([before, np.full((len(before), 10, 3), 255, np.uint8), after])
    cv2.imwrite(str(Path(__file__).with_name("tiling.jpg")), picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])
    print(f"{sum(map(len, pieces))} pieces, {len(merged)} outlines")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if len(sys.argv) > 2:
        draw(folder / "village.tif", sys.argv[2])
    else:
        write(folder / "town" / "town.tif", 2400, seed=0)
        write(folder / "village.tif", 604, seed=1)
