"""One small dataset in each format, and a way to lay files out."""

import json

from PIL import Image

from pix2seq_tok import readers

BOX = [[10, 5, 30, 25]]
VOC = """<annotation><filename>a.jpg</filename><size><width>80</width><height>40</height></size>
<object><name>chat é</name><bndbox><xmin>10</xmin><ymin>5</ymin><xmax>30</xmax><ymax>25</ymax></bndbox></object>
</annotation>"""
ROW = "0 0.25 0.375 0.25 0.5\n"
YAML = "train: images/train\nnames: [chat é]\n"


def coco(image=None, annotation=None, **rest):
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 80, "height": 40} | (image or {})],
        "annotations": [{"id": 9, "image_id": 1, "category_id": 7, "bbox": [10, 5, 20, 20]} | (annotation or {})],
        "categories": [{"id": 7, "name": "chat é"}],
    }
    return json.dumps(document | rest, indent=1, ensure_ascii=False)


def labelme(**changes):
    shape = {"label": "chat é", "points": [[30, 5], [10, 25]], "shape_type": "rectangle"}
    document = {"shapes": [shape], "imagePath": "a.jpg", "imageWidth": 80, "imageHeight": 40}
    return json.dumps(document | changes, indent=1, ensure_ascii=False)


def yolo(row=ROW, settings=YAML):
    return {"data.yaml": settings, "labels/train/a.txt": row, "images/train/a.jpg": None}


def write(folder, files, encode=str.encode):
    """None stands for an image."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (80, 40)).save(folder / name, "JPEG")
        else:
            (folder / name).write_bytes(encode(content))
    return folder


def read(folder, files, encode=str.encode, **options):
    return readers.read(write(folder, files, encode), **options)
