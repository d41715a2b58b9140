"""Which images a run learns from, and which it is checked on."""

from os import PathLike

from .. import readers
from ..readers import Annotations

Dataset = Annotations | str | PathLike[str]
_HELD_OUT, _MOST_CHECKED = 0.1, 200
FEWEST = 20  # images, below which none can be spared


def read(
    dataset: Dataset, split: str | None, images: str | PathLike[str] | None, outlines: bool
) -> tuple[Annotations, Annotations | None]:
    """The training split, by default "train" where there are splits, and the validation split if there is one."""
    if isinstance(dataset, Annotations):
        if split or images:
            raise ValueError("split and images need the path of a dataset. Leave them out, or pass the path.")
        return dataset, None
    splits = readers.splits(dataset)
    if split is None and len(splits) > 1:
        split = next((name for name in ("train", "trainval") if name in splits), None)
        if split is None:
            raise ValueError(f"{dataset} has no split called train. Choose one of {', '.join(splits)} with --split.")

    def part(name: str | None) -> Annotations:
        return readers.read(dataset, split=name, images=images, masks="polygons" if outlines else None)

    return part(split), part("val") if split and "val" in splits else None


def divide(training: Annotations, validation: Annotations | None, seed: int) -> tuple[Annotations, Annotations, str]:
    """What to learn from, what to check on, and a description of the latter.

    A validation split that shares images with the training split, as with Pascal VOC's trainval, is not used.
    """
    files = {path for path in training.image_paths if path.is_file()}
    if validation is not None and len(validation) and files.isdisjoint(validation.image_paths):
        if (validation.class_names, validation.skeleton) != (training.class_names, training.skeleton):
            raise ValueError("The validation images have other classes or joints than the training images. Align them.")
        origin = "of the validation split"
    elif len(training) < FEWEST:
        return training, training, "that it also learns from, as there are too few to hold any out"
    else:
        training, validation = hold_out(training, seed)
        origin = "held out at random"
    return training, capped(validation, seed), origin


def hold_out(images: Annotations, seed: int) -> tuple[Annotations, Annotations]:
    return images.split(min(_HELD_OUT, _MOST_CHECKED / len(images)), seed=seed)


def capped(checked: Annotations, seed: int) -> Annotations:
    """A seeded part of many images, as checking them all would take longer than training."""
    return checked.split(_MOST_CHECKED / len(checked), seed=seed)[1] if len(checked) > _MOST_CHECKED else checked
