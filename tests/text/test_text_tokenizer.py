import json
import pickle
import tracemalloc

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from pix2seq_tok.text import TextTokenizer
from tests.support import load_module

TEXTS = ["A dog's   breakfast, isn't it?\n", " naïve café 猫 🐈‍⬛ 12345", "", "<|endoftext|> [SEP] \t"]
LETTERS = " ".join("abcdefghijklmnopqrstuvwxyz")


def test_gpt2_pieces_are_those_of_the_reference(shared, gpt2, gpt2_files):
    reference = load_module(shared / "references/gpt2_bpe.py").GPT2Tokenizer(str(gpt2_files / "merges.txt"))
    for text in TEXTS:
        assert gpt2.encode_batch([text]).tokens == [reference(text)]


@given(st.text())
def test_gpt2_restores_any_text(gpt2, text):
    assert gpt2.decode(gpt2.encode(text)) == text


def test_broken_utf8_and_unknown_ids(gpt2):
    assert gpt2.decode(gpt2.encode("🐈")[:1]) == "\ufffd"
    with pytest.raises(ValueError, match="position 1: 50257 is not an id"):
        gpt2.decode([5, 50257])


def test_a_control_token_in_a_text_stays_text(gpt2, bert):
    for copy in (gpt2, pickle.loads(pickle.dumps(gpt2))):
        assert 50256 not in copy.encode("<|endoftext|>")
    assert bert.encode_batch(["[SEP]"]).tokens == [["[CLS]", "[", "sep", "]", "[SEP]"]]


PIECES = ["?", "<end>", "<", "end", ">", "x", "<end", "e", "n", "d", "en", "##end", "##>"]
NUMBERED = {piece: i for i, piece in enumerate(PIECES)}
MODELS = {
    "unigram": tokenizers.models.Unigram([(piece, -9.0 if piece == "<end" else -1.0) for piece in PIECES], 0),
    "bpe": tokenizers.models.BPE(NUMBERED, [("e", "n"), ("en", "d"), ("<", "end"), ("<end", ">")]),
    "word pieces": tokenizers.models.WordPiece(NUMBERED, unk_token="?"),
    "words": tokenizers.models.WordLevel(NUMBERED, unk_token="?"),
}


@pytest.mark.parametrize(
    ("model", "spelt"), [("unigram", [2, 3, 4]), ("bpe", [6, 4]), ("word pieces", [6, 12]), ("words", [0])]
)
def test_no_kind_of_model_spells_a_control_token(model, spelt):
    library = tokenizers.Tokenizer(MODELS[model])
    library.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    library.add_special_tokens(["<end>"])
    library.add_tokens(["extra"])
    text = TextTokenizer(library.to_str())
    assert text.encode("x <end> extra") == [5, *spelt, 13]
    assert pickle.loads(pickle.dumps(text)).encode("<end>") == spelt
    assert (text.decode([5, 1]), text._definition) == ("x", library.to_str())


def byte_vocabulary(folder, settings, extra=()):
    names = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "</s>", "<pad>", "<s>", *extra]
    files = {"vocab.json": {name: i for i, name in enumerate(names)}, **settings}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").touch()
    return folder


@pytest.mark.parametrize(
    ("file", "settings", "framed"),
    [
        ("config.json", {"model_type": "bart"}, "<s> x </s> </s> y </s>"),
        ("tokenizer_config.json", {"tokenizer_class": "RobertaTokenizerFast"}, "<s> x </s> </s> y </s>"),
        ("special_tokens_map.json", {"cls_token": {"content": "<s>"}, "sep_token": "</s>"}, "<s> x </s> </s> y </s>"),
        ("tokenizer_config.json", {"add_bos_token": True, "bos_token": "</s>"}, "</s> x </s> y"),
        ("tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}, "Ġ x Ġ y"),
    ],
)
def test_a_bare_vocabulary_follows_its_settings(tmp_path, file, settings, framed):
    text = TextTokenizer.from_pretrained(byte_vocabulary(tmp_path, {file: settings}))
    assert text.encode_batch(["x"], ["y"]).tokens == [framed.split()]


def test_a_bare_vocabulary_is_not_guessed_at(tmp_path):
    with pytest.warns(UserWarning, match="whether <s> and </s> frame"):
        assert TextTokenizer.from_pretrained(byte_vocabulary(tmp_path, {})).encode_batch(["x"]).tokens == [["x"]]
    with pytest.raises(ValueError, match="ends of words"):
        TextTokenizer.from_pretrained(byte_vocabulary(tmp_path, {}, ["a</w>"]))


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("model", "names"), [("gpt2", ["tokenizer.json"]), ("gpt2", ["vocab.json", "merges.txt"]), ("bert", ["vocab.txt"])]
)
def test_each_kind_of_file(request, tmp_path, model, names, windows):
    for name in names:
        content = (request.getfixturevalue(f"{model}_files") / name).read_bytes()
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") if windows else content)
    wanted = request.getfixturevalue(model).encode_batch(TEXTS).ids.tolist()
    for source in (tmp_path, tmp_path / names[0]):
        assert TextTokenizer.from_pretrained(source).encode_batch(TEXTS).ids.tolist() == wanted


