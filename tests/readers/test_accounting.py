"""Whatever is done to a dataset's files, every shape is read on its own image or is counted, or reading is refused.

Each box is a mark: its left edge is the number of its image, and each image's width holds that number too.
"""

import io
import json
import random
from collections import Counter
from functools import cache

import pytest
from PIL import Image

from pix2seq_tok import readers

SPLITS = ("train", "val")
STEMS = ("1", "2", "test", "classes", "Frame 3")
NEW_NAMES = ("copy", "val", "labels", "readme", "2")
FOLDERS = ("old", "train", "val", "labels", "annotations", "images")


@cache
def picture(number):
    Image.new("L", (100 + number, 50)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def row(n):
    return f"0 {(n + 5) / (100 + n)} 0.5 {10 / (100 + n)} 0.2\n"


def voc(n, stem):
    box = f"<bndbox><xmin>{n}</xmin><ymin>1</ymin><xmax>40</xmax><ymax>9</ymax></bndbox>"
    size = f"<size><width>{100 + n}</width><height>50</height></size>"
    return f"<annotation><filename>{stem}.png</filename>{size}<object><name>a</name>{box}</object></annotation>"


def labelme(n, stem):
    shapes = [{"label": "a", "shape_type": "rectangle", "points": [[n, 1], [40, 9]]}]
    return json.dumps({"shapes": shapes, "imagePath": f"{stem}.png", "imageWidth": 100 + n, "imageHeight": 50})


def coco(own):
    images = [{"id": n, "file_name": f"{stem}.png", "width": 100 + n, "height": 50} for n, stem in own]
    boxes = [{"image_id": n, "category_id": 1, "bbox": [n, 1, 9, 9]} for n, _ in own]
    return json.dumps({"images": images, "annotations": boxes})


def deeplabcut(own, split):
    rows = "".join(f"labeled-data/{split}/{stem}.png,{n},1\n" for n, stem in own)
    return f"scorer,s,s\nbodyparts,nose,nose\ncoords,x,y\n{rows}"


def generate(layout, rng):
    """Paths with their content, and with the marks that they hold. Both splits use the same names."""
    files = {}
    for place, split in enumerate(SPLITS):
        own = list(enumerate(rng.sample(STEMS, 3), 1 + 10 * place))
        stems = [stem for _, stem in own]
        if layout == "coco":
            files[f"annotations/instances_{split}.json"] = coco(own), [n for n, _ in own]
        if layout == "deeplabcut":
            files[f"labeled-data/{split}/CollectedData_s.csv"] = deeplabcut(own, split), [n for n, _ in own]
        if layout == "darknet":
            files[f"{split}.txt"] = "".join(f"data/obj_{split}_data/{stem}.png\n" for stem in stems), []
        for n, stem in own:
            image, label, text = {
                "coco": (f"images/{split}", None, None),
                "deeplabcut": (f"labeled-data/{split}", None, None),
                "yolo": (f"images/{split}", f"labels/{split}/{stem}.txt", row(n)),
                "yolo bare": (f"{split}/images", f"{split}/labels/{stem}.txt", row(n)),
                "darknet": (f"obj_{split}_data", f"obj_{split}_data/{stem}.txt", row(n)),
                "voc": (f"{split}/JPEGImages", f"{split}/Annotations/{stem}.xml", voc(n, stem)),
                "labelme": (split, f"{split}/{stem}.json", labelme(n, stem)),
            }[layout]
            files[f"{image}/{stem}.png"] = picture(n), []
            if label:
                files[label] = text, [n]
    if layout == "yolo":
        files["data.yaml"] = "names: [a]\ntrain: images/train\nval: images/val", []
    if layout == "darknet":
        files["obj.data"], files["obj.names"] = ("train=train.txt\nvalid=val.txt\nnames=obj.names", []), ("a", [])
    return files


def disturbed(files, rng):
    """With one file or folder removed, renamed or moved."""
    parts = rng.choice(sorted(files)).split("/")
    old = parts[: rng.randint(1, len(parts))]
    suffix = "." + old[-1].rpartition(".")[2] if old == parts else ""
    new = rng.choice(
        [
            None,
            [*old[:-1], rng.choice(NEW_NAMES) + suffix],
            [*old[:-1], old[-1].upper()],
            [*old[:-2], old[-1]],
            [*old[:-1], rng.choice(FOLDERS), old[-1]],
        ]
    )
    moved = {path: content for path, content in files.items() if path.split("/")[: len(old)] == old}
    rest = {path: content for path, content in files.items() if path not in moved}
    if new is None:
        return rest
    # A file that takes a name that another has, or had, is that file as far as anyone can tell.
    if any(path.lower().split("/")[: len(new)] == [part.lower() for part in new] for path in rest):
        return files
    return rest | {"/".join(new + path.split("/")[len(old) :]): content for path, content in moved.items()}


def lay_out(root, files):
    root.mkdir()
    for name, (content, _) in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def marks_in(found):
    marks = []
    for path, objects in zip(found.image_paths, found, strict=True):
        marks += (own := objects.boxes[:, 0].round(6).tolist())
        if own and path.exists():
            assert [path.read_bytes()] == [picture(int(mark)) for mark in own], f"{own} lie on {path}"
    return marks


@pytest.mark.filterwarnings("ignore:.*no objects")
@pytest.mark.parametrize("layout", ["coco", "yolo", "yolo bare", "darknet", "voc", "labelme", "deeplabcut"])
def test_every_shape_is_read_or_counted(tmp_path, layout):
    outcomes = Counter()
    for seed in range(40):
        rng = random.Random(seed)
        files = disturbed(generate(layout, rng), rng) if seed else generate(layout, rng)
        root = lay_out(tmp_path / str(seed), files)
        try:
            found = readers.read(root)
        except ValueError:
            outcomes["refused"] += 1
            continue
        marks = marks_in(found)
        assert len(marks) == len(set(marks))
        lost = [len(set(own) - set(marks)) for _, own in files.values()]
        # A file is counted as one, or its rows each.
        counted = sum(count for reason, count in found.left_out.items() if "folders that" not in reason)
        assert counted >= sum(map(bool, lost)), (seed, sorted(files), found)
        assert seed or (len(marks), found.left_out) == (6, {})
        outcomes["counted" if any(lost) else "read"] += 1

        by_split = []
        for split in readers.splits(root):
            try:
                by_split += marks_in(readers.read(root, split=split))
            except ValueError:
                assert seed
        assert len(by_split) == len(set(by_split)), (seed, sorted(files))
    assert outcomes["refused"] < 10, outcomes
