"""The records that trainers load, and what their defaults would do to them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from .._base.images import _EXIF_ORIENTATION
from ..readers._files import naming, text_of
from ._lines import Record, write_records
from ._options import Guard
from ._questions import Question
from ._subjects import absolute
from ._terminal import note

Name = Literal["trl", "ms-swift", "llamafactory"]

_IMAGE = "<image>"
# Trainers put media or numbers in place of these, and chat templates end a turn at a <|mark|>.
_RESERVED = re.compile(r"<(image|video|audio|bbox|ref-object|start_of_\w+|end_of_\w+|[be]os|/?s)>|<\|[^<>]*\|>")
_PATCH = 28  # pixels a side for one token, as in Qwen's models, whose images cost more than most


class _Defaults(NamedTuple):
    turns: bool  # it applies an image's EXIF tag
    max_length: float = math.inf
    lengthen: str = ""
    max_pixels: float = math.inf


_DEFAULTS = {
    "trl": _Defaults(True, 1024, "SFTConfig(max_length=None)"),
    "ms-swift": _Defaults(False),  # its limit is the model's own
    "llamafactory": _Defaults(False, 2048, "a larger cutoff_len", 768 * 768),
}


class Trainer:
    """`chat` says whether the model has a chat template, and `resized` whether its numbers are resized pixels."""

    def __init__(self, name: Name, count_tokens: Callable[[str], int], *, chat: bool, resized: bool) -> None:
        self._name, self._defaults, self._count_tokens = name, _DEFAULTS[name], count_tokens
        self._chat, self._resized = chat, resized
        self._images: dict[Path, str] = {}  # each with its fault, if it has one
        self._long, self._longest, self._largest = 0, 0, 0

    def check(self, class_names: list[str], prompt: str) -> None:
        for name in class_names:
            if reserved := _RESERVED.search(name):
                raise ValueError(f"A trainer would not read {reserved[0]} in the class {name!r} as text. Rename it.")
        if prompt.count(_IMAGE) > 1:
            raise ValueError(f"A line has one image, and --prefix has {_IMAGE} more than once.")

    def write(self, out: Path, questions: Iterable[Question], guard: Guard, *, text_ids: bool) -> None:
        """No side file of ours is written: the `datasets` library would load it as data."""
        if self._name != "trl" and out.suffix not in (".jsonl", ".json"):
            raise ValueError(f"{self._name} knows a file by its suffix. End --out with .jsonl.")
        sides = _dataset_info(out) if self._name == "llamafactory" else {}
        guard.check(out, *sides)
        write_records(out, (self._record(question, text_ids) for question in questions), sides)

    def _record(self, question: Question, text_ids: bool) -> Record:
        self._examine(question)
        if self._name == "trl":  # it places the image itself
            prompt = question.prompt.replace(_IMAGE, "")
        else:
            prompt = question.prompt if _IMAGE in question.prompt else _IMAGE + question.prompt
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": question.answer}]
        record: Record = {"messages": turns}
        if self._name == "trl":  # the prompt gets no loss, and a reward is shown "solution" but not "completion"
            asked, answered = (turns[:1], turns[1:]) if self._chat else (prompt, question.answer)
            record = {"prompt": asked, "completion": answered, "solution": question.answer}
        record["images"] = [str(absolute(question.image))]
        record["image_id"] = str(question.image_id) if text_ids else question.image_id
        record |= {"width": question.width, "height": question.height}
        return record if question.class_name is None else record | {"class_name": question.class_name}

    def _examine(self, question: Question) -> None:
        if question.image not in self._images:
            self._images[question.image] = self._fault(question)
        area = round(question.width) * round(question.height)
        length = self._count_tokens(question.prompt) + self._count_tokens(question.answer)
        length += int(min(area, self._defaults.max_pixels)) // _PATCH**2
        self._long += length > self._defaults.max_length
        self._longest, self._largest = max(self._longest, length), max(self._largest, area)

    def _fault(self, question: Question) -> str:
        from PIL import Image

        try:
            with Image.open(question.image) as image:
                # Pillow itself turns a TIFF.
                turn = 1 if image.format == "TIFF" else image.getexif().get(_EXIF_ORIENTATION, 1)
                size, deep = image.size[:: -1 if turn in range(5, 9) else 1], image.mode.startswith(("I", "F"))
        except FileNotFoundError:
            return ""  # the command counts these
        except (OSError, Image.DecompressionBombError):
            return f"cannot be opened by {self._name}. Save them as JPEG or PNG"
        if turn in range(2, 9) and not self._defaults.turns:
            return f"have an EXIF turn that {self._name} ignores, so the numbers do not fit them. Save them upright"
        if size != (round(question.width), round(question.height)):
            return "are not of the size that their annotations state, so the numbers may not fit them"
        return f"have more than 8 bits, which {self._name} clips to white. Convert them" if deep else ""

    def warn(self) -> None:
        for fault, count in Counter(filter(None, self._images.values())).items():
            first = next(image for image, own in self._images.items() if own == fault)
            note(f"warning: {count} images, such as {first.name}, {fault}.")
        if self._resized and self._largest > self._defaults.max_pixels:
            note(
                f"warning: {self._name} will resize images above {self._defaults.max_pixels} pixels before the model's "
                f"processor does, and the numbers will not fit them. Set image_max_pixels: {self._largest}."
            )
        if self._resized:
            note("The numbers fit only if the model's processor has the same min_pixels and max_pixels.")
        if self._long:
            note(
                f"warning: {self._name} cuts a line at {self._defaults.max_length} tokens, and {self._long} lines "
                f"may be longer: up to about {self._longest} with the image. Set {self._defaults.lengthen}, "
                "or drop whole objects with --max-tokens."
            )


def _dataset_info(out: Path) -> dict[Path, bytes]:
    """LLaMA-Factory's list of the datasets in a folder, with this one among those that it had."""
    file = out.parent / "dataset_info.json"
    with naming(file):
        listed = msgspec.json.decode(text_of(file), type=dict) if file.exists() else {}
    known = listed.get(out.stem, {"file_name": out.name})
    if not isinstance(known, dict) or known.get("file_name") != out.name:
        raise ValueError(f"{file} already has another dataset called {out.stem!r}. Choose another name.")
    listed[out.stem] = {
        "file_name": out.name,
        "formatting": "sharegpt",
        "columns": {"messages": "messages", "images": "images"},
        "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
    }
    return {file: msgspec.json.format(msgspec.json.encode(listed)) + b"\n"}
