"""Encoding and decoding beside Pix2Poly's class, and how they grow."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import pix2seq_tok as p2s
from pix2seq_tok import readers

from .common import ROOT, best, compare, pix2poly, shared

BINS = SIZE = 224
PEER = pix2poly(BINS, SIZE)
POINTS = p2s.Tokenizer([p2s.Point()], bins=BINS)


def random_points(counts: Any) -> list[p2s.Objects]:
    """One image for each count, with that many points."""
    rng = np.random.default_rng(0)
    return [p2s.Objects(points=rng.uniform(0, SIZE, (n, 2)), width=SIZE, height=SIZE) for n in counts]


def peer_batch(arrays: list[Any]) -> torch.Tensor:
    rows = [torch.LongTensor(PEER(array.copy())[0]) for array in arrays]  # it overwrites its input
    return pad_sequence(rows, batch_first=True, padding_value=PEER.PAD_code)


def both_ways(title: str, tok: p2s.Tokenizer, images: list[p2s.Objects], arrays: list[Any]) -> None:
    """The peer knows only points, so it gets the same coordinates as pairs, and no labels or rings."""
    seeds = np.arange(len(images))
    ids = torch.from_numpy(tok.encode_batch(images).ids)
    peer_ids = peer_batch(arrays)
    compare(
        f"encode_batch, {title}",
        lambda: tok.encode_batch(images, order="random", seeds=seeds),
        lambda: peer_batch(arrays),
    )
    compare(
        f"decode_batch, {title}",
        lambda: list(tok.decode_batch(ids, width=SIZE, height=SIZE)),
        lambda: [PEER.decode(row) for row in peer_ids],
        rounds=5,
    )


def as_points(objects: p2s.Objects, column: str) -> Any:
    """A column's coordinates as the (N, 2) array that the peer takes."""
    scaled = getattr(objects.resized(width=SIZE, height=SIZE), column)
    parts = [ring for rings in scaled for ring in rings] if column == "polygons" else [scaled.reshape(-1, 2)]
    return np.concatenate([np.zeros((0, 2)), *parts]).clip(0, SIZE)


def growth(title: str, counts: Any, **options: Any) -> None:
    images = random_points(counts)

    def encode() -> Any:
        return POINTS.encode_batch(images, order="random", seeds=np.arange(len(images)), **options).ids

    ids = encode()
    encoding, decoding = best(encode, lambda: POINTS.decode_batch(ids, width=SIZE, height=SIZE))
    tracemalloc.start()
    encode()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"{title:48} encode {encoding * 1e3:8.2f} ms, decode {decoding * 1e3:8.2f} ms, "
        f"peak {peak / 1e6:6.1f} MB for {ids.nbytes / 1e6:.1f} MB of ids"
    )


def from_arrays(arrays: list[Any]) -> None:
    """Both sides start from what a user holds."""
    seeds = np.arange(len(arrays))
    size = {"width": SIZE, "height": SIZE}
    compare(
        "Objects.batch and encode_batch",
        lambda: POINTS.encode_batch(p2s.Objects.batch(points=arrays, **size), order="random", seeds=seeds),
        lambda: peer_batch(arrays),
    )
    one = next(array for array in arrays if len(array) == 60)
    compare(
        "Objects and encode, one image",
        lambda: POINTS.encode(p2s.Objects(points=one, width=SIZE, height=SIZE), order="random", seed=1),
        lambda: PEER(one.copy()),
    )
    coco = readers.read(shared("data/coco_merged"))
    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=BINS, num_classes=80)
    corners = [as_points(objects, "boxes") for objects in coco]
    row_seeds = np.arange(len(coco))
    compare(
        "encode_batch(annotations), COCO boxes",
        lambda: tok.encode_batch(coco, order="random", seeds=row_seeds),
        lambda: peer_batch(corners),
    )


def start_up() -> None:
    """The README's example with nothing compiled yet, beside importing torch."""
    example = (ROOT / "README.md").read_text(encoding="utf-8").split("```python\n")[1].split("```")[0]

    def seconds(code: str) -> float:
        with tempfile.TemporaryDirectory() as empty:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"NUMBA_CACHE_DIR": empty}, check=True
            )
            return time.perf_counter() - start

    example_seconds = min(seconds(example) for _ in range(3))
    ratio = example_seconds / min(seconds("import torch") for _ in range(3))
    print(f"The README's example in a fresh install: {example_seconds:.2f} s, {ratio:.2f}x the time to import torch")


def explaining() -> None:
    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=1000, num_classes=3)

    def explain(count: int) -> str:
        return str(tok.explain([1, 1, 5, 5, tok.vocab.class_start] * count + [tok.eos_id]))

    small, large = best(lambda: explain(300), lambda: explain(3000), rounds=2)
    print(f"Explaining ten times the tokens takes {large / small:.1f}x the time")


def main() -> None:
    counts = np.random.default_rng(0).integers(40, 81, 256)
    images = random_points(counts)
    from_arrays([objects.points for objects in images])
    start_up()
    both_ways("256 images of 60 points", POINTS, images, [objects.points for objects in images])
    [one] = random_points([60])
    compare("encode, one image", lambda: POINTS.encode(one, order="random", seed=1), lambda: PEER(one.points.copy()))

    for column, field, name in (
        ("boxes", p2s.Box(), "coco_merged"),
        ("keypoints", p2s.Keypoints(17), "coco_keypoints_538"),
        ("polygons", p2s.Polygon(), "coco_merged"),
    ):
        real = list(readers.read(shared("data", name)))[:256]
        tok = p2s.Tokenizer([field, p2s.Label()], bins=BINS, num_classes=80)
        both_ways(f"COCO {column}", tok, real, [as_points(objects, column) for objects in real])

    explaining()
    growth("256 rows", counts)
    growth("10 times the rows", np.tile(counts, 10))
    growth("10 times the length", counts * 10)
    for huge in (10**5, 10**6):
        growth(f"and a row of {huge:,} points, cut to 256 tokens", [*counts, huge], max_tokens=256)


if __name__ == "__main__":
    main()
