"""A Tokenizer inside a language model: its embedding rows, and the SmolVLM example on a tiny random model."""

import json

import pytest
import tokenizers
import torch
import transformers

from pix2seq_tok import Box, Label, RotatedBox, Tokenizer, formats, text
from pix2seq_tok.nn import order_embeddings
from tests.support import ROOT, load_module

SPECIAL_TOKENS = ["<end_of_utterance>", "<fake_token_around_image>", "<global-img>", "<image>"]
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}{{ part.text or '<image>' }}{% endfor %}{% endif %}<end_of_utterance>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def byte_tokenizer():
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(["Find it."], 256, special_tokens=SPECIAL_TOKENS, show_progress=False)
    backend = tokenizers.Tokenizer.from_str(backend.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=SPECIAL_TOKENS[0])


def resized_model(layout, *, tied=False, dim=64):
    words = byte_tokenizer()
    config = {"n_embd": dim, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=len(words), tie_word_embeddings=tied, **config)
    )
    tok = text.add_tokens(words, Tokenizer(layout, bins=100, num_classes=2))
    model.resize_token_embeddings(tok.vocab_size)
    return model, tok


@pytest.mark.parametrize(("tied", "dim"), [(True, 64), (False, 63)])
def test_bins_start_ordered_and_other_rows_stay(tied, dim):
    model, tok = resized_model([Box(), Label()], tied=tied, dim=dim)
    weights = [model.get_input_embeddings().weight, model.get_output_embeddings().weight]
    with torch.no_grad():
        weights[1] *= 5  # an untied output layer has a scale of its own
    before = [weight.detach().clone() for weight in weights]
    order_embeddings(model, tok)

    assert (model.lm_head.weight is model.transformer.wte.weight) == tied
    start, stop = tok.vocab.coord_start, tok.vocab.coord_start + tok.bins
    for weight, old in zip(weights, before, strict=True):
        assert torch.equal(weight[:start], old[:start])
        assert torch.equal(weight[stop:], old[stop:])
        rows = weight[start:stop].detach()
        distances = torch.stack([(rows[gap:] - rows[:-gap]).norm(dim=1).mean() for gap in (1, 2, 4, 15, 60)])
        assert (distances.diff() > 0).all()
        assert distances[0] < distances[-1] / 4
        assert rows.std().item() == pytest.approx(old[:start].std().item(), rel=0.1)


def test_the_last_angle_is_a_neighbour_of_the_first():
    model, tok = resized_model([RotatedBox(), Label()])
    order_embeddings(model, tok)
    [ids] = [slot.ids for slot in tok.slots if slot.measure == "angle"]
    rows = model.lm_head.weight[ids.start : ids.stop].detach()
    steps = (rows - rows.roll(1, 0)).norm(dim=1)
    assert steps[0] < 1.5 * steps[1:].min()
    assert steps.max() < (rows[0] - rows[len(rows) // 2]).norm() / 4


def test_rows_of_words_are_never_overwritten():
    model, tok = resized_model([Box(), Label()])
    with pytest.raises(ValueError, match="text.add_tokens"):
        order_embeddings(model, Tokenizer([Box()], bins=100))
    model.resize_token_embeddings(tok.vocab.coord_start)
    with pytest.raises(ValueError, match="resize_token_embeddings"):
        order_embeddings(model, tok)


@pytest.fixture
def tiny_smolvlm(tmp_path):
    words = byte_tokenizer()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        vision_config={**sizes, "image_size": 64, "patch_size": 16},
        text_config={**sizes, "model_type": "llama", "vocab_size": len(words), "eos_token_id": 0, "pad_token_id": 0},
        image_token_id=words.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
        scale_factor=4,
    )
    torch.manual_seed(0)
    transformers.Idefics3ForConditionalGeneration(config).save_pretrained(tmp_path / "model")
    images = transformers.Idefics3ImageProcessorPil()
    transformers.Idefics3Processor(images, words, chat_template=CHAT_TEMPLATE).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_the_example_goes_from_an_export_to_a_score(tiny_smolvlm, tmp_path):
    example = load_module(ROOT / "examples/smolvlm.py")
    sizes = {"image_size": 64, "training_images": 2, "validation_images": 2, "batch_size": 2}
    settings = example.Settings(model=str(tiny_smolvlm), steps=80, learning_rate=2e-2, new_rows_rate=2e-2, **sizes)
    scores = example.run(tmp_path / "run", settings)

    assert list(scores) == ["mean box", *example.WAYS]
    assert json.loads((tmp_path / "run/scores.json").read_text()) == scores
    for way in example.WAYS:
        assert scores[way]["readable"] == 1
    # Two images are learnt by heart, so an answer has one of their classes.
    [line, _] = map(json.loads, (tmp_path / "run/text/answers.jsonl").read_text().splitlines())
    [label] = formats.from_text(line["answer"], example.DIGITS, width=64, height=64).texts
    assert label in (tmp_path / "run/text/train.jsonl").read_text()
