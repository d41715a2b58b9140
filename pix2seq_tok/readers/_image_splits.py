"""Which split each image is in, for a dataset that was read whole."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from .._base.files import PathLike
from ..columns import Annotations, Objects
from ._registry import read, splits
from ._splits import ALL, split_named


def read_quietly(dataset: PathLike, split: str, images: PathLike | None) -> Annotations:
    """For a split of which only the images matter. A test split often comes without labels."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* no objects")
        return read(dataset, split=split, images=images)


def split_of_each(annotations: Annotations) -> list[str | None]:
    """The name of each image's split. All are None unless the dataset was read whole and its images' splits differ.

    An image in several splits goes to the held-out one, unless that has all of train, as where val is train.
    """
    paths_by_split = _paths_by_split(annotations)
    if not paths_by_split:
        return [None] * len(annotations)
    training = paths_by_split.get("train")
    held_out = [
        name
        for role in ("test", "val")
        for name, paths in paths_by_split.items()
        if split_named(name) == role and not (training and training <= paths)
    ]
    by_priority = [*held_out, *sorted(paths_by_split, key=lambda name: name != "train")]
    names = [
        next((name for name in by_priority if path in paths_by_split[name]), None) for path in annotations.image_paths
    ]
    return names if len(set(names)) > 1 else [None] * len(annotations)


def predicted_split(
    truth: Annotations, predictions: Sequence[Objects]
) -> tuple[Annotations, Sequence[Objects], list[str]]:
    """Narrow a dataset that was read whole to the one split that has all the predictions.

    A file of results does not list the images that it is for, so the other splits' objects would count as misses.

    Returns:
        The truth and the predictions to score, and sentences that say which splits those are.
    """
    names = split_of_each(truth)
    if not any(names):
        return truth, predictions, []
    predicted = {name for name, objects in zip(names, predictions, strict=True) if len(objects)}
    name = predicted.pop() if len(predicted) == 1 else None
    if name is None:
        listed = ", ".join(dict.fromkeys(filter(None, names)))
        return truth, predictions, [f"The splits {listed} count together. To judge a model, pass split=NAME."]
    rows = [row for row, own in enumerate(names) if own == name]
    note = f'Took the split {name!r}, which has all the predictions. For every split, pass split="{ALL}".'
    return truth[rows], [predictions[row] for row in rows], [note]


def _paths_by_split(annotations: Annotations) -> dict[str, set[Path]]:
    """The files are read again, so that `read` does not pay for what few callers need."""
    if annotations.read_from is None or not annotations.read_from[0].exists():
        return {}
    dataset, images = annotations.read_from
    known = splits(dataset)
    if known == ["train"]:
        return {}
    paths_by_split = {}
    for name in known:
        try:
            paths_by_split[name] = set(read_quietly(dataset, name, images).image_paths)
        except ValueError:
            continue  # the whole was read, so this split has no images, or only a list that is wrong
    return paths_by_split
