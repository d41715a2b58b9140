"""Reading COCO beside pycocotools, on real annotations repeated under new ids, and how reading time grows."""

import json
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


def write(path: Path, count: int) -> None:
    document = json.loads(shared("data/coco_merged/instances.json").read_text())
    images, annotations = document["images"], document["annotations"]
    copies = range(-(-count // len(annotations)))
    document["images"] = [i | {"id": i["id"] + 10**7 * copy} for copy in copies for i in images]
    document["annotations"] = [
        a | {"id": copy * len(annotations) + n, "image_id": a["image_id"] + 10**7 * copy}
        for copy in copies
        for n, a in enumerate(annotations)
    ][:count]
    path.write_text(json.dumps(document, separators=(",", ":")))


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
        with tempfile.TemporaryDirectory() as folder:
            for name in (names := [f"video{i}" for i in range(count)]):
                Path(folder, name).mkdir()
                Image.new("L", (8, 8)).save(Path(folder, name, "a.png"))
            for name, text in layout(names).items():
                Path(folder, name).write_text(text)
            seconds.append(
                min(timeit.repeat(partial(readers.read, folder), timer=time.process_time, number=1, repeat=3))
            )
    return seconds[1] / seconds[0]


def main() -> None:
    for layout in (stale_coco, listed_yolo, voc, labelme, deeplabcut):
        print(f"{layout.__name__.replace('_', ' ')}, ten times the folders: {growth(layout):.1f}x the time")
    for count, rounds in ((90_000, 7), (860_000, 1)):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "instances.json"), count)
            jobs = ("from pix2seq_tok.readers import read", "from pycocotools.coco import COCO as read")
            runs = [[alone(setup, f"read({str(path)!r})") for setup in jobs] for _ in range(rounds)]
        (own, own_peak), (peer, peer_peak) = map(min, zip(*runs, strict=True))
        print(
            f"{count:,} annotations: {own:.2f} s and {own_peak:.0f} MB, "
            f"pycocotools {peer:.2f} s and {peer_peak:.0f} MB: {peer / own:.2f}x its speed"
        )


if __name__ == "__main__":
    main()