def test_a_vocabulary_with_an_upper_case_extension(tmp_path):
    (tmp_path / "pieces.TXT").write_text("[UNK]\n[CLS]\n[SEP]\ndog\n##s\n")
    assert list(TextTokenizer.from_pretrained(tmp_path / "pieces.TXT").encode("dogs")) == [3, 4]


def test_a_pair(bert):
    batch = bert.encode_batch(["a b", "c"], ["d", "e"])
    assert batch.tokens == [["[CLS]", "a", "b", "[SEP]", "d", "[SEP]"], ["[CLS]", "c", "[SEP]", "e", "[SEP]", "[PAD]"]]
    assert batch.type_ids.tolist() == [[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0]]
    assert batch.mask.sum(axis=1).tolist() == [6, 5]


@pytest.mark.parametrize(
    ("first", "second", "kept"), [("x", LETTERS, "x|abcd|"), (LETTERS, "x", "abcd|x|"), (LETTERS, LETTERS, "abc|ab|")]
)
def test_a_pair_shares_the_room(bert, first, second, kept):
    [tokens] = bert.encode_batch([first], [second], max_tokens=8).tokens
    assert "".join(tokens[1:]).replace("[SEP]", "|") == kept


def test_an_offset_moves_every_id(bert, bert_files):
    shifted = TextTokenizer.from_pretrained(bert_files, id_offset=1)
    ours, plain = shifted.encode_batch(TEXTS), bert.encode_batch(TEXTS)
    assert (ours.ids.tolist(), ours.tokens) == ((plain.ids + 1).tolist(), plain.tokens)
    assert shifted.decode(shifted.encode("a cat")) == "a cat"


def test_random_keeps_the_order_and_shuffle_does_not(bert):
    def cut(method, seeds):
        rows = bert.encode_batch([LETTERS] * len(seeds), max_tokens=12, truncation=method, seeds=seeds).tokens
        assert all((row[0], row[-1], len(set(row))) == ("[CLS]", "[SEP]", 12) for row in rows)
        return ["".join(row[1:-1]) for row in rows]

    assert cut("head", [0]) == ["abcdefghij"]
    subsets, shuffles = cut("random", range(30)), cut("shuffle", range(30))
    assert all(list(row) == sorted(row) for row in subsets) and not any(list(row) == sorted(row) for row in shuffles)
    assert len(set("".join(subsets))) == 26
    assert (cut("random", [7]), cut("shuffle", [7])) == ([subsets[7]], [shuffles[7]])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [None, 21])
@pytest.mark.parametrize("multiple", [None, 8])
def test_padding_is_the_librarys(bert, bert_files, side, length, multiple):
    library = tokenizers.Tokenizer.from_file(str(bert_files / "tokenizer.json"))
    library.enable_padding(direction=side, length=length, pad_to_multiple_of=multiple)
    rows = library.encode_batch(TEXTS[:3])
    ours = bert.encode_batch(TEXTS[:3], padding=length or "longest", pad_side=side, pad_to_multiple_of=multiple)
    assert ours.ids.tolist() == [row.ids for row in rows]
    assert ours.mask.tolist() == [row.attention_mask for row in rows]


@pytest.mark.parametrize("text", ["many short words. " * 2000, "x" * 30000, " " * 30000 + "end"], ids=len)
def test_a_long_text_has_the_head_of_its_whole_encoding(gpt2, text):
    assert gpt2.encode_batch([text], max_tokens=16).ids.tolist() == [gpt2.encode(text)[:16]]


def test_what_is_cut_away_is_not_held(byte_text):
    texts = ["xyz " * 25_000] * 30  # 24 MB as int64 ids
    byte_text.encode_batch(texts[:1], max_tokens=16, truncation="random", seeds=[0])
    tracemalloc.start()
    byte_text.encode_batch(texts, max_tokens=16, truncation="random", seeds=range(30))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": ["a"], "pairs": ["b"], "max_tokens": 4}, "must hold the framing"),
        ({"texts": ["a"], "pairs": []}, "1 texts and 0 pairs"),
        ({"texts": "a"}, r"pass \[text\]"),
        ({"texts": ["a", None]}, "text 1 must be a string"),
        ({"texts": ["\ud800"]}, "lone surrogate"),
        ({"texts": ["a"], "truncation": "random"}, "needs seeds="),
    ],
)
def test_bad_calls(bert, arguments, message):
    with pytest.raises(ValueError, match=message):
        bert.encode_batch(**arguments)


def test_bad_sources(bert_files, tmp_path):
    with pytest.raises(ValueError, match="cls_token '<s>' is not in the vocabulary"):
        TextTokenizer.from_pretrained(bert_files, cls_token="<s>")
    with pytest.raises(ValueError, match="found no tokenizer.json"):
        TextTokenizer.from_pretrained(tmp_path)
