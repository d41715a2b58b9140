"""DOTA's text files: a line an object, with four corners in pixels, the class, and whether it is difficult."""

import re
from pathlib import Path

from .._base.errors import naming
from .._base.names import folded
from ..columns import Annotations
from ._drawings import Drawing, Shape, assemble, refuse_repeats
from ._files import child, head_of, text_of
from ._finder import images_of
from ._shapes import number
from ._source import Source

_HEADERS = ("imagesource:", "gsd:", "acquisition dates:")
_SCORE = re.compile(r"[01]\.\d+")  # where a model's output has it in place of `difficult`
_START = re.compile(rb"imagesource:|gsd:|(?:[-+]?[\d.]+(?:[eE][-+]?\d+)?[ \t]+){8}[^-+.\d\s]")


def recognises(file: Path) -> bool:
    if file.suffix.lower() != ".txt":
        return False
    return any(folded(part).startswith("labeltxt") for part in file.parts[-3:-1]) or bool(_START.match(head_of(file)))


def read(source: Source) -> Annotations:
    drawings = {file: Drawing(file, "", None, None, _shapes(file)) for file in source.every_file}
    paths = images_of(dict.fromkeys(source.files, ""), source, _image_folders)
    refuse_repeats([drawings[file] for file in paths], list(paths.values()), source)  # as in DOTA's several versions
    return assemble([(drawings[file], file, path) for file, path in paths.items()], drawings.values(), source)


def _image_folders(folder: Path) -> list[Path]:
    """For labelTxt/ and labelTxt/train/. Ultralytics keeps the same files in labels/train_original/."""
    split = folder.name.removesuffix("_original")
    above = folder.parent.parent
    return [
        folder,
        child(folder.parent, "images"),
        child(above, "images", split),
        child(above, "images"),
        folder.parent,
    ]


def _shapes(file: Path) -> list[Shape]:
    with naming(file):
        lines = text_of(file).splitlines()
    shapes = []
    for line_number, line in enumerate(lines, 1):
        words = line.replace(",", " ").split()
        if not words or line.strip().lower().startswith(_HEADERS):
            continue
        with naming(f"{file}, line {line_number}"):
            if len(words) < 9:
                raise ValueError(f"it has {len(words)} values. DOTA's are x and y of four corners, and then the class.")
            corners = [number(word, "a coordinate") for word in words[:8]]
        score = words.pop() if len(words) > 9 and _SCORE.fullmatch(words[-1]) else None
        difficult = words.pop() if len(words) > 9 and words[-1] in ("0", "1", "2") else "0"
        shapes.append(Shape(" ".join(words[8:]), "quad", corners, score=score, attributes={"difficult": difficult}))
    return shapes
