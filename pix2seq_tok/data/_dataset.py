"""A torch dataset whose batches are a function of (seed, epoch, index)."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import cv2
import numpy as np

from .._base.checks import whole
from .._base.extras import needs
from .._base.images import Image, as_rgb
from .._base.padding import PadLength, PadSide
from .._base.seeds import as_seeds, derive
from ..columns._annotations import Annotations
from ..columns._objects import Objects, columns_of, unchecked
from ..fields._fields import Box, Keypoints, Point, Polygon
from ..tokenizer._encode import FirstVertex, Order, OutOfRange, Truncation, Winding
from ..tokenizer._tasks import fitted, has
from ..tokenizer._tokenizer import Tokenizer
from ..training._noise import Noise
from ..training._targets import training_batch
from ._augment import Augment

with needs("data"):
    import torch
    from torch.utils.data import Dataset

if TYPE_CHECKING:
    from typing_extensions import Unpack

_AUGMENTATION, _TOKENS = range(2)


class SequenceOptions(TypedDict, total=False):
    """The options of `training_batch`."""

    noise: Noise | None
    weights: Mapping[str, float] | None
    mask_keypoints: bool
    text_dropout: float
    padding: PadLength
    pad_side: PadSide
    pad_to_multiple_of: int | None
    order: Order
    max_objects: int | None
    max_tokens: int | None
    truncation: Truncation
    out_of_range: OutOfRange
    winding: Winding
    first_vertex: FirstVertex
    max_vertices: int | None


class Sample(NamedTuple):
    image: Image
    objects: Objects
    seed: int
    number: int


class TokenDataset(Dataset[Sample]):
    """Augmented images with their objects. Pass `collate_fn=dataset.collate`, and call `set_epoch` each epoch.

    `annotations` is what `readers.read` returns, or any sequence of `(image, Objects)`. With
    `per_instance`, the default for a `single` tokenizer, each object is a sequence of its own. The
    other options are those of `training_batch`.
    """

    def __init__(
        self,
        annotations: Annotations | Sequence[tuple[Any, Objects]],
        tok: Tokenizer,
        *,
        augment: Augment | None = None,
        seed: int = 0,
        per_instance: bool | None = None,
        **options: "Unpack[SequenceOptions]",
    ) -> None:
        training_batch(tok, [], seeds=[], **options)  # a wrong option fails here, and not in a worker
        self.annotations, self.tok, self.seed = annotations, tok, int(as_seeds([seed], 1)[0])
        self.per_instance = tok.single if per_instance is None else per_instance
        self.augment = None if augment is None else self._adapted(augment)
        self._options = options
        self._class_names = annotations.class_names if isinstance(annotations, Annotations) else []
        # In shared memory, since persistent workers never see a changed attribute.
        self._epoch = torch.zeros(1, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        if isinstance(annotations, Annotations) and has(tok, Polygon) and "_rings" in annotations._columns:
            ringless = int((np.diff(annotations._columns["_rings"].object_bounds) == 0).sum())
            if ringless:
                warnings.warn(f"{ringless} objects have no polygon, and are left out of the sequences.", stacklevel=2)

    def set_epoch(self, epoch: int) -> None:
        """Call it before iterating over the loader."""
        self._epoch[0] = whole("epoch", epoch, 0, 2**62)

    def __len__(self) -> int:
        return len(self.annotations)

    def __getitem__(self, index: int) -> Sample:
        number = range(len(self))[index]
        seed = derive(self.seed, int(self._epoch.item()), number)
        if isinstance(self.annotations, Annotations):
            image, objects = self.annotations.image(number), self.annotations[number]
        else:
            image, objects = self.annotations[number]
            image = as_rgb(image)
            if (objects.width, objects.height) == (1, 1):
                objects = objects.resized(width=image.shape[1], height=image.shape[0])
        if self.augment:
            objects, seed_of_pixels = self._without_unused(objects), derive(seed, _AUGMENTATION)
            needed = has(self.tok, Polygon) or not has(self.tok, Box) or objects.boxes is None
            image, objects = self.augment._apply(image, objects, seed_of_pixels, keep_polygons=needed)
            image = as_rgb(image)
        elif (round(objects.height), round(objects.width)) != image.shape[:2]:
            raise ValueError(
                f"image {number} is {image.shape[1]}x{image.shape[0]}, but its objects are for "
                f"{objects.width:g}x{objects.height:g}. Use Objects.resized if the image was resized."
            )
        return Sample(image, fitted(self.tok, objects, self._class_names), derive(seed, _TOKENS), number)

    def collate(self, samples: Sequence[Sample]) -> dict[str, torch.Tensor]:
        """`images` (B, 3, H, W), with uint8 scaled to [0, 1]; the arrays of `training_batch`; `indices`, each
        image's place in the dataset; and `image_index`, each sequence's image in the batch.
        """
        sizes = {sample.image.shape[:2] for sample in samples}
        if len(sizes) != 1:
            listed = ", ".join(f"{width}x{height}" for height, width in sorted(sizes)[:3])
            raise ValueError(
                f"The images of a batch differ in size: {listed}. End the augmentation with A.Resize(h, w), or "
                "with A.LongestMaxSize(n) and A.PadIfNeeded(n, n) to keep their shape."
            )
        images = np.empty((len(samples), 3, *sizes.pop()), np.float32)
        for out, sample in zip(images, samples, strict=True):
            scale = np.float32(255 if sample.image.dtype == np.uint8 else 1)
            for plane, channel in zip(out, cv2.split(sample.image), strict=True):  # far quicker than a transpose
                np.divide(channel, scale, out=plane)

        rows = [(sample.objects, sample.seed, place) for place, sample in enumerate(samples)]
        if self.per_instance:
            rows = [(one, derive(seed, i), place) for objects, seed, place in rows for i, one in enumerate(objects)]
        batch = training_batch(self.tok, [row[0] for row in rows], seeds=[row[1] for row in rows], **self._options)
        arrays = {
            "images": images,
            **vars(batch),
            "indices": np.array([sample.number for sample in samples], np.int64),
            "image_index": np.array([row[2] for row in rows], np.int64),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def _adapted(self, augment: Augment) -> Augment:
        """With what the dataset and the layout know, and the caller need not repeat."""
        if not isinstance(augment, Augment):
            raise ValueError("augment must be an Augment. Wrap the transforms: Augment(transforms).")
        augment = copy.copy(augment)
        if augment.flip_pairs is None and isinstance(self.annotations, Annotations) and self.annotations.skeleton:
            augment.flip_pairs = self.annotations.skeleton.flip_pairs
        if any(isinstance(field, Polygon) and field.vertices for field in self.tok.layout):
            augment.clip_polygons = False
        return augment

    def _without_unused(self, objects: Objects) -> Objects:
        """Polygons stay for now, because a box follows its polygon."""
        unused = () if has(self.tok, Keypoints) else ("keypoints", "visibility")
        unused += () if has(self.tok, Point) else ("points",)  # type: ignore[assignment]
        columns = {name: column for name, column in columns_of(objects).items() if name not in unused}
        return unchecked(objects.width, objects.height, len(objects), columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()  # a plain copy has lost it; a worker's has not
