import numpy as np
import pytest

import pix2seq_tok as p2s
from pix2seq_tok import Annotations, Box, Keypoints, Label, Objects, Point, Polygon, Tokenizer, columns
from pix2seq_tok.task import Task

SIZE = {"width": 64, "height": 64}
SQUARE = np.array([(0, 0), (10, 0), (10, 10), (0, 10)])
ROOF = Objects(polygons=[[SQUARE], [SQUARE + 20]], holes=[[SQUARE * 0.2 + 4], []], labels=[0, 1], **SIZE)


def outlined(flags, labels):
    """Boxes, of which the flagged ones have an outline."""
    polygons = [[SQUARE] * flag for flag in flags]
    return [Objects(boxes=[[0, 0, 10, 10]] * len(flags), polygons=polygons, labels=labels, **SIZE)]


@pytest.mark.parametrize(
    ("flags", "labels", "name", "left_out"),
    [
        ([1] * 10, [0] * 10, "polygons", 0),
        ([1] * 9 + [0], [0] * 10, "polygons", 1),
        ([1] * 8 + [0] * 2, [0] * 10, "boxes", 0),
        ([1] * 99 + [0], [0] * 99 + [1], "boxes", 0),
    ],
)
def test_the_default_describes_every_class_and_nearly_every_object(flags, labels, name, left_out):
    images = outlined(flags, labels)
    for dataset in (images, Annotations.from_objects(images)):
        task = Task.infer(dataset)
        assert (task.name, task.left_out) == (name, left_out)
        assert len(task.prepare(images[0])) == len(flags) - left_out


def test_objects_without_joints_stay_as_boxes_unless_joints_were_asked_for():
    poses = Objects(
        boxes=[[0, 0, 9, 9]] * 2, keypoints=np.ones((2, 3, 2)), visibility=[[2] * 3, [0] * 3], labels=[0, 1], **SIZE
    )
    default, asked = Task.infer([poses]), Task.infer([poses], "keypoints")
    assert (default.layout(), default.keeps(poses).tolist()) == ([Box(), Keypoints(3), Label()], [True, True])
    assert (asked.layout(), asked.left_out) == ([Keypoints(3), Label()], 1)
    for task in (default, asked):
        assert Task.for_tokenizer(task.tokenizer(9), [poses]).keeps(poses).tolist() == task.keeps(poses).tolist()


def test_a_point_is_a_centre_unless_the_layout_is_pix2polys():
    task = Task.infer([ROOF], "points")
    assert task.prepare(ROOF.replace(holes=None)).points.tolist() == [[5, 5], [25, 25]]
    assert Task.for_tokenizer(task.tokenizer(9), [ROOF]).prepare(ROOF) == task.prepare(ROOF)
    corners = Task.for_tokenizer(Tokenizer([Point()], bins=9), [ROOF])
    assert corners.origins(ROOF).tolist() == corners.prepare(ROOF).labels.tolist() == [0] * 8 + [1] * 4


def test_a_point_lies_on_its_object_where_the_centre_does_not():
    corner = [(0, 0), (20, 0), (20, 2), (2, 2), (2, 20), (0, 20)]
    two_parts = [[(0, 0), (4, 0), (4, 4)], [(20, 0), (24, 0), (24, 4)]]
    for truth in (ROOF, Objects(polygons=[[corner], two_parts], width=30, height=30)):
        clicks = Objects(points=Task.infer([truth], "points").prepare(truth).points, width=30, height=30)
        assert p2s.metrics.match(truth, clicks.replace(width=truth.width, height=truth.height)).f1 == 1


def test_the_choice_among_columns_and_a_preference():
    boxed = ROOF.replace(boxes=ROOF.extents(), hands=columns.Keypoints(np.ones((2, 1, 2))))
    assert Task.infer([boxed]).layout() == [Polygon(holes=True), Label()]
    assert Task.infer([boxed], prefer="boxes").name == "boxes"
    assert Task.infer([ROOF], prefer="boxes").name == "polygons"
    task = Task.infer(Annotations.from_objects([ROOF], class_names=["a", "b"]), columns=["points", "boxes", "texts"])
    assert (task.name, task.prepare(ROOF).texts) == ("boxes", ["a", "b"])


def test_an_object_without_any_geometry_implies_no_box():
    objects = Objects(polygons=[[SQUARE + 1], []], **SIZE)
    assert Task.infer([objects], "boxes").prepare(objects).boxes.tolist() == [[1, 1, 11, 11]]


def test_what_the_dataset_or_the_layout_lacks_is_refused():
    with pytest.raises(ValueError, match=r"no keypoints\. Choose the task polygons or boxes or points"):
        Task.infer([ROOF], "keypoints")
    with pytest.raises(ValueError, match="no keypoints"):
        Task.for_tokenizer(Tokenizer([Keypoints(3)], bins=9), [ROOF])
    with pytest.raises(ValueError, match="tokenizer for points, not boxes"):
        Task.for_tokenizer(p2s.presets.pix2poly(), [ROOF], "boxes")
    with pytest.raises(ValueError, match="no field for heads"):
        Task.infer([ROOF.replace(heads=columns.Boxes(ROOF.extents()))], "heads").layout()
