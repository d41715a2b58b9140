import pickle

import numpy as np
import pytest
import torch

from pix2seq_tok import Objects
from tests.support import random_objects

TRIANGLE = [(0, 0), (4, 0), (4, 3)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"boxes": [[0, 0, 1, 1], [0, np.nan, 1, 1]]}, "object 1: boxes holds NaN"),
        ({"points": [[np.inf, 0]]}, "object 0: points holds NaN or infinity"),
        ({"keypoints": [[[np.nan, 0]]]}, "object 0.*visibility 0"),
        ({"polygons": [[TRIANGLE], [[(0, 0), (1, np.nan), (2, 2)]]]}, "object 1: polygons"),
        ({"boxes": [[5, 0, 1, 1]]}, r"object 0.*inverted.*\[x, y, w, h\]"),
        ({"boxes": [[0, 0, 1, 1]], "labels": [1, 2]}, "1 boxes, 2 labels"),
        ({"boxes": [0, 0, 1, 1]}, r"shape \(N, 4\)"),
        ({"points": [[1, 2, 2]]}, r"shape \(N, 2\)"),
        ({"labels": [1.5]}, "object 0: labels must be whole"),
        ({"labels": [-1]}, "object 0: labels must be whole"),
        ({"labels": ["cat"]}, "texts="),
        ({"texts": "cat"}, r"\[text\]"),
        ({"polygons": [TRIANGLE]}, r"object 0.*\[ring\]"),
        ({"polygons": [[TRIANGLE[:2]]]}, "three or more"),
        ({"visibility": [[2]]}, "without keypoints"),
        ({"width": 0}, "width must be positive"),
        ({"height": (4, 3)}, "height must be one number"),
    ],
)
def test_bad_input_names_the_object_and_the_remedy(columns, message):
    with pytest.raises(ValueError, match=message):
        Objects(**{"width": 10, "height": 10, **columns})


def test_input_is_copied_whatever_its_type():
    for source in (np.array([[1, 2]]), np.array([[1.0, 2.0]]), torch.tensor([[1, 2]], dtype=torch.bfloat16)):
        objects = Objects(points=source, width=5, height=5)
        source[0, 0] = 3
        assert objects.points.tolist() == [[1.0, 2.0]]


def test_a_closing_vertex_is_dropped():
    objects = Objects(polygons=[[[*TRIANGLE, TRIANGLE[0]]]], width=5, height=5)
    assert objects.polygons[0][0].tolist() == [list(vertex) for vertex in TRIANGLE]


def test_a_missing_joint_may_be_nan():
    assert Objects(keypoints=[[[np.nan, 1]]], visibility=[[0]], width=5, height=5).keypoints.tolist() == [[[0, 1]]]


@pytest.mark.parametrize("key", [slice(1, None, 2), [1, 3], np.array([0, 1, 0, 1], bool), torch.tensor([1, -1])])
def test_indexing_keeps_the_columns_together(key):
    objects = random_objects(0, 4).replace(texts=list("abcd"))
    chosen = objects[key]
    assert chosen.texts == ["b", "d"]
    assert np.array_equal(chosen.keypoints, objects.keypoints[[1, 3]])
    assert np.array_equal(chosen.polygons[1][-1], objects.polygons[3][-1])


def test_empty_selections_keep_their_shape():
    none = random_objects(0, 4)[[]]
    assert (none.boxes.shape, none.keypoints.shape, none.polygons) == ((0, 4), (0, 3, 2), ())


def test_frozen_picklable_and_readable():
    objects = random_objects(1, 6)
    assert pickle.loads(pickle.dumps(objects)) == objects != objects[1:]
    assert repr(objects).startswith(f"Objects(6 in {objects.width}x{objects.height}")
    with pytest.raises(AttributeError, match="replace"):
        objects.boxes = None
