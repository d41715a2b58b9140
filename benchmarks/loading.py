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

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would ask the network on import
import albumentations as A

SIZE = 384
BATCH = 10
TRANSFORMS = [
    A.HorizontalFlip(),
    A.Affine(scale=(0.8, 1.2), rotate=(-15, 15), p=0.7),
    A.RandomResizedCrop((SIZE, SIZE), scale=(0.5, 1)),
    A.RandomBrightnessContrast(),
]


def stacked(samples: list[Any]) -> torch.Tensor:
    return torch.stack([torch.from_numpy(sample["image"]).permute(2, 0, 1).float() / 255 for sample in samples])


def vertices_of(objects: p2s.Objects) -> np.ndarray:
    """The usual pipeline carries a polygon's vertices as keypoints, and refuses one on the right or bottom edge."""
    vertices = np.concatenate([np.zeros((0, 2)), *(ring for rings in objects.polygons for ring in rings)])
    return vertices.clip(0, (objects.width - 0.01, objects.height - 0.01))


def measure(field: p2s.Box | p2s.Polygon, batch_count: int | None = None, rounds: int = 20) -> None:
    coco = readers.read(shared("data/coco_ccby_images"))
    truths = list(coco)
    has_polygons = field.column == "polygons"
    vertices = [vertices_of(objects) if has_polygons else np.zeros((0, 2)) for objects in truths]
    tok = p2s.Tokenizer([field, p2s.Label()], bins=SIZE, num_classes=80)
    dataset = TokenDataset(coco, tok, augment=Augment(TRANSFORMS))
    peer = pix2poly(SIZE, SIZE)
    plain = A.Compose(TRANSFORMS)
    compose = A.Compose(
        TRANSFORMS,
        bbox_params=A.BboxParams("pascal_voc", label_fields=["labels"], clip=True),
        keypoint_params=A.KeypointParams("xy"),
    )

    def pixels(index: int) -> Any:
        return cv2.cvtColor(cv2.imread(str(coco.image_paths[index])), cv2.COLOR_BGR2RGB)

    def token_dataset(indices: list[int]) -> Any:
        return dataset.collate([dataset[index] for index in indices])

    def usual_pipeline(indices: list[int]) -> Any:
        compose.set_random_seed(indices[0])
        samples = [
            compose(image=pixels(i), bboxes=truths[i].boxes, labels=truths[i].labels, keypoints=vertices[i])
            for i in indices
        ]
        key = "keypoints" if has_polygons else "bboxes"
        points = [np.array(sample[key], float).reshape(-1, 2) for sample in samples]
        rows = [torch.LongTensor(peer(xy)[0]) for xy in points]
        return stacked(samples), pad_sequence(rows, batch_first=True, padding_value=peer.PAD_code)

    def images_alone(indices: list[int]) -> Any:
        plain.set_random_seed(indices[0])
        return stacked([plain(image=pixels(index)) for index in indices])

    # A batch at a time: a short job has a better chance of an undisturbed run.
    batches = np.arange(len(coco)).reshape(-1, BATCH).tolist()[:batch_count]
    jobs = (token_dataset, usual_pipeline, images_alone)
    seconds = [best(*(partial(job, indices) for job in jobs), rounds=rounds) for indices in batches]  # (batches, jobs)
    rate, usual_rate, image_rate = len(batches) * BATCH / np.sum(seconds, axis=0)
    print(
        f"{field.column}: {rate:.0f} samples/s, {rate / usual_rate:.2f}x the usual pipeline ({usual_rate:.0f}), "
        f"{rate / image_rate:.0%} of images alone ({image_rate:.0f})"
    )


if __name__ == "__main__":
    measure(p2s.Box())
    measure(p2s.Polygon())
