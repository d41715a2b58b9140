import pytest
import torch
import torch.nn.functional as F

from pix2seq_tok import Box, Label, Point, Tokenizer, Vocab, presets
from pix2seq_tok.nn import TokenEmbedding, token_loss

TOK = Tokenizer([Box(), Label()], bins=64, num_classes=3)


def test_the_loss_is_weighted_cross_entropy():
    torch.manual_seed(0)
    logits, targets, weights = torch.randn(2, 5, 70), torch.randint(70, (2, 5)), torch.rand(2, 5)
    each = F.cross_entropy(logits.transpose(1, 2), targets, reduction="none")
    assert token_loss(logits, targets, weights).item() == pytest.approx(((each * weights).sum() / weights.sum()).item())
    assert token_loss(logits, targets, weights * 0) == 0


@pytest.mark.parametrize("target", [0, 30, 63, 64, 67])
def test_soft_targets_stay_among_the_coordinates(target):
    logits = torch.zeros(1, 1, 70, requires_grad=True)
    token_loss(logits, torch.tensor([[target]]), torch.ones(1, 1), tok=TOK, soft_bins=2).backward()
    taught = 1 / 70 - logits.grad[0, 0]  # the gradient is the softmax less the target
    gaussian = F.pad((-0.5 * ((torch.arange(64) - target) / 2) ** 2).softmax(0), (0, 6))
    assert torch.allclose(taught, gaussian if target < 64 else torch.eye(70)[target], atol=1e-4)


@pytest.mark.parametrize(("order", "cell"), [("xy", 1 * 8 + 6), ("yx", 6 * 8 + 1)])
def test_a_pair_of_tokens_points_at_its_place_in_the_image(order, cell):
    embedding = TokenEmbedding(Tokenizer([Point(order)], bins=64, vocab=Vocab(coord_start=5, bos=0, eos=1, pad=2)), 64)
    torch.nn.init.zeros_(embedding.learned.weight)
    pair = embedding(torch.tensor([[0, 5 + 51, 5 + 12]]))[0, 1:].sum(0)
    assert (embedding.image_positions(8, 8) @ pair).argmax() == cell


def test_the_last_step_alone_equals_the_whole_sequence():
    tok = presets.pix2seq_keypoints(count=2)
    embedding, ids = TokenEmbedding(tok, 16), torch.tensor([[12, 1001, 1002, 1003, 1004, 101, 41, 41, 1500]])
    hidden = embedding(ids)
    assert torch.equal(embedding(ids, -1), hidden[:, -1:])
    assert torch.allclose(embedding.logits(hidden[:, -1:], ids), embedding.logits(hidden, ids)[:, -1:], atol=1e-5)
    assert embedding.logits(hidden, ids).shape == (1, 9, tok.vocab_size)


def test_each_field_may_have_its_own_order_of_axes():
    embedding = TokenEmbedding(Tokenizer([Box("yxyx"), Point()], bins=9), 16)
    torch.nn.init.zeros_(embedding.learned.weight)
    on_y = embedding(torch.tensor([[9, 1, 2, 3, 4, 5, 6]]))[0, 1:, 8:].any(dim=1)
    assert on_y.tolist() == [True, False, True, False, False, True]
