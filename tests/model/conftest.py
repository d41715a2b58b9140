import json

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from pix2seq_tok import scenes

SMALL = {"encoder": "none", "dim": 32, "layers": 1, "image_size": [64, 64], "batch_size": 2, "checks": 1}


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def config(tmp_path):
    """Writes the config of a model that takes a few milliseconds a step."""

    def config(augment=None, **train):
        sections = {"train": SMALL | {"precision": "float32"} | train, "augment": augment}
        (tmp_path / "small.yaml").write_text(yaml.safe_dump(sections))
        return tmp_path / "small.yaml"

    return config


@pytest.fixture
def labelled(tmp_path):
    """Writes two grey scenes, one wide and one tall, in LabelMe's format or in COCO's."""

    def labelled(kind):
        made = scenes.generate(8, size=96, seed=3, kind="figures" if kind == "keypoints" else "shapes")
        rows = [row for row, objects in enumerate(made) if len(objects) == 2][:2]
        (folder := tmp_path / "data").mkdir()
        images, annotations = [], []
        for row, (width, height) in zip(rows, [(120, 90), (90, 100)], strict=True):
            Image.fromarray(made.image(row)).convert("L").resize((width, height)).save(folder / f"{row}.png")
            objects = made[row].resized(width=width, height=height)
            images.append({"id": 10 + row, "file_name": f"{row}.png", "width": width, "height": height})
            annotations += [_record(kind, one) | {"image_id": 10 + row} for one in objects]
            if kind in ("points", "polylines"):
                shapes = [_shape(kind, one, made.class_names) for one in objects]
                document = {"shapes": shapes, "imagePath": f"{row}.png", "imageWidth": width, "imageHeight": height}
                (folder / f"{row}.json").write_text(json.dumps(document))
        if kind not in ("points", "polylines"):
            joints = {"keypoints": made.skeleton.names} if kind == "keypoints" else {}
            categories = [{"id": 5 + 2 * i, "name": name, **joints} for i, name in enumerate(made.class_names)]
            document = {"images": images, "annotations": annotations, "categories": categories}
            (folder / "labels.json").write_text(json.dumps(document))
        return folder

    return labelled


def _record(kind, one):
    (box,), ((ring,),) = one.boxes, one.polygons
    record = {"category_id": 5 + 2 * int(one.labels[0]), "bbox": [*box[:2], *(box[2:] - box[:2])]}
    if kind == "keypoints":
        record["keypoints"] = np.column_stack([one.keypoints[0], one.visibility[0]]).ravel().tolist()
    if kind == "rotated_boxes":
        record["attributes"] = {"rotation": 25 * int(one.labels[0]) + 10}
    if kind == "polygons":
        record["segmentation"] = [ring.ravel().tolist()]
    if kind == "masks":
        from pycocotools import mask

        coded = mask.frPyObjects([ring.ravel().tolist()], one.height, one.width)[0]
        record["segmentation"] = coded | {"counts": coded["counts"].decode()}
    return record


def _shape(kind, one, names):
    ring = one.polygons[0][0]
    shape, points = ("point", ring.mean(0)[None]) if kind == "points" else ("linestrip", ring[:3])
    return {"label": names[one.labels[0]], "shape_type": shape, "points": points.tolist()}
