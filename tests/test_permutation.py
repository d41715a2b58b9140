import numpy as np
import pytest

from pix2seq_tok import Objects, Point, Tokenizer, permutation, readers
from pix2seq_tok.data import Augment
from pix2seq_tok.data._albumentations import A
from tests.support import random_objects


def edges(objects):
    """Each ring as the set of its directed edges, which does not depend on where it starts."""
    rings = [ring for polygon in objects.column("polygons").all_rings().nested() for ring in polygon]
    return sorted(sorted(np.hstack([ring, np.roll(ring, -1, axis=0)]).tolist()) for ring in rings)


@pytest.mark.parametrize("size", [3, 10, 40, 192])
@pytest.mark.parametrize("seed", range(5))
def test_a_true_permutation_under_shuffling_cropping_and_the_limit(size, seed):
    objects = random_objects(seed, 5).replace(keypoints=None).resized(width=64, height=64)
    _, cropped = Augment([A.RandomCrop(40, 40)])(np.zeros((64, 64, 3), np.uint8), objects, seed=seed)
    vertices, matrix = permutation.from_polygons(cropped, size=size, seed=seed)
    assert np.array_equal(matrix @ matrix.T, np.eye(size))
    assert np.array_equal(np.diag(matrix), np.arange(size) >= len(vertices))
    assert sum(len(ring) for ring in edges(permutation.to_polygons(vertices, matrix))) == len(vertices)


def snapped(polygons, side):
    return [[np.rint(ring / side * 900) / 900 * side for ring in rings] for rings in polygons]


def test_every_building_survives(shared):
    tok, rng = Tokenizer([Point("yx")], bins=901), np.random.default_rng(0)
    count = courtyards = 0
    for seed, tile in enumerate(readers.read(shared / "data/buildings_spacenet/footprints_coco.json")):
        vertices, matrix = permutation.from_polygons(
            tile, size=len(tile.column("polygons").all_rings().vertices) + 3, seed=seed
        )
        decoded = tok.decode(tok.encode(vertices).ids, width=tile.width, height=tile.height)
        found = permutation.to_polygons(decoded, matrix + rng.uniform(0, 0.4, matrix.shape))
        expected = tile.replace(polygons=snapped(tile.polygons, tile.width), holes=snapped(tile.holes, tile.width))
        assert edges(found.replace(holes=None)) == edges(expected.replace(holes=None))
        areas = [sorted(side.column("polygons").areas()) for side in (found, expected)]  # a hole may be rewound
        assert areas[0] == pytest.approx(areas[1])
        count += len(found)
        courtyards += sum(map(bool, found.holes or ()))
    assert (count, courtyards) == (2641, 4)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_courtyard_comes_back_as_a_hole_and_a_house_in_it_as_a_house(direction):
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    block = Objects(
        polygons=[[square[::direction] * 5 + 50], [square * 40 + 50]],
        holes=[[], [square[::direction] * 20 + 50]],
        width=99,
        height=99,
    )
    vertices, matrix = permutation.from_polygons(block, size=16, seed=0)
    assert sorted(permutation.to_polygons(vertices, matrix).column("polygons").areas()) == [100, 4800]


def test_cycles_of_one_or_two_are_no_polygons_and_scores_are_averaged():
    vertices = Objects(points=np.arange(12).reshape(6, 2), scores=[1, 1, 1, 0.2, 0.4, 0.6], width=12, height=12)
    found = permutation.to_polygons(vertices, np.eye(6)[[0, 2, 1, 4, 5, 3]])
    assert (len(found), found.scores) == (1, pytest.approx([0.4]))
