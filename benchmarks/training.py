"""Noise objects beside copying their arrays, and the grammar beside a decoding step of the example model."""

import numpy as np
import torch

import pix2seq_tok as p2s
from examples.model import Pix2Seq
from pix2seq_tok import readers, scenes

from .common import best, shared


def noise() -> None:
    images = list(readers.read(shared("data/coco_merged")))[:256]
    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=1000, num_classes=80, noise=True)
    seeds = np.arange(len(images))
    batch = p2s.training_batch(tok, images, seeds=seeds, noise=p2s.Noise())
    arrays = [np.ascontiguousarray(array) for array in (batch.inputs, batch.targets, batch.weights)]
    seconds, copying = best(
        lambda: p2s.training_batch(tok, images, seeds=seeds, noise=p2s.Noise()), lambda: [a.copy() for a in arrays]
    )
    print(f"noise, 256 images x 100 slots: {seconds * 1e3:.2f} ms, {seconds / copying:.1f}x the time of a copy")


@torch.no_grad()
def grammar(name: str, field: p2s.Box | p2s.Polygon, rows: int, length: int = 64) -> None:
    """Means over the steps of one generation."""
    torch.manual_seed(0)
    tok = p2s.Tokenizer([field, p2s.Label()], bins=128, num_classes=4)
    model = Pix2Seq(tok, length, 128, 3, False).eval()
    processor = p2s.LogitsProcessor(tok, max_new_tokens=length)
    ids = torch.from_numpy(tok.encode_batch(scenes.generate(rows), max_tokens=length, padding=length).ids)
    image = model.encode(torch.rand(rows, 3, 144, 192))
    scores = torch.randn(rows, tok.vocab_size)

    def steps() -> None:
        caches: list[dict[str, torch.Tensor]] = [{} for _ in model.blocks]
        for step in range(1, length):
            model.decode(image, ids[:, :step], caches)

    masking, decoding = best(lambda: [processor(ids[:, :step], scores) for step in range(1, length)], steps)
    print(
        f"grammar, {name}, {rows} rows: {masking / (length - 1) * 1e6:.0f} us a step, "
        f"{masking / decoding:.1%} of the model's {decoding / (length - 1) * 1e6:.0f} us"
    )


if __name__ == "__main__":
    for count in (1, 32):
        grammar("boxes", p2s.Box(), count)
        grammar("polygons", p2s.Polygon(), count)
    noise()
