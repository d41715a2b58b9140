"""Reading COCO beside pycocotools, on real annotations repeated under new ids."""

import json
import tempfile
from pathlib import Path

from .common import alone, shared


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


def main() -> None:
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
