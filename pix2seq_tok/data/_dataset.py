"""A torch dataset whose batches are a function of (seed, epoch, index)."""

import copy
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._base.checks import whole
from .._base.extras import needs
from .._base.images import Image, as_rgb
from .._base.seeds import as_seeds, derive
from ..columns._annotations import Annotations
from ..columns._geometry import OUTLINE
from ..columns._objects import Objects
from ..tokenizer._tasks import fitted
from ..tokenizer._tokenizer import Tokenizer
from ..training._targets import TrainingOptions, training_batch
from ._augment import Augment
from ._collate import Recipe, Sample, collated

with needs("data"):
    import torch
    from torch.utils.data import Dataset

if TYPE_CHECKING:
    from typing_extensions import Unpack

_AUGMENTATION, _TOKENS = range(2)


class TokenDataset(Dataset[Sample]):
    """Augmented images with their objects. Pass `collate_fn=dataset.collate`, and call `set_epoch` each epoch.

    `annotations` is an `Annotations`, or any sequence of `(image, Objects)`. With `per_instance`, the default
    for a `single` tokenizer, each object is a sequence of its own, and fills the prompt's fields. The other
    options are those of `training_batch`.
    """

    def __init__(
        self,
        annotations: Annotations | Sequence[tuple[Any, Objects]],
        tok: Tokenizer,
        *,
        augment: Augment | None = None,
        seed: int = 0,
        per_instance: bool | None = None,
        **options: "Unpack[TrainingOptions]",
    ) -> None:
        training_batch(tok, [], seeds=[], **options)  # a wrong option fails here, and not in a worker
        self.annotations, self.tok, self.seed = annotations, tok, int(as_seeds([seed], 1)[0])
        self.per_instance = tok.single if per_instance is None else per_instance
        self.augment = None if augment is None else self._adapted(augment)
        self._options = options
        self._class_names = annotations.class_names if isinstance(annotations, Annotations) else []
        # In shared memory, since persistent workers never see a changed attribute.
        self._epoch = torch.zeros(1, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        for name, column in annotations.geometry().items() if isinstance(annotations, Annotations) else ():
            if name in tok._plan.columns and column.detail >= OUTLINE and (absent := (~column.present()).sum()):
                what = name.removesuffix("s")
                warnings.warn(f"{absent} objects have no {what}, and are left out of the sequences.", stacklevel=2)

    def set_epoch(self, epoch: int) -> None:
        """Call it before iterating over the loader."""
        self._epoch[0] = whole("epoch", epoch, 0, 2**62)

    def __len__(self) -> int:
        return len(self.annotations)

    def __getitem__(self, index: int) -> Sample:
        number = range(len(self))[index]
        seed = derive(self.seed, int(self._epoch.item()), number)
        image, objects = self._pair(number)
        if self.augment:
            objects, guides = self._needed(objects)
            image, objects = self.augment._apply(image, objects, derive(seed, _AUGMENTATION), guides)
            image = as_rgb(image)
        elif (round(objects.height), round(objects.width)) != image.shape[:2]:
            raise ValueError(
                f"image {number} is {image.shape[1]}x{image.shape[0]}, but its objects are for "
                f"{objects.width:g}x{objects.height:g}. Use Objects.resized if the image was resized."
            )
        sample = Sample(image, fitted(self.tok, objects, self._class_names), derive(seed, _TOKENS), number)
        sample.recipe = Recipe(self.tok, self.per_instance, self._options)
        return sample

    def collate(self, samples: Sequence[Sample]) -> dict[str, torch.Tensor]:
        """`images` (B, 3, H, W), with uint8 scaled to [0, 1]; the arrays of `training_batch`; `indices`, each
        image's place in the dataset; and `image_index`, each sequence's image in the batch.

        Samples of other datasets, as from a `ConcatDataset`, are written with their own tokenizer and options.
        """
        arrays = collated(samples, Recipe(self.tok, self.per_instance, self._options))
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def _pair(self, number: int) -> tuple[Image, Objects]:
        if isinstance(self.annotations, Annotations):
            image, objects = self.annotations.image(number), self.annotations[number]
        else:
            pair = self.annotations[number]
            if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[1], Objects):
                found = (
                    f"({', '.join(type(part).__name__ for part in pair)})"
                    if type(pair) is tuple
                    else type(pair).__name__
                )
                raise ValueError(
                    f"item {number}: expected (image, Objects), got {found}. Wrap each target in Objects(boxes=...), "
                    "or use Annotations.from_objects. To hold out images, use annotations.split(0.2)."
                )
            image, objects = as_rgb(pair[0]), pair[1]
        if (objects.width, objects.height) == (1, 1):
            objects = objects.resized(width=image.shape[1], height=image.shape[0])
        return image, objects

    def _adapted(self, augment: Augment) -> Augment:
        """With what the dataset and the layout know, and the caller need not repeat."""
        if not isinstance(augment, Augment):
            raise ValueError("augment must be an Augment. Wrap the transforms: Augment(transforms).")
        augment = copy.copy(augment)
        if augment.flip_pairs is None and isinstance(self.annotations, Annotations) and self.annotations.skeleton:
            augment.flip_pairs = self.annotations.skeleton.flip_pairs
        if any(field.column == "polygons" and getattr(field, "vertices", None) for field in self.tok.layout):
            augment.clip_polygons = False
        return augment

    def _needed(self, objects: Objects) -> tuple[Objects, list[str]]:
        """Without the geometry that takes no part; and the outline, if any, that is there only for boxes to follow."""
        fields = {field.column: field for field in (*self.tok.prompt, *self.tok.layout)}
        geometry, typed = objects.geometry(), objects._typed()
        outlines = [name for name, column in geometry.items() if column.detail >= OUTLINE]
        guides = outlines[:1] if fields.keys().isdisjoint(outlines) else []
        for name, column in geometry.items():
            if name in fields:
                typed[name] = fields[name].kept(column)
            elif name not in ("boxes", *guides) and not geometry.keys().isdisjoint(["boxes", *guides, *fields]):
                del typed[name]
        return objects._with(typed), guides if "boxes" in fields and "boxes" in geometry else []

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()  # a plain copy has lost it; a worker's has not
