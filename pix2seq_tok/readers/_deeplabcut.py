"""DeepLabCut's CSV, for one animal or several."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from .._base.errors import naming
from .._base.images import read_size
from ..columns import Annotations, Skeleton, pairs_by_name
from ._collector import Collector, Instance
from ._files import child, head_of, parse_yaml
from ._finder import ImageFinder, Wanted
from ._shapes import number
from ._source import Source
from ._spreadsheets import read_rows, unescaped, with_decimal_point

_START = re.compile(r'(?im)^"?scorer"?[ ]*([,;\t])')
_HEADERS = ("scorer", "individuals", "bodyparts", "coords")
_NO_ANIMAL = "single"  # the individual that holds the points of no animal
_Pose = dict[str, dict[str, float]]  # each joint's x, y and perhaps likelihood


class _Table(NamedTuple):
    joints: list[str]
    individuals: list[str]
    rows: list[tuple[str, dict[str, _Pose]]]  # an image's path, and each animal's pose
    is_labels: bool  # a project also keeps a model's predictions, and a merged copy of its labels for training
    left_out: Counter[str]


def recognises(file: Path) -> bool:
    return file.suffix.lower() == ".csv" and _delimiter(file) is not None


def read(source: Source) -> Annotations:
    tables = {file: _table(file) for file in source.every_file}
    tables = {file: table for file, table in tables.items() if table.is_labels} or tables
    joints = list(dict.fromkeys(name for table in tables.values() for name in table.joints))
    animals = list(dict.fromkeys(name for table in tables.values() for name in table.individuals if name))
    collector = Collector()
    for animal in animals:
        collector.attributes.add(None, {"individual": animal})

    file_of_image: dict[str, Path] = {}
    finder = None
    for file in source.files:
        if file not in tables:
            collector.left_out["files of predictions, or merged copies"] += 1
            continue
        table = tables[file]
        collector.left_out += table.left_out
        finder = ImageFinder([source.images] if source.images else [file.parent, _project(file)], after=finder)
        with naming(file):
            paths = finder.find_all([Wanted.at(written) for written, _ in table.rows])
            for path, (written, poses) in zip(paths, table.rows, strict=True):
                if path is None:
                    collector.left_out["rows without an image"] += 1
                    continue
                if path in file_of_image:
                    other = file_of_image[path]
                    raise ValueError(f"{written} already has a row in {other}. Remove one, or pass one file.")
                file_of_image[path] = file
                # DeepLabCut lists every extracted frame, so an empty row does not say that no animal is there.
                if not poses and table.is_labels:
                    collector.left_out["frames that nobody labelled"] += 1
                    continue
                size = read_size(Path(path))
                instances = [_instance(*pose, joints, animals, size, collector.left_out) for pose in poses.items()]
                collector.add_image(Path(path), path, size, [instance for instance in instances if instance.points])
    if not file_of_image:
        raise ValueError(f"{source.files[0]}: found none of its images, whose sizes are needed. Pass images=FOLDER.")
    skeleton = Skeleton(tuple(joints), _limbs(source.files[0], joints), pairs_by_name(joints))
    return collector.finish({0: "animal"}, skeleton)


def _instance(
    animal: str, pose: _Pose, joints: list[str], animals: list[str], size: tuple[int, int], left_out: Counter[str]
) -> Instance:
    """DeepLabCut does not learn from a joint that was dragged off the image. The score is the mean likelihood."""
    shown = {name: at for name, at in pose.items() if 0 <= at["x"] <= size[0] and 0 <= at["y"] <= size[1]}
    left_out["joints outside their image"] += len(pose) - len(shown)
    triples = [(shown[name]["x"], shown[name]["y"], 2) if name in shown else (0, 0, 0) for name in joints]
    likelihoods = [at["likelihood"] for at in shown.values() if "likelihood" in at]
    return Instance(
        0,
        [value for at in shown.values() for value in (at["x"], at["y"])],
        joints=[value for triple in triples for value in triple],
        score=mean(likelihoods) if likelihoods else None,
        attributes={"individual": animal, "track_id": animals.index(animal)} if animal else {},
    )


def _project(file: Path) -> Path:
    return next((folder.parent for folder in file.parents[:2] if folder.name == "labeled-data"), file.parent)


def _delimiter(file: Path) -> str | None:
    start = _START.search(head_of(file, 512).decode("latin-1"))
    return start[1] if start else None


def _table(file: Path) -> _Table:
    delimiter = _delimiter(file) or ","
    with naming(file):
        rows = [(line, [unescaped(cell.strip()) for cell in row]) for line, row in read_rows(file, delimiter)]
        while rows and rows[0][1][0].lower() != "scorer":  # a title
            rows.pop(0)
        header = {row[0].lower(): row for _, row in rows[:4] if row[0].lower() in _HEADERS}
        coords = [cell.lower() for cell in header.get("coords", ())]
        if "bodyparts" not in header or "x" not in coords:
            raise ValueError("its header needs the rows scorer, bodyparts and coords, and x and y for each body part.")
        # The image's path comes before, in one column or in three.
        first = next(i for i, cell in enumerate(coords) if i and cell)
        owners = header.get("individuals") or [""] * len(coords)
        keys = list(zip(owners, header["bodyparts"], coords, strict=False))[first:]
        repeated = [key for key, count in Counter(keys).items() if count > 1 and key[2]]
        if repeated:
            raise ValueError(f"two columns are {' '.join(repeated[0]).strip()}. Keep one scorer's, and one a joint.")

    of_animals = [(animal, joint) for animal, joint, coordinate in keys if coordinate == "x" and animal != _NO_ANIMAL]
    # Labels that were refined from predictions can keep a column of likelihoods.
    is_predicted = "likelihood" in coords and not file.name.lower().startswith("collecteddata")
    table = _Table(
        joints=list(dict.fromkeys(joint for _, joint in of_animals)),
        individuals=list(dict.fromkeys(animal for animal, _ in of_animals)),
        rows=[],
        is_labels=not is_predicted and "training-datasets" not in file.parts[-4:],
        left_out=Counter(),
    )
    for line, row in rows[len(header) :]:
        with naming(f"{file}, line {line}"):
            if any(row[first + len(keys) :]):
                raise ValueError("it has more values than the header has columns. Write decimals with a point.")
            cells = {key: with_decimal_point(cell, delimiter) for key, cell in zip(keys, row[first:], strict=False)}
            table.rows.append(("/".join(filter(None, row[:first])), _poses(cells, table.left_out)))
    return table


def _poses(cells: dict[tuple[str, str, str], str], left_out: Counter[str]) -> dict[str, _Pose]:
    values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for (animal, joint, coordinate), cell in cells.items():
        if cell.lower() in ("", "nan", "na"):
            continue
        if coordinate in ("x", "y", "likelihood"):
            values[animal, joint][coordinate] = number(cell, f"the {coordinate} of {joint}")
        else:
            left_out[f"values of {coordinate!r}"] += 1
    poses: dict[str, _Pose] = defaultdict(dict)
    for (animal, joint), own in values.items():
        axes = [axis for axis in "xy" if axis in own]
        if len(axes) == 1:
            raise ValueError(f"{joint} has only its {axes[0]}. Give both x and y, or neither.")
        if axes and animal == _NO_ANIMAL:
            left_out["points of no animal"] += 1
        elif axes:
            poses[animal][joint] = own
    return poses


def _limbs(file: Path, names: list[str]) -> tuple[tuple[int, int], ...]:
    """From the project's settings, if they are there."""
    config = child(_project(file), "config.yaml")
    with naming(config):
        settings: Any = parse_yaml(config) if config.is_file() else None
    written = settings.get("skeleton") if isinstance(settings, dict) else None
    pairs = [pair for pair in written or () if isinstance(pair, list) and len(pair) == 2]
    return tuple((names.index(start), names.index(end)) for start, end in pairs if start in names and end in names)
