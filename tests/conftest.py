import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("PIX2SEQ_TOK_SHARED", Path(__file__).parents[2] / "shared")).absolute()
    if not (folder / "golden").is_dir():
        pytest.skip("the real datasets and reference outputs are absent: set PIX2SEQ_TOK_SHARED")
    return folder


@pytest.fixture(scope="session")
def byte_text():
    """A byte-level text tokenizer that needs no download."""
    from tokenizers import ByteLevelBPETokenizer

    from pix2seq_tok.text import TextTokenizer

    built = ByteLevelBPETokenizer()
    built.train_from_iterator(["a cat and a dog"] * 3, 270, special_tokens=["<|endoftext|>"], show_progress=False)
    return TextTokenizer(built.to_str())
