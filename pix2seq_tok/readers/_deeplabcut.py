"""DeepLabCut's CSV, for one animal or several."""

import csv
import io
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from .._base.images import read_size
from ..columns._annotations import Annotations
from ..columns._skeleton import Skeleton, pairs_by_name
from ._collector import Collector
from ._files import child, head_of, naming, parse_yaml, text_of
from ._finder import ImageFinder, Wanted
from ._shapes import number
from ._source import Source

_START = re.compile(r'"?scorer"?\s*([,;\t])', re.IGNORECASE)
_HEADERS = ("scorer", "individuals", "bodyparts", "coords")
_Joints = dict[str, tuple[float, float]]


class _Table(NamedTuple):
    joints: list[str]
    individuals: list[str]
    rows: list[tuple[str, dict[str, _Joints]]]  # an image's path, and the joints of each animal
    predicted: bool
    left_out: Counter[str]


def recognises(file: Path) -> bool:
    return file.suffix.lower() == ".csv" and _START.match(head_of(file).decode("latin-1")) is not None


def read(source: Source) -> Annotations:
    collector = Collector()
    tables = {file: _table(file) for file in source.every_file}
    # A project also keeps a model's predictions, and a merged copy of its labels for training.
    labelled = {f for f, table in tables.items() if not table.predicted and "training-datasets" not in f.parts[-4:]}
    tables = {file: table for file, table in tables.items() if file in labelled or not labelled}
    names = list(dict.fromkeys(name for table in tables.values() for name in table.joints))
    animals = list(dict.fromkeys(name for table in tables.values() for name in table.individuals if name))
    for animal in animals:
        collector.attributes.add(None, {"individual": animal})

    seen: dict[str, Path] = {}
    finder = None
    for file in source.files:
        if (table := tables.get(file)) is None:
            collector.left_out["files of predictions, or merged copies"] += 1
            continue
        collector.left_out += table.left_out
        finder = ImageFinder([source.images] if source.images else [file.parent, _project(file)], after=finder)
        with naming(file):
            paths = finder.find_all([Wanted.at(written) for written, _ in table.rows])
            for path, (written, poses) in zip(paths, table.rows, strict=True):
                if path is None:
                    collector.left_out["rows without an image"] += 1
                    continue
                if path in seen:
                    raise ValueError(f"{written} already has a row in {seen[path]}. Remove one, or pass one file.")
                seen[path] = file
                collector.image(Path(path), path, read_size(Path(path)))
                for animal, pose in poses.items():
                    joints = [value for name in names for value in ((*pose[name], 2) if name in pose else (0, 0, 0))]
                    identity = {"individual": animal, "track_id": animals.index(animal)} if animal else {}
                    collector.add(0, [v for xy in pose.values() for v in xy], joints=joints, attributes=identity)
    if not seen:
        raise ValueError(f"{source.files[0]}: found none of its images, whose sizes are needed. Pass images=FOLDER.")
    return collector.finish({0: "animal"}, Skeleton(tuple(names), _limbs(source.files[0], names), pairs_by_name(names)))


def _project(file: Path) -> Path:
    return next((place.parent for place in file.parents[:2] if place.name == "labeled-data"), file.parent)


def _table(file: Path) -> _Table:
    with naming(file):
        text = text_of(file).lstrip()
        delimiter = start[1] if (start := _START.match(text)) else ","
        try:
            rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=delimiter)]
        except csv.Error as error:
            raise ValueError(f"it is not valid CSV: {error}.") from None
        numbered = [(line, row) for line, row in enumerate(rows, 1) if any(row)]
        header = {row[0].lower(): row for _, row in numbered[:4] if row[0].lower() in _HEADERS}
        if "bodyparts" not in header or "x" not in header.get("coords", ()):
            raise ValueError("its header needs the rows scorer, bodyparts and coords, and x and y for each body part.")
        # The image's path comes before, in one column or in three.
        first = next(i for i, cell in enumerate(header["coords"]) if i and cell)
        owners = header.get("individuals") or [""] * len(header["coords"])
        keys = list(zip(owners, header["bodyparts"], header["coords"], strict=False))[first:]
        if repeated := [key for key, count in Counter(keys).items() if count > 1 and key[2]]:
            raise ValueError(f"two columns are {' '.join(repeated[0]).strip()}. Keep one scorer's, and one a joint.")
    kept = [key for key in keys if key[2] == "x" and key[0] != "single"]
    joints, individuals = (list(dict.fromkeys(key[i] for key in kept)) for i in (1, 0))
    table = _Table(joints, individuals, [], any(key[2] == "likelihood" for key in keys), Counter())
    for line, row in numbered[len(header) :]:
        with naming(f"{file}, line {line}"):
            if any(row[first + len(keys) :]):
                raise ValueError("it has more values than the header has columns. Write decimals with a point.")
            # A spreadsheet that separates with something else may write decimals with a comma.
            cells = {key: cell.replace(",", ".") for key, cell in zip(keys, row[first:], strict=False)}
            table.rows.append(("/".join(filter(None, row[:first])), _poses(cells, table.left_out)))
    return table


def _poses(cells: dict[tuple[str, str, str], str], left_out: Counter[str]) -> dict[str, _Joints]:
    places: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for (animal, joint, coordinate), cell in cells.items():
        if cell.lower() in ("", "nan", "na"):
            continue
        if coordinate in ("x", "y"):
            places[animal, joint][coordinate] = number(cell, f"the {coordinate} of {joint}")
        else:
            left_out[f"values of {coordinate!r}"] += 1
    poses: dict[str, _Joints] = defaultdict(dict)
    for (animal, joint), place in places.items():
        if len(place) == 1:
            raise ValueError(f"{joint} has only its {next(iter(place))}. Give both x and y, or neither.")
        if animal == "single":
            left_out["points of no animal"] += 1
        else:
            poses[animal][joint] = place["x"], place["y"]
    return poses


def _limbs(file: Path, names: list[str]) -> tuple[tuple[int, int], ...]:
    """From the project's settings, if they are there."""
    config = child(_project(file), "config.yaml")
    with naming(config):
        settings: Any = parse_yaml(config) if config.is_file() else None
    pairs = settings.get("skeleton") if isinstance(settings, dict) else None
    sound = (pair for pair in pairs or () if isinstance(pair, list) and len(pair) == 2)
    return tuple((names.index(a), names.index(b)) for a, b in sound if a in names and b in names)
