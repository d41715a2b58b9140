"""Reading COCO beside pycocotools, on real annotations repeated under new ids, and how reading time grows."""

import json
import math
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from pix2seq_tok import readers

from .common import alone, shared

_BOX = {"category_id": 1, "bbox": [1, 1, 2, 2]}
_ID_STEP = 10**7  # above every image id of COCO


def write_repeated(path: Path, count: int) -> None:
    """Write a COCO file of `count` annotations, by repeating the real images under new ids."""
    document = json.loads(shared("data/coco_merged/instances.json").read_text())
    images = []
    annotations = []
    for copy in range(math.ceil(count / len(document["annotations"]))):
        shift = copy * _ID_STEP
        images += [image | {"id": image["id"] + shift} for image in document["images"]]
        for annotation in document["annotations"]:
            annotations.append(annotation | {"id": len(annotations), "image_id": annotation["image_id"] + shift})
    document |= {"images": images, "annotations": annotations[:count]}
    path.write_text(json.dumps(document, separators=(",", ":")))


# Each of these gives the text of a dataset's files by name, for one image in each named folder.


def stale_coco(names: list[str]) -> dict[str, str]:
    images = [{"id": i, "file_name": f"gone/{name}/a.png", "width": 8, "height": 8} for i, name in enumerate(names)]
    return {"all.json": json.dumps({"images": images, "annotations": [{**_BOX, "image_id": 0}]})}


def listed_yolo(names: list[str]) -> dict[str, str]:
    settings = {"data.yaml": "train: all.txt\nnames: [a]", "all.txt": "\n".join(f"gone/{n}/a.png" for n in names)}
    return settings | {f"{name}/a.txt": "0 .5 .5 .2 .2" for name in names}


def voc(names: list[str]) -> dict[str, str]:
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox>"
    return {f"{name}/a.xml": f"<annotation><object><name>a</name>{box}</object></annotation>" for name in names}


def labelme(names: list[str]) -> dict[str, str]:
    document = {"shapes": [{"label": "a", "points": [[1, 1], [3, 1], [3, 3]]}], "imagePath": "../gone/a.png"}
    return {f"{name}/a.json": json.dumps(document) for name in names}


def deeplabcut(names: list[str]) -> dict[str, str]:
    return {f"{name}/a.csv": f"scorer,s,s\nbodyparts,a,a\ncoords,x,y\ngone/{name}/a.png,1,1" for name in names}


def growth(layout: Callable[[list[str]], dict[str, str]]) -> float:
    """The processor time for ten times the folders, as a multiple. Each holds one image."""
    seconds = []
    for count in (200, 2000):
        names = [f"video{index}" for index in range(count)]
        with tempfile.TemporaryDirectory() as folder:
            for name in names:
                Path(folder, name).mkdir()
                Image.new("L", (8, 8)).save(Path(folder, name, "a.png"))
            for name, text in layout(names).items():
                Path(folder, name).write_text(text)
            times = timeit.repeat(partial(readers.read, folder), timer=time.process_time, number=1, repeat=3)
        seconds.append(min(times))
    return seconds[1] / seconds[0]


def beside_pycocotools(count: int, rounds: int) -> None:
    runs = []
    peer_runs = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "instances.json")
        write_repeated(path, count)
        for _ in range(rounds):
            runs.append(alone("from pix2seq_tok.readers import read", f"read({str(path)!r})"))
            peer_runs.append(alone("from pycocotools.coco import COCO", f"COCO({str(path)!r})"))
    seconds, megabytes = min(runs)
    peer_seconds, peer_megabytes = min(peer_runs)
    print(
        f"{count:,} annotations: {seconds:.2f} s and {megabytes:.0f} MB, "
        f"pycocotools {peer_seconds:.2f} s and {peer_megabytes:.0f} MB: {peer_seconds / seconds:.2f}x its speed"
    )


def main() -> None:
    for layout in (stale_coco, listed_yolo, voc, labelme, deeplabcut):
        print(f"{layout.__name__.replace('_', ' ')}, ten times the folders: {growth(layout):.1f}x the time")
    beside_pycocotools(90_000, rounds=7)
    beside_pycocotools(860_000, rounds=1)


if __name__ == "__main__":
    main()
