"""Which images may be learnt from, and which are held out."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from .._base.checks import Bools
from .._base.files import PathLike
from ..columns import Annotations
from ._image_splits import read_quietly, split_of_each
from ._registry import read, splits
from ._splits import ALL, split_named, split_path

_BLOCK_BYTES = 2**20


class Splits(NamedTuple):
    """What `read_splits` returns. `split` is the name of the split that was taken for training, if there is one.

    `notes` are sentences for the user on what was taken and what was left.
    """

    training: Annotations
    validation: Annotations | None
    split: str | None
    notes: list[str]


def read_splits(
    dataset: Annotations | PathLike,
    *,
    split: str | None = None,
    images: PathLike | None = None,
    masks: Literal["polygons"] | None = None,
    validation: Annotations | PathLike | None = None,
) -> Splits:
    """Read the images to learn from, and those to validate on, with no image on both sides.

    A training image that is also a validation or test image, by its path, a link or a copy, is left out of training.

    Args:
        dataset: A dataset's path, or one that was read. A selection of its images is taken as it is.
        split: The split to learn from. By default it is "train", or else whatever is in no validation or test split.
            With "all", no split is held out.
        images: As for `read`.
        masks: As for `read`.
        validation: The validation images. By default they are the dataset's split "val", if it has one.

    Returns:
        The two datasets. There is no validation set where it would leave nothing to learn from.

    Raises:
        ValueError: If it is not clear which split to learn from, or the validation images have other classes.
    """

    def read_split(path: PathLike, name: str | None) -> Annotations:
        return read(path, split=name, images=images, masks=masks)

    notes: list[str] = []
    held_out: dict[str, Annotations] = {}
    if isinstance(dataset, Annotations):
        if split not in (None, ALL) or images:
            raise ValueError("split= and images= need the path of a dataset. Leave them out, or pass the path.")
        training, held_out = (dataset, {}) if split == ALL else _divided(dataset)
        if held_out:
            split = "train"
            notes.append(f'Held out the splits {", ".join(held_out)}. For every image, pass split="{ALL}".')
    else:
        known = splits(dataset)
        held_out_names = _held_out_names(known, split, dataset)
        split = split or _training_split(known, held_out_names, dataset)
        training = read_split(dataset, split)
        for name in held_out_names:
            try:
                held_out[name] = (
                    read_split(dataset, name) if _role(name) == "val" else read_quietly(dataset, name, images)
                )
            except ValueError:
                # A test split that cannot be read matters only if it alone says what to leave out.
                if split is None or _role(name) == "val":
                    raise
        if split == ALL and ALL not in known:
            notes.append("Took the images of every split.")
        elif split is not None and len(known) > 1:
            notes.append(f"Took the split {split!r} of {', '.join(known)}.")
        elif known == ["val"]:
            training, held_out = _divided(training)  # there may be images in no split beside it
            taken = (
                "the images that are not in the split 'val'" if held_out else "the split 'val', as there is no other"
            )
            notes.append(f"Took {taken}.")

    if validation is None:
        validation = next((part for name, part in held_out.items() if _role(name) == "val"), None)
    elif not isinstance(validation, Annotations):
        validation = read_split(validation, "val" if "val" in splits(validation) else None)
    others = {f"the split {name!r}": part for name, part in held_out.items() if part is not validation}
    if validation is not None:
        others["the validation set"] = validation

    for description, part in others.items():
        shared = _shared(training, part)
        if not shared.any():
            continue
        if not shared.all():
            training = training[np.flatnonzero(~shared)]
            notes.append(f"Left out of training, as {description} has them too: {shared.sum()} of the images.")
        elif split is None and held_out and set(training.image_paths) <= set(part.image_paths):
            raise _no_training_split(dataset, list(held_out))
        else:
            notes.append(f"Every training image is also in {description}, so that is not held out.")
            validation = None if part is validation else validation

    if validation is not None and not len(validation):
        validation = None
    if validation and (validation.class_names, validation.skeleton) != (training.class_names, training.skeleton):
        raise ValueError("The validation images have other classes or joints than the training images. Align them.")
    return Splits(training, validation, split, notes)


def hold_out(annotations: Annotations, share: float, *, seed: int = 0) -> tuple[Annotations, Annotations]:
    """Like `Annotations.split`, but repeats, links and copies of one image stay on one side.

    Returns:
        The rest, and a seeded `share` of the different images, each once. That is empty if all images are the same.
    """
    first_rows: dict[Hashable, int] = {}
    groups = np.array([first_rows.setdefault(key, row) for row, key in enumerate(_image_keys([annotations]))])
    if len(first_rows) < 2:
        return annotations, annotations[:0]
    distinct = annotations[list(first_rows.values())]
    row_of_id = dict(zip(distinct.image_ids, first_rows.values(), strict=True))
    held_out = distinct.split(share, seed=seed)[1]
    held_out_rows = [row_of_id[image_id] for image_id in held_out.image_ids]
    return annotations[np.flatnonzero(~np.isin(groups, held_out_rows))], held_out


def _divided(dataset: Annotations) -> tuple[Annotations, dict[str, Annotations]]:
    """The images that are in no validation or test split, and those splits."""
    names = split_of_each(dataset)
    held_out_names = [name for name in dict.fromkeys(names) if name and _role(name) in ("val", "test")]
    if not held_out_names:
        return dataset, {}
    training_rows = [row for row, name in enumerate(names) if name not in held_out_names]
    if not training_rows:
        raise ValueError(
            f'The dataset has only the splits {", ".join(held_out_names)}. Read one of them, or pass split="{ALL}".'
        )
    held_out = {name: dataset[[row for row, own in enumerate(names) if own == name]] for name in held_out_names}
    return dataset[training_rows], held_out


def _role(name: str | None) -> str | None:
    """One of "train", "trainval", "val" and "test", or None for a split of another name."""
    return split_named(name or "")


def _held_out_names(known: list[str], asked: str | None, dataset: PathLike) -> list[str]:
    """The validation and test splits, except those that the user chose to learn from."""
    path = Path(dataset).absolute()
    role_of_path = split_named(split_path(path, path if path.is_dir() else path.parent))
    if len(known) == 1 and _role(known[0]) in ("val", role_of_path):
        return []
    if _role(asked) in ("val", "test") or (asked == ALL and ALL not in known):
        return []
    roles = ("test",) if _role(asked) == "trainval" else ("val", "test")
    return [name for name in known if _role(name) in roles and name != asked]


def _training_split(known: list[str], held_out_names: list[str], dataset: PathLike) -> str | None:
    """None stands for the whole dataset."""
    candidates = [name for name in known if name not in held_out_names]
    if len(known) == 1 or not candidates:
        return None
    for name in ("train", "trainval"):
        if name in candidates:
            return name
    if len(candidates) > 1:
        raise _no_training_split(dataset, known)
    return candidates[0]


def _no_training_split(dataset: object, known: list[str]) -> ValueError:
    return ValueError(
        f'{dataset} has no split called train. It has: {", ".join(known)}. To use one, pass split="{known[0]}".'
    )


def _shared(training: Annotations, other: Annotations) -> Bools:
    """Which training images the other dataset has too."""
    keys = _image_keys([training, other])
    other_keys = set(keys[len(training) :])
    return np.array([key in other_keys for key in keys[: len(training)]], bool)


def _image_keys(datasets: Sequence[Annotations]) -> list[Hashable]:
    """For each image of each dataset, a key that only its copies share. Few images are opened for it."""
    rows = [(dataset, row) for dataset in datasets for row in range(len(dataset))]
    rough_keys = [_rough_key(dataset, row) for dataset, row in rows]
    counts = Counter(rough_keys)
    return [(key, _digest(*image) if counts[key] > 1 else b"") for key, image in zip(rough_keys, rows, strict=True)]


def _rough_key(dataset: Annotations, row: int) -> Hashable:
    """A file's length. An image in memory may be slow to fetch, so its objects stand for it."""
    path = dataset.image_paths[row]
    if dataset.on_disk and path.is_file():
        return path.stat().st_size
    if dataset.on_disk:
        return path
    extents = dataset[row].extents()
    return b"" if extents is None else extents.tobytes()


def _digest(dataset: Annotations, row: int) -> bytes:
    path = dataset.image_paths[row]
    digest = hashlib.sha256()
    if dataset.on_disk and path.is_file():
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
        return digest.digest()
    try:
        digest.update(dataset.image(row).tobytes())
    except FileNotFoundError:
        return bytes(path)
    return digest.digest()
