"""How many tokens an answer takes, and a whole line with its prompt and image."""

import copy
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...tokenizer import Tokenizer
from .._format import Format
from .._token_text import token_names

# Most language models give a token to a tag, a digit or a mark, and one to about four letters.
_LIKELY_TOKEN = re.compile(r"<[^<>\s]+>| ?[A-Za-z]{1,4}| ?[^\w\s]{1,2}|.", re.DOTALL)


class TokenCounter:
    """Counts with a model's processor. With only a text tokenizer it counts answers, and with nothing it estimates.

    Attributes:
        processor: The processor of images and text, where there is one.
        failure: Why a named model's processor could not be loaded.
    """

    def __init__(self, model: Any, spec: Format | Tokenizer) -> None:
        self.processor: Any = None
        self.failure = ""
        self._encode: Callable[[str], Any] = _LIKELY_TOKEN.findall
        self._image_tokens: dict[tuple[int, int, str], int] = {}
        if model is None:
            return
        loaded = self._load(model) if isinstance(model, str | os.PathLike) else copy.deepcopy(model)
        if hasattr(loaded, "image_processor"):
            self.processor = loaded
        text_tokenizer = getattr(loaded, "tokenizer", loaded)
        if isinstance(spec, Tokenizer):  # its tokens will be the model's own
            text_tokenizer.add_tokens([name for names in token_names(spec).values() for name in names])
        self._encode = lambda text: text_tokenizer.encode(text, add_special_tokens=False)

    def count(self, text: str) -> int:
        return len(self._encode(text))

    def count_line(self, prompt: str, answer: str, width: int, height: int) -> int:
        """As TRL's collator does: the prompt with its image and chat template, and then the answer."""
        from PIL import Image

        is_chat = bool(self.processor.chat_template)
        if is_chat:
            asked = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
            answered = {"role": "assistant", "content": [{"type": "text", "text": answer}]}
            opening = self.processor.apply_chat_template([asked], tokenize=False, add_generation_prompt=True)
            whole = self.processor.apply_chat_template([asked, answered], tokenize=False)
            prompt = os.path.commonprefix([opening, whole])  # noqa: RUF071 - these are not paths
            answer = whole[len(prompt) :]
        # Processing pixels is slow, and what an image adds depends only on its size. A processor without a chat
        # template may also rewrite the prompt, as Florence-2's does.
        key = (width, height, "" if is_chat else prompt)
        if key not in self._image_tokens:
            blank = Image.new("RGB", (width, height))
            inputs = self.processor(images=[[blank]], text=[prompt], add_special_tokens=False)
            self._image_tokens[key] = len(inputs["input_ids"][0]) - self.count(prompt)
        return self._image_tokens[key] + self.count(prompt) + self.count(answer)

    def _load(self, name: Any) -> Any:
        path = Path(name)
        is_text_only = path.is_file() or (path.is_dir() and not any(path.glob("*processor_config.json")))
        if not is_text_only:
            try:
                from transformers import AutoProcessor

                return AutoProcessor.from_pretrained(name, trust_remote_code=False)
            except (ImportError, OSError, ValueError) as error:  # its answers can still be counted
                self.failure = str(error).strip().partition("\n")[0]
        from ...text import TextTokenizer

        backend = TextTokenizer.from_pretrained(name)._backend
        backend.encode_special_tokens = False  # a trainer reads a format's tags as the tokens that they are
        return backend


def files_of(model: Any) -> list[Path]:
    """The files that a model's name stands for, which no output may replace."""
    if not isinstance(model, str | os.PathLike):
        return []
    return [Path(model), *Path(model).glob("*.json"), *Path(model).glob("*.txt")]
