import pickle

import numpy as np
import pytest
import torch

import pix2seq_tok as p2s
from pix2seq_tok import DecodeError, compat
from pix2seq_tok.nn import TokenEmbedding, token_loss
from tests.support import load_module


@pytest.fixture
def tok():
    return compat.Tokenizer(1, 224, 224, 224)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("settings", [(1, 224, 224, 224), (3, 1000, 333, 517, 40), (1, 7, 640, 480)])
def test_equals_the_original(shared, dtype, shuffle, settings):
    original = load_module(shared / "references/pix2poly_tokenizer.py").Tokenizer(*settings)
    ours, rng = compat.Tokenizer(*settings), np.random.default_rng(0)
    assert vars(original).items() <= vars(ours).items()
    for seed in range(60):
        points = rng.uniform(0, 1, (seed * 5 + 1, 2)) * settings[2:4]
        points = (np.floor(2 * points) / 2 if seed % 2 else points).astype(dtype)  # halves fall on boundaries
        results = []
        for tok in (original, ours):
            np.random.seed(seed)  # noqa: NPY002
            tokens, order = tok(points.copy(), shuffle)
            decoded = tok.decode(torch.tensor([*tokens, tok.PAD_code]))
            results.append((tokens, type(tokens[1]), order.tolist(), order.dtype, decoded.tolist(), decoded.dtype))
        assert results[0] == results[1]


# The next three hold what the original gives for these points, and need no reference data.
def test_the_shuffle_is_that_of_the_global_generator(tok):
    np.random.seed(3)  # noqa: NPY002
    tokens, order = tok(np.array([[0, 224], [112, 113], [56.5, 3.25], [200, 17]]))
    assert (tokens, order.tolist()) == ([224, 199, 17, 112, 112, 0, 223, 56, 3, 225], [3, 1, 0, 2])


@pytest.mark.parametrize(("dtype", "bins"), [(np.float32, [32, 502]), (np.float64, [31, 503])])
def test_a_boundary_falls_by_the_float_type_of_the_input(dtype, bins):
    assert compat.Tokenizer(1, 1000, 333, 333)(np.array([[10.5, 167.5]], dtype), False)[0] == [1000, *bins, 1001]


def test_max_len_counts_points_and_decoding_is_in_float32():
    tok = compat.Tokenizer(1, 1000, 333, 517, max_len=2)
    tokens, _ = tok(np.array([[332.5, 0.25], [100, 258.5], [16.5, 500]]), shuffle=False)
    assert tokens == [1000, 998, 0, 300, 500, 1001]
    assert tok.decode(torch.tensor([*tokens, 1002])).tolist() == [[332.6666564941406, 0], [100, 258.7587585449219]]


def test_integers_work_and_the_input_is_left_alone(tok):
    for points in (np.array([[100, 50]]), np.array([[100.0, 50.0]])):
        assert tok(points)[0] == tok(points)[0] == [224, 100, 50, 225]


def test_a_coordinate_never_becomes_a_special_id(tok):
    assert tok(np.array([[225.0, 226], [227, -1]]), shuffle=False)[0] == [224, 223, 223, 223, 0, 225]


@pytest.mark.parametrize(("points", "message"), [([[np.nan, 1]], "NaN"), ([[1, 2, 2]], "shape")])
def test_bad_points_are_refused(tok, points, message):
    with pytest.raises(ValueError, match=message):
        tok(np.array(points))


def test_decoding(tok):
    assert tok.decode(torch.tensor(tok(np.zeros((0, 2)))[0])).shape == (0, 2)
    assert tok.decode([224, 0, 223, 226, 225]).tolist() == [[0, 224]]
    assert tok.decode([224, 0, 223, 5, 225], errors="skip").tolist() == [[0, 224]]
    with pytest.raises(DecodeError, match="got BOS"):
        tok.decode([224, 0, 224, 225])


def test_the_debug_order_is_an_argument():
    assert compat.Tokenizer(1, 9, 9, 9, debug=True)(np.zeros((3, 2)))[1].tolist() == [2, 1, 0]


def test_it_goes_wherever_a_tokenizer_does(tok, tmp_path):
    points = p2s.Objects(points=[[10, 20], [200, 113]], width=224, height=224)
    ids = torch.tensor([tok(points.points, shuffle=False)[0]])
    assert tok.encode(points).ids.tolist() == ids[0].tolist()
    assert tok.decode(ids[0], width=224, height=224).points.tolist() == tok.decode(ids[0]).tolist()
    assert p2s.round_trip(tok, [points]).max_error_px < 0.51

    embedding = TokenEmbedding(tok, 16)
    logits = embedding.logits(embedding(ids[:, :-1]), ids[:, :-1])
    assert token_loss(logits, ids[:, 1:], torch.ones(1, 5), tok=tok, soft_bins=1.0).isfinite()
    assert len(p2s.decode_scored(tok, ids, logits, width=224, height=224)[0].scores) == 2
    assert p2s.LogitsProcessor(tok, max_new_tokens=9)(ids[:, :2], logits[:, 1])[0, tok.EOS_code].isneginf()

    tok.save_pretrained(tmp_path)
    assert compat.Tokenizer.from_pretrained(tmp_path).vocab == tok.vocab


def test_a_pickle_keeps_every_setting():
    tok = compat.Tokenizer(3, 9, 8, 4, max_len=2, debug=True)
    copy = pickle.loads(pickle.dumps(tok))
    assert (copy.num_classes, copy.vocab_size) == (3, 12)
    assert copy(np.array([[8, 1], [2, 4], [0, 0]]))[0] == [9, 2, 8, 8, 2, 10]
