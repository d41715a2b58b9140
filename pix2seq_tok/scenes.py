"""Generated scenes: shapes and stick figures with exact annotations, for trying things without data."""

import math
import random
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ._base import ragged
from ._base.checks import Floats, Ints, check_int, one_of
from ._base.images import Image
from .columns import Annotations, Batch, Rings, Skeleton, pairs_by_name

__all__ = ["generate"]

_CLASSES = ["triangle", "rectangle", "house", "figure"]
_FIGURE = _CLASSES.index("figure")
_OUTLINES = [
    [(0, -1), (1, 0.8), (-1, 0.8)],
    [(-1, -0.7), (1, -0.7), (1, 0.7), (-1, 0.7)],
    [(0, -1), (0.9, -0.2), (0.7, 0.9), (-0.7, 0.9), (-0.9, -0.2)],
]
_JOINTS = ("head", "neck", "hip", "left_hand", "right_hand", "left_foot", "right_foot")
_SKELETON = Skeleton(_JOINTS, ((0, 1), (1, 2), (1, 3), (1, 4), (2, 5), (2, 6)), pairs_by_name(_JOINTS))
# Radii, as parts of a figure's height.
_HEAD = 0.09
_LIMB = 0.035


class _Painter(Sequence[Image]):
    """The scenes' images, each painted when it is asked for."""

    def __init__(self, scenes: Batch, seed: int, numbers: Ints) -> None:
        self.scenes = scenes
        self.seed = seed
        self.numbers = numbers  # each scene's, which seeds its colours

    def __len__(self) -> int:
        return len(self.scenes)

    def __getitem__(self, index: Any) -> Any:
        import cv2

        objects = self.scenes[index]
        chance = random.Random(f"{self.seed} paint {self.numbers[index]}")
        size = int(objects.width)
        # Painted large and then shrunk, so that edges fall between pixels where the annotations say.
        scale = max(1, min(4, 1024 // size))
        shade = np.array([[[chance.uniform(15, 70) for _ in range(3)] for _ in range(2)] for _ in range(2)], np.uint8)
        canvas: Any = cv2.resize(shade, (size * scale, size * scale))

        def fixed(xy: Any) -> Any:
            return np.rint((xy * scale - 0.5) * 16).astype(np.int32)

        assert objects.polygons is not None and objects.keypoints is not None and objects.labels is not None
        for label, (ring,), joints in zip(objects.labels, objects.polygons, objects.keypoints, strict=True):
            colour = [chance.uniform(120, 255) for _ in range(3)]
            if label != _FIGURE:
                cv2.fillPoly(canvas, [fixed(ring)], colour, shift=4)
                continue
            height = _height(joints) * scale
            limbs = [fixed(joints[list(limb)]) for limb in _SKELETON.limbs]
            cv2.polylines(canvas, limbs, False, colour, max(1, round(2 * _LIMB * height)), shift=4)
            cv2.circle(canvas, fixed(joints[0]).tolist(), round(_HEAD * height * 16), colour, -1, shift=4)
        return np.asarray(cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA))


class _Scenes(Annotations):
    """The class that scenes were pickled under before version 0.2, when it painted them itself."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.on_disk:
            self._set_images(_Painter(self.ground_truth, state["seed"], self._images.origins))


def generate(
    count: int = 200, *, size: int = 256, seed: int = 0, kind: Literal["mixed", "shapes", "figures"] = "mixed"
) -> Annotations:
    """Square scenes of one to four objects, each with a box, a polygon and a label. Figures have seven joints.

    Args:
        count: The number of images.
        size: Their side in pixels.
        seed: Fixes the objects and the colours.
        kind: Whether the objects are shapes, stick figures or both.

    Returns:
        A dataset like one that `readers.read` returns, with the pixels from `.image(i)`.

    >>> generate(3, size=64).image(0).shape
    (64, 64, 3)
    """
    one_of("kind", kind, ("mixed", "shapes", "figures"))
    count = check_int("count", count, 0)
    size = check_int("size", size, 16, 8192)
    choices = {"mixed": [0, 1, 2, _FIGURE, _FIGURE], "shapes": [0, 1, 2], "figures": [_FIGURE]}[kind]
    scenes = [_scene(random.Random(f"{seed} {i}"), choices) for i in range(count)]
    objects = [item for scene in scenes for item in scene]
    rings = Rings.of([ring * size for _, ring, _ in objects], [1] * len(objects))
    labels = np.array([label for label, _, _ in objects], np.int64)
    result = Annotations(
        columns={
            "boxes": rings.boxes(),
            "polygons": rings,
            "labels": labels,
            "keypoints": np.array([joints * size for _, _, joints in objects]).reshape(-1, len(_JOINTS), 2),
            "visibility": np.repeat(2 * (labels == _FIGURE)[:, None], len(_JOINTS), axis=1),
        },
        rows=ragged.offsets([len(scene) for scene in scenes]),
        sizes=np.full((count, 2), float(size)),
        paths=[f"scene_{i:05}.png" for i in range(count)],
        image_ids=list(range(count)),
        class_names=list(_CLASSES),
        category_ids=list(range(len(_CLASSES))),
        skeleton=_SKELETON,
    )
    return result.with_objects(result, images=_Painter(result.ground_truth, seed, np.arange(count)))


def _scene(chance: random.Random, labels: list[int]) -> list[tuple[int, Floats, Floats]]:
    """Objects in the unit square whose boxes do not overlap."""
    placed: list[tuple[int, Floats, Floats]] = []
    wanted = chance.randint(1, 4)
    for _ in range(12):
        label = chance.choice(labels)
        ring, joints = _figure(chance) if label == _FIGURE else (_shape(chance, label), None)
        low = ring.min(axis=0)
        high = ring.max(axis=0)
        shift = np.array([chance.uniform(0.01 - a, 0.99 - b) for a, b in zip(low, high, strict=True)])
        if all(
            (low + shift > other.max(axis=0)).any() or (high + shift < other.min(axis=0)).any()
            for _, other, _ in placed
        ):
            placed.append((label, ring + shift, np.zeros((len(_JOINTS), 2)) if joints is None else joints + shift))
        if len(placed) == wanted:
            break
    return placed


def _towards(degrees: float) -> Floats:
    """The unit step at this angle from straight down, positive towards the right."""
    return np.array([math.sin(math.radians(degrees)), math.cos(math.radians(degrees))])


def _shape(chance: random.Random, label: int) -> Floats:
    sine, cosine = _towards(chance.uniform(-20, 20))
    stretch = np.array([chance.uniform(0.8, 1.2), chance.uniform(0.8, 1.2)]) * chance.uniform(0.07, 0.2)
    return np.asarray(np.array(_OUTLINES[label]) * stretch @ np.array([[cosine, sine], [-sine, cosine]]))


def _height(joints: Floats) -> float:
    return float(np.linalg.norm(joints[2] - joints[1])) / 0.33


def _figure(chance: random.Random) -> tuple[Floats, Floats]:
    """An outline and joints. A figure faces the viewer, so its left is on the right."""
    import shapely

    height = chance.uniform(0.3, 0.55)
    lean = chance.uniform(-15, 15)
    neck = np.zeros(2)
    hip = 0.33 * _towards(lean)
    hands = [0.34 * _towards(lean + side * chance.uniform(35, 125)) for side in (1, -1)]
    feet = [hip + 0.4 * _towards(lean + side * chance.uniform(10, 45)) for side in (1, -1)]
    joints = np.array([-0.15 * _towards(lean), neck, hip, *hands, *feet]) * height
    limbs = shapely.multilinestrings(joints[np.array(_SKELETON.limbs)]).buffer(_LIMB * height, quad_segs=2)
    body = limbs.union(shapely.Point(joints[0]).buffer(_HEAD * height, quad_segs=3)).simplify(0.004 * height)
    return np.array(body.exterior.coords)[:-1], joints
