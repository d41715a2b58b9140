"""Batches from JPEG files, beside the usual pipeline and beside loading the images alone."""

import os
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import pix2seq_tok as p2s
from pix2seq_tok import readers
from pix2seq_tok.data import Augment, TokenDataset

from .common import best, pix2poly, shared

SIZE, BATCH = 384, 10


def main() -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A

    transforms = [
        A.HorizontalFlip(),
        A.Affine(scale=(0.8, 1.2), rotate=(-15, 15), p=0.7),
        A.RandomResizedCrop((SIZE, SIZE), scale=(0.5, 1)),
        A.RandomBrightnessContrast(),
    ]
    coco = readers.read(shared("data/coco_ccby_images"))
    truths, peer = list(coco), pix2poly(SIZE, SIZE)
    groups = np.arange(len(coco)).reshape(-1, BATCH).tolist()
    plain = A.Compose(transforms)
    compose = A.Compose(
        transforms,
        bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"], clip=True),
        keypoint_params=A.KeypointParams("xy"),
    )

    def pixels(index: int) -> Any:
        return cv2.cvtColor(cv2.imread(str(coco.image_paths[index])), cv2.COLOR_BGR2RGB)

    def stacked(samples: list[Any]) -> torch.Tensor:
        return torch.stack([torch.from_numpy(sample["image"]).permute(2, 0, 1).float() / 255 for sample in samples])

    def images_alone(group: list[int]) -> None:
        plain.set_random_seed(group[0])
        stacked([plain(image=pixels(i)) for i in group])

    for name, field in (("boxes", p2s.Box()), ("polygons", p2s.Polygon())):
        # The usual pipeline carries a polygon's vertices as keypoints, and does not clip it.
        vertices = [
            np.concatenate([np.zeros((0, 2)), *(ring for rings in o.polygons for ring in rings if name == "polygons")])
            for o in truths
        ]
        # It refuses a keypoint on the right or bottom edge.
        vertices = [xy.clip(0, (o.width - 0.01, o.height - 0.01)) for xy, o in zip(vertices, truths, strict=True)]
        tok = p2s.Tokenizer([field, p2s.Label()], bins=SIZE, num_classes=80)
        dataset = TokenDataset(coco, tok, augment=Augment(transforms))

        def usual(group: list[int], vertices: list[Any] = vertices, name: str = name) -> None:
            compose.set_random_seed(group[0])
            samples = [
                compose(image=pixels(i), bboxes=truths[i].boxes, labels=truths[i].labels, keypoints=vertices[i])
                for i in group
            ]
            key = "bboxes" if name == "boxes" else "keypoints"
            rows = [torch.LongTensor(peer(np.array(sample[key], float).reshape(-1, 2))[0]) for sample in samples]
            stacked(samples), pad_sequence(rows, batch_first=True, padding_value=peer.PAD_code)

        def ours(group: list[int], dataset: TokenDataset = dataset) -> None:
            dataset.collate([dataset[i] for i in group])

        # A batch at a time: a short job has a better chance of an undisturbed run.
        seconds = [best(*(partial(job, group) for job in (ours, usual, images_alone)), rounds=20) for group in groups]
        own, other, floor = len(coco) / np.sum(seconds, axis=0)
        print(
            f"{name}: {own:.0f} samples/s, {own / other:.2f}x the usual pipeline ({other:.0f}), "
            f"{own / floor:.0%} of images alone ({floor:.0f})"
        )


if __name__ == "__main__":
    main()
