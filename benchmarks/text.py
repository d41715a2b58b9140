"""Text batches beside the bare `tokenizers` library."""

import random

import numpy as np
import tokenizers

from pix2seq_tok.text import TextTokenizer

from .common import alone, compare

WORDS = "a the two man woman dog cat skateboarder is sitting riding on near with red wooden table street umbrella"
HUGE = """
from pix2seq_tok.text import TextTokenizer
text = TextTokenizer.from_pretrained("openai-community/gpt2")
texts = [f"{i} " + "A dog runs by. " * 66_667 for i in range(200)]
text.encode_batch(["a b c"], max_tokens=2, truncation="random", seeds=[0])
"""


def captions(name: str) -> None:
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS.split(), k=rng.randint(8, 16))).capitalize() + "." for _ in range(256)]
    text_tokenizer = TextTokenizer.from_pretrained(name)
    bare = tokenizers.Tokenizer.from_pretrained(name)
    bare.enable_padding()

    def bare_arrays() -> tuple[np.ndarray, np.ndarray]:
        rows = bare.encode_batch_fast(texts)
        return np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])

    compare(f"{name}, to arrays", lambda: text_tokenizer.encode_batch(texts), bare_arrays)
    compare(f"{name}, the bare call", lambda: text_tokenizer.encode_batch(texts), lambda: bare.encode_batch(texts))


if __name__ == "__main__":
    captions("openai-community/gpt2")
    captions("google-bert/bert-base-uncased")
    for method in ("head", "random"):
        for count in (1, 200):
            job = f"text.encode_batch(texts[:{count}], max_tokens=128, truncation={method!r}, seeds=range({count}))"
            seconds, megabytes = alone(HUGE, job)
            print(f"{count} texts of 1 MB cut to 128 tokens, {method}: {seconds:.2f} s, {megabytes:.0f} MB")
