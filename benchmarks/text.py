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
    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS.split(), k=chance.randint(8, 16))).capitalize() + "." for _ in range(256)]
    ours, bare = TextTokenizer.from_pretrained(name), tokenizers.Tokenizer.from_pretrained(name)
    bare.enable_padding()

    def arrays() -> None:
        rows = bare.encode_batch_fast(texts)
        np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])

    compare(f"{name}, to arrays", lambda: ours.encode_batch(texts), arrays)
    compare(f"{name}, the bare call", lambda: ours.encode_batch(texts), lambda: bare.encode_batch(texts))


if __name__ == "__main__":
    captions("openai-community/gpt2")
    captions("google-bert/bert-base-uncased")
    for method in ("head", "random"):
        for count in (1, 200):
            job = f"text.encode_batch(texts[:{count}], max_tokens=128, truncation={method!r}, seeds=range({count}))"
            print(
                "{} texts of 1 MB cut to 128 tokens, {}: {:.2f} s, {:.0f} MB".format(count, method, *alone(HUGE, job))
            )
