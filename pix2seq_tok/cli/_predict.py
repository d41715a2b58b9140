"""pix2seq-tok predict"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec
from typer import Argument, Option

from .. import geo, readers
from .._base.files import replacing
from .._base.images import Image
from .._base.names import folded
from ..columns._annotations import Annotations, Id
from ..columns._objects import Objects
from ..geo._write import PIXELS_NOTE, frames_of
from ..metrics._records import records
from ..readers._files import files_below, is_image
from . import _options as options
from ._terminal import counted, note, progress, wrote

if TYPE_CHECKING:
    from ..model import Model

_BATCH, _BATCH_BYTES = 16, 2**28
_MOST_DRAWN = 10_000**2  # pixels


class _Source(NamedTuple):
    paths: list[Path]
    ids: list[Id]
    dataset: Annotations | None

    def image(self, row: int, scaling: geo.Scaling | None) -> Any:
        return geo.open_image(self.paths[row], scaling)


def predict(
    run: Annotated[Path, Argument(help="The folder that `train` wrote.")],
    inputs: Annotated[list[Path], Argument(help="Images, folders of images, or one dataset.", metavar="IMAGES...")],
    out: Annotated[Path, Option(help="A JSON file of COCO results, or a map if it ends in .geojson.", metavar="FILE")],
    split: options.Split = None,
    images: options.Images = None,
    pictures: Annotated[Path | None, Option("--draw", help="Draw each image here.", metavar="FOLDER")] = None,
    min_score: Annotated[
        float | None, Option(help="Default: 0.05, which suits AP, and 0.3 in pictures and maps.", min=0, max=1)
    ] = None,
    max_tokens: Annotated[int | None, Option(help="The longest sequence. Default: the run's.", min=2)] = None,
    tile: Annotated[
        int | None, Option(help="Cut images into tiles of this many pixels; 0 for none. Default: the run's.", min=0)
    ] = None,
    overlap: Annotated[int | None, Option(help="Pixels that tiles share. Default: 15% of a tile.", min=0)] = None,
) -> None:
    """Find objects in images with a trained model."""
    from ..model import load
    from ..model._run import MIN_SCORE, SHOWN_SCORE
    from ..model._training import FILES

    model, source = load(run), _source(inputs, split, images)
    is_map = out.suffix.lower() == ".geojson"
    category_ids = [] if is_map else _category_ids(model, source.dataset)
    guard = options.Guard([run / name for name in FILES], source.paths, source.dataset)
    drawings = [pictures / name for name in _picture_names(source.paths)] if pictures else []
    guard.check(out, *drawings)
    if is_map:
        _check_map(out, source.paths)

    founds, unread = dict[int, Objects](), list[int]()
    lowest, shown = (MIN_SCORE, SHOWN_SCORE) if min_score is None else (min_score, min_score)
    tiled = model.tile if tile is None else tile  # and then each image has a bar of its own
    bar: Any = nullcontext(lambda: None) if tiled else progress("Predicting", len(source.paths))
    with bar as advance:
        for batch in _batches(source, model.scaling, unread):
            found = model.predict(
                batch.values(), min_score=shown if is_map else lowest, max_tokens=max_tokens, tile=tile, overlap=overlap
            )
            for (row, image), objects in zip(batch.items(), found, strict=True):
                founds[row] = objects
                if drawings:
                    _draw(drawings[row], image, objects, model, shown)
                advance()
    if not founds:
        raise ValueError("No image could be read, so nothing was written.")

    if is_map:
        paths = [source.paths[row] for row in founds]
        placed = geo.write_geojson(out, list(founds.values()), images=paths, class_names=model.class_names or None)
        wrote(f"{sum(map(len, founds.values()))} objects in {len(founds)} images", out)
        if not placed:
            note(PIXELS_NOTE)
    else:
        _write_results(out, founds, source, model, category_ids)
    cut = [source.paths[row].name for row, objects in founds.items() if objects.problems]
    if cut:
        note(f"{len(cut)} images reached the length limit, such as {', '.join(cut[:3])}. Raise --max-tokens.")
    if unread:
        raise ValueError(f"{len(unread)} images could not be read, and are named above. The others' results are kept.")


def _check_map(out: Path, images: list[Path]) -> None:
    """Before the long work. Labels have no scores, and a map is easily given their name."""
    if out.is_file() and out.resolve() in {image.resolve().with_suffix(out.suffix) for image in images}:
        text = out.read_bytes()
        if b'"Feature"' in text and b'"score"' not in text:
            raise ValueError(f"{out} holds the labels of the image beside it. Choose another --out.")
    frames_of([image for image in images if image.is_file()])


def _write_results(
    out: Path, founds: dict[int, Objects], source: _Source, model: "Model", category_ids: list[Id | None]
) -> None:
    results, foreign = [], Counter[str]()
    for row, objects in founds.items():
        for record in records(objects, source.ids[row], list(range(len(category_ids)))):
            if (category := category_ids[record["category_id"]]) is None:
                foreign[model.class_names[record["category_id"]]] += 1
            else:
                results.append(record | {"category_id": category})
    with replacing(out) as file:
        file.write(msgspec.json.encode(results))
    wrote(f"{len(results)} objects in {len(founds)} images", out)
    if foreign:
        note(f"Left out objects of classes that the dataset does not have: {counted(foreign)}")


def _source(inputs: list[Path], split: str | None, images: Path | None) -> _Source:
    """Loose images have their paths for ids, from the folder that was given."""
    if len(inputs) == 1 and not (is_image(inputs[0].name) and not inputs[0].is_dir()) and _is_dataset(inputs[0]):
        dataset = options.load_dataset(inputs[0], split, images)
        source = _Source(dataset.image_paths, dataset.image_ids, dataset)
    else:
        options.refuse_with("without a dataset", split=split, images=images)
        paths = [file for path in inputs for file in (files_below(path, images=True) if path.is_dir() else [path])]
        paths, root = list(dict.fromkeys(paths)), inputs[0] if len(inputs) == 1 and inputs[0].is_dir() else None
        source = _Source(paths, [(path.relative_to(root) if root else path).as_posix() for path in paths], None)
    if not source.paths:
        raise ValueError(f"There are no images in {inputs[0]}.")
    return source


def _is_dataset(path: Path) -> bool:
    try:
        readers.splits(path)
    except ValueError:
        if not path.is_dir():
            raise
        note(f"{path} is not a dataset that can be read, so each image's id is its file's name.")
        return False
    return True


def _category_ids(model: "Model", dataset: Annotations | None) -> list[Id | None]:
    """For each of the model's labels, the id of the dataset's class of that name."""
    if dataset is None or not dataset.class_names:
        return [*model.category_ids] or [0]
    if dataset.class_names == model.class_names:
        return [*dataset.category_ids]
    ids = dict(zip(dataset.class_names, dataset.category_ids, strict=True))
    if ids.keys().isdisjoint(model.class_names):
        raise ValueError(
            f"The dataset has none of the model's classes, such as {', '.join(model.class_names[:3])}. "
            "Rename its classes, or give its images without the annotations."
        )
    return [ids.get(name) for name in model.class_names]


def _batches(source: _Source, scaling: geo.Scaling | None, unread: list[int]) -> Iterator[dict[int, Image]]:
    batch: dict[int, Image] = {}
    for row in range(len(source.paths)):
        try:
            batch[row] = image = source.image(row, scaling)
            if isinstance(image, geo.Raster) and not scaling and max(image.scaling.high) != 255:
                note(f"The run has no scaling, so {image.path.name} gets its own: {image.scaling}")
        except (OSError, ValueError) as error:
            note(f"warning: {error}")
            unread.append(row)
        if len(batch) == _BATCH or sum(getattr(image, "nbytes", 0) for image in batch.values()) > _BATCH_BYTES:
            yield batch
            batch = {}
    yield batch


def _picture_names(paths: list[Path]) -> list[str]:
    """Numbered, if two images have one name."""
    unique = len({folded(path.stem) for path in paths}) == len(paths)
    return [f"{path.stem}.png" if unique else f"{row}_{path.stem}.png" for row, path in enumerate(paths)]


def _draw(path: Path, image: Image, objects: Objects, model: "Model", min_score: float) -> None:
    from PIL import Image as Pillow

    from .. import draw

    if math.prod(image.shape[:2]) > _MOST_DRAWN:
        note(f"{path.name} would be too large, and is not drawn. Write a .geojson, and open it in a GIS.")
        return
    scores: Any = objects.scores
    picture = draw.objects(image, objects[scores >= min_score], class_names=model.class_names, skeleton=model.skeleton)
    with replacing(path) as file:
        Pillow.fromarray(picture).save(file, "PNG", compress_level=3)
