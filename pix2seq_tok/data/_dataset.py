"""A torch dataset whose samples are a function of (seed, epoch, index)."""

import copy
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.checks import check_int
from .._base.extras import needs
from .._base.images import Image, as_rgb
from .._base.seeds import as_seeds, derive
from ..columns import OUTLINE, Annotations, Objects
from ..task import Task
from ..tokenizer import Tokenizer
from ..training import TrainingOptions, training_batch
from ._augment import Augment
from ._collate import Recipe, Sample, collated
from ._epochs import Epochs
from ._vertices import VertexTargets

with needs("data"):
    import torch
    from torch.utils.data import Dataset

if TYPE_CHECKING:
    from typing_extensions import Unpack

_AUGMENTATION, _TOKENS = range(2)  # the two streams of a sample's seed
_MAX_EPOCH = 2**62


class TokenDataset(Dataset[Sample]):
    """Augmented images with their objects. Give the loader `collate_fn=dataset.collate`.

    `dataset[epoch, i]` is image i as it is drawn in that epoch, and `dataset[i]` takes the epoch from `set_epoch`.
    Until that is called, `dataset[i]` is in epoch 0, and a loader gets a new draw each time it fetches an image.

    Args:
        annotations: An `Annotations`, or any sequence of `(image, Objects)`.
        tok: The tokenizer. If its prompt has a field such as `Text`, the objects of an image that share a prompt are
            one sequence.
        augment: The transforms. The dataset's skeleton gives `flip_pairs` where it has none.
        seed: Fixes every sample.
        per_instance: Whether each object is a sequence of its own. It is the default for a `single` tokenizer.
        permutation: The number of vertices in Pix2Poly's matrix. Batches then also hold `permutation` (B, N, N), in
            the order of the tokens, and `masks` and `corner_masks` (B, 1, H, W).
        **options: Those of `training_batch`. They are kept as `options`, and the tokenizer's `Task` as `task`.

    Raises:
        ValueError: If an option is wrong, or the dataset does not have the tokenizer's geometry.
    """

    _vertices: VertexTargets | None = None

    def __init__(
        self,
        annotations: Annotations | Sequence[tuple[Any, Objects]],
        tok: Tokenizer,
        *,
        augment: Augment | None = None,
        seed: int = 0,
        per_instance: bool | None = None,
        permutation: int | None = None,
        **options: "Unpack[TrainingOptions]",
    ) -> None:
        training_batch(tok, [], seeds=[], **options)  # a wrong option fails here, and not in a worker
        self.annotations = annotations
        self.tok = tok
        self.task = self._task()
        self.seed = int(as_seeds([seed], 1)[0])
        self.per_instance = tok.single if per_instance is None else per_instance
        self.augment = None if augment is None else self._adapted(augment)
        self.options: Any = options
        self._epochs = Epochs(len(annotations))
        if permutation is not None:
            if self.per_instance or (isinstance(annotations, Annotations) and "polygons" not in annotations.geometry()):
                raise ValueError("A permutation needs a dataset with polygons, and one sequence an image.")
            self._vertices = VertexTargets(tok, permutation, options)
            self.options = self._vertices.options
        if self.task.left_out and self.task.kind.detail >= OUTLINE:
            what = self.task.name.removesuffix("s")
            warnings.warn(
                f"{self.task.left_out} objects have no {what}, and are left out of the sequences.", stacklevel=2
            )

    def set_epoch(self, epoch: int) -> None:
        """Fix the epoch of every sample, in persistent workers too. Call it before iterating over the loader."""
        self._epochs.set(check_int("epoch", epoch, 0, _MAX_EPOCH))

    def __len__(self) -> int:
        return len(self.annotations)

    def __getitem__(self, key: int | tuple[int, int]) -> Sample:
        index = range(len(self))[key[1] if isinstance(key, tuple) else key]
        epoch = check_int("epoch", key[0], 0, _MAX_EPOCH) if isinstance(key, tuple) else self._epochs.current(index)
        seed = derive(self.seed, epoch, index)
        token_seed = derive(seed, _TOKENS)

        image, objects = self._pair(index)
        if self.augment:
            image, objects = self._augmented(self.augment, image, objects, derive(seed, _AUGMENTATION))
        if self._vertices is None:
            sample = Sample(image, self.task.prepare(objects), token_seed, index)
        else:
            vertices, extras = self._vertices.of(objects, token_seed)
            sample = Sample(image, vertices, token_seed, index)
            sample.extras = extras
        sample.recipe = Recipe(self.tok, self.per_instance, self.options)
        return sample

    def collate(self, samples: Sequence[Sample]) -> dict[str, torch.Tensor]:
        """One batch. Samples of other datasets, as from a `ConcatDataset`, keep their own tokenizer and options.

        Returns:
            `images` (B, 3, H, W), with uint8 scaled to [0, 1]; the arrays of `training_batch`; `indices`, each image's
            index in the dataset; and `image_index`, each sequence's image in the batch.

        Raises:
            ValueError: If the images differ in size, or the tokenizers do not share a vocabulary.
        """
        arrays = collated(samples, Recipe(self.tok, self.per_instance, self.options))
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_epochs" not in state:  # pickled before version 0.2
            self.task = self._task()
            self.options = self.__dict__.pop("_options")
            self._epochs = Epochs(len(self))
            epoch = int(self.__dict__.pop("_epoch").item())
            if epoch:
                self.set_epoch(epoch)

    def _task(self) -> Task:
        known = self.annotations if isinstance(self.annotations, Annotations) else ()
        return Task.for_tokenizer(self.tok, known, allow_text_only=True)

    def _pair(self, index: int) -> tuple[Image, Objects]:
        if isinstance(self.annotations, Annotations):
            image = self.annotations.image(index)
            objects = self.annotations[index]
        else:
            pair = self.annotations[index]
            _check_pair(pair, index)
            image = as_rgb(pair[0])
            objects = pair[1]
        height, width = image.shape[:2]
        if (objects.width, objects.height) == (1, 1):
            objects = objects.resized(width=width, height=height)
        if (round(objects.width), round(objects.height)) != (width, height):
            raise ValueError(
                f"image {index} is {width}x{height}, but its objects are for {objects.width:g}x{objects.height:g}. "
                "Use Objects.resized if the image was resized."
            )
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

    def _augmented(self, augment: Augment, image: Image, objects: Objects, seed: int) -> tuple[Image, Objects]:
        objects, guides = self._needed(objects)
        pixels, view = augment.move_pixels(image, objects, seed)
        image = as_rgb(pixels)
        unknown = augment.unknown_sides(objects) if view.mirrored else []
        if unknown and set(unknown).isdisjoint(self.task.columns):  # such joints only give their object its extent
            augment = copy.copy(augment)
            augment.flip_pairs = []
        elif unknown:
            warnings.warn(
                "Images are not mirrored, because it is not known which joints are left and right. Pass "
                "Augment(flip_pairs=...), or flip_pairs=[] if the skeleton has no sides.",
                stacklevel=1,
            )
            image = np.ascontiguousarray(image[:, ::-1])
            view.mirror()
        return image, augment.move_objects(objects, view, guides=guides)

    def _needed(self, objects: Objects) -> tuple[Objects, list[str]]:
        """The objects without the geometry that takes no part, and the outline that is there only to steer boxes."""
        fields = {field.column: field for field in (*self.tok.prompt, *self.tok.layout)}
        geometry = objects.geometry()
        outlines = [name for name, column in geometry.items() if column.detail >= OUTLINE]
        guides = outlines[:1] if fields.keys().isdisjoint(outlines) else []
        needed = [name for name in geometry if name in ("boxes", *guides, *fields)]

        typed = objects.typed_columns()
        for name, column in geometry.items():
            if name in fields:
                typed[name] = fields[name].kept(column)
            elif needed and name not in needed:
                del typed[name]
        has_boxes = "boxes" in fields and "boxes" in geometry
        return objects.with_columns(typed), guides if has_boxes else []


def _check_pair(pair: Any, index: int) -> None:
    if isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Objects):
        return
    found = type(pair).__name__
    if type(pair) is tuple:
        found = f"({', '.join(type(part).__name__ for part in pair)})"
    raise ValueError(
        f"item {index}: expected (image, Objects), got {found}. Wrap each target in Objects(boxes=...), "
        "or use Annotations.from_objects. To hold out images, use annotations.split(0.2)."
    )
