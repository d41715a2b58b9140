"""The records that trainers load, and what their defaults would do to them."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ..._base.checks import one_of
from ..._base.errors import naming
from ._lines import Line, Record

TrainerName = Literal["trl", "ms-swift", "llamafactory"]

IMAGE_MARK = "<image>"
# Trainers put media or numbers in place of these, and chat templates end a turn at a <|mark|>.
_RESERVED = re.compile(r"<(image|video|audio|bbox|ref-object|start_of_\w+|end_of_\w+|[be]os|/?s)>|<\|[^<>]*\|>")


class Trainer(NamedTuple):
    """What a trainer does by default."""

    name: TrainerName
    applies_exif: bool = False
    max_length: int | None = None  # tokens, with the image's; ms-swift's limit is the model's own
    length_setting: str = ""
    max_pixels: int | None = None  # a larger image is shrunk before the model's processor sees it

    def check(self, out: Path, names: Iterable[str], templates: Iterable[str]) -> None:
        """Refuse what the trainer would not read as it was meant."""
        if self.name != "trl" and out.suffix not in (".jsonl", ".json"):
            raise ValueError(f"{self.name} knows a file by its suffix. End the name of {out} with .jsonl.")
        for name in names:
            if reserved := _RESERVED.search(name):
                raise ValueError(f"A trainer would not read {reserved[0]} in {name!r:.80} as text. Rename it.")
        for template in templates:
            if template.count(IMAGE_MARK) > 1:
                raise ValueError(f"A line has one image, and the prompt {template!r:.80} has {IMAGE_MARK} twice.")

    def check_not_shrunk(self, largest_area: int) -> None:
        """For numbers that are pixels of the image as the model's processor resizes it."""
        if self.max_pixels is not None and largest_area > self.max_pixels:
            raise ValueError(
                f"{self.name} shrinks images above {self.max_pixels} pixels before the model's processor sees them, "
                f"which would shift these numbers. Set image_max_pixels: {largest_area} in its config, and say so "
                f"with image_max_pixels={largest_area}."
            )

    def record(self, line: Line, *, is_chat: bool) -> Record:
        """`is_chat` says whether the model has a chat template. ms-swift and LLaMA-Factory bring their own."""
        prompt = line.prefix or ""
        if self.name == "trl":  # it places the image itself
            prompt = prompt.replace(IMAGE_MARK, "")
        elif IMAGE_MARK not in prompt:
            prompt = IMAGE_MARK + prompt
        asked = {"role": "user", "content": prompt}
        answered = {"role": "assistant", "content": line.suffix}

        record: Record
        if self.name != "trl":
            record = {"messages": [asked, answered]}
        elif is_chat:  # the prompt gets no loss, and a reward is shown "solution" but not "completion"
            record = {"prompt": [asked], "completion": [answered], "solution": line.suffix}
        else:
            record = {"prompt": prompt, "completion": line.suffix, "solution": line.suffix}
        record |= {"images": [line.image], "image_id": line.image_id, "width": line.width, "height": line.height}
        if line.class_name is not None:
            record["class_name"] = line.class_name
        if line.click_targets is not None:
            record["click_targets"] = line.click_targets
        return record

    def side_files(self, out: Path) -> dict[Path, bytes]:
        """None of ours is written: the `datasets` library would load it as data."""
        return _dataset_info(out) if self.name == "llamafactory" else {}

    def length_notes(self, lengths: list[int] | None) -> list[str]:
        if self.max_length is None:
            return []
        cut = f"{self.name} cuts a line at {self.max_length} tokens, the image's included"
        if lengths is None:
            return [
                f"Whole lines were not counted, and {cut}. Set {self.length_setting}, or count them with the model's "
                "processor=NAME."
            ]
        too_long = sum(length > self.max_length for length in lengths)
        if not too_long:
            return []
        return [f"warning: {cut}, and {too_long} of {len(lengths)} lines are longer. Set {self.length_setting}."]


_TRAINERS = {
    "trl": Trainer("trl", applies_exif=True, max_length=1024, length_setting="SFTConfig(max_length=None)"),
    "ms-swift": Trainer("ms-swift"),
    "llamafactory": Trainer("llamafactory", max_length=2048, length_setting="a larger cutoff_len", max_pixels=768**2),
}


def trainer_named(name: str | None, image_max_pixels: int | None) -> Trainer | None:
    if image_max_pixels is not None and name != "llamafactory":
        raise ValueError(f'image_max_pixels={image_max_pixels} is a setting of trainer="llamafactory". Leave it out.')
    if name is None:
        return None
    one_of("trainer", name, _TRAINERS)
    return _TRAINERS[name] if image_max_pixels is None else _TRAINERS[name]._replace(max_pixels=image_max_pixels)


def shrunk(width: float, height: float, max_pixels: int | None) -> tuple[int, int]:
    """The size of an image when it reaches the model's processor."""
    width = max(round(width), 1)
    height = max(round(height), 1)
    if max_pixels is None or width * height <= max_pixels:
        return width, height
    factor = math.sqrt(max_pixels / (width * height))
    return max(int(width * factor), 1), max(int(height * factor), 1)


def _dataset_info(out: Path) -> dict[Path, bytes]:
    """LLaMA-Factory's list of the datasets in a folder, with this one among those that it had."""
    file = out.parent / "dataset_info.json"
    with naming(file):
        datasets = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=dict) if file.exists() else {}
    earlier = datasets.get(out.stem, {"file_name": out.name})
    if not isinstance(earlier, dict) or earlier.get("file_name") != out.name:
        raise ValueError(f"{file} already has another dataset called {out.stem!r}. Choose another name.")
    datasets[out.stem] = {
        "file_name": out.name,
        "formatting": "sharegpt",
        "columns": {"messages": "messages", "images": "images"},
        "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
    }
    return {file: msgspec.json.format(msgspec.json.encode(datasets)) + b"\n"}
