import pytest

from pix2seq_tok.text import TextTokenizer


@pytest.fixture(scope="session")
def gpt2(gpt2_files):
    return TextTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture(scope="session")
def bert(bert_files):
    return TextTokenizer.from_pretrained("google-bert/bert-base-uncased")
