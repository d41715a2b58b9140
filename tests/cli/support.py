import json
from pathlib import Path

from PIL import Image


def lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def save(path, listed):
    """As Windows tools write lines."""
    Path(path).write_text("".join(json.dumps(line) + "\r\n\r\n" for line in listed), encoding="utf-8-sig")


def make_coco(path, images, names=("cat", "dog", "owl", "elk"), size=(1000, 1000)):
    """`images` maps each file name to its objects, as (class name, x, y, w, h) and then any other keys."""
    path = Path(path)
    document = {"images": [], "annotations": [], "categories": [{"id": 5 + i, "name": n} for i, n in enumerate(names)]}
    for image_id, (file, objects) in enumerate(images.items(), 11):
        (path.parent / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size).save(path.parent / file)
        document["images"].append({"id": image_id, "file_name": file, "width": size[0], "height": size[1]})
        for name, x, y, w, h, *more in objects:
            known = {"id": len(document["annotations"]) + 1, "image_id": image_id, "category_id": 5 + names.index(name)}
            document["annotations"].append(known | {"bbox": [x, y, w, h]} | dict(*more))
    path.write_text(json.dumps(document))
    return path


def pets():
    """Two images share a name, and one is empty."""
    images = {
        "day/a.png": [("dog", 100, 100, 50, 50), ("cat", 200, 300, 400, 500), ("dog", 10, 20, 100, 100)],
        "night/a.png": [("owl", 600, 610, 120, 130)],
        "b.png": [],
    }
    return make_coco("pets/pets.json", images)
