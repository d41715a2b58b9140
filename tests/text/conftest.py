from pathlib import Path

import huggingface_hub
import pytest

from pix2seq_tok.text import TextTokenizer


def download(model, *names):
    try:
        files = [huggingface_hub.hf_hub_download(model, name) for name in names]
    except (OSError, huggingface_hub.errors.EntryNotFoundError):
        pytest.skip(f"{model} cannot be downloaded")
    return Path(files[0]).parent


@pytest.fixture(scope="session")
def gpt2_files():
    return download("openai-community/gpt2", "tokenizer.json", "vocab.json", "merges.txt")


@pytest.fixture(scope="session")
def bert_files():
    return download("google-bert/bert-base-uncased", "tokenizer.json", "vocab.txt")


@pytest.fixture(scope="session")
def gpt2(gpt2_files):
    return TextTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture(scope="session")
def bert(bert_files):
    return TextTokenizer.from_pretrained("google-bert/bert-base-uncased")
