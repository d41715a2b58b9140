import numpy as np
import pytest
import torch

from pix2seq_tok import Box, Label, Point, Tokenizer, decode_scored

TOK = Tokenizer([Box(), Label()], bins=10, num_classes=2, noise=True)  # classes are 13 and 14, noise is 15
SIZE = {"width": 9, "height": 9}


def logits_with(ids, chances):
    """Logits whose softmax has `chances[position][id]`, and the rest on bin 0."""
    table = np.full((1, len(ids) - 1, TOK.vocab_size), 1e-12)
    for position, listed in chances.items():
        table[0, position - 1, list(listed)] = list(listed.values())
    table[..., 0] += 1 - table.sum(axis=-1)
    return torch.from_numpy(np.log(table))


def test_the_best_real_class_at_the_labels_own_step():
    ids = [10, 1, 1, 2, 2, 13, 3, 3, 4, 4, 15, 11]
    logits = logits_with(ids, {5: {13: 0.7, 14: 0.1}, 10: {13: 0.05, 14: 0.15, 15: 0.75}})
    [found] = decode_scored(TOK, [ids], logits, **SIZE)
    assert (found.labels.tolist(), found.scores) == ([0, 1], pytest.approx([0.7, 0.15]))


def test_scores_stay_with_their_objects_past_a_malformed_one():
    ids = [12, 10, 1, 1, 2, 13, 3, 3, 4, 4, 14, 11]
    [found] = decode_scored(TOK, torch.tensor([ids]), logits_with(ids, {5: {13: 0.9}, 10: {14: 0.4}}).half(), **SIZE)
    assert (found.boxes.tolist(), len(found.problems)) == ([[3, 3, 4, 4]], 1)
    assert found.scores == pytest.approx([0.4], abs=1e-3)


def test_without_a_label_the_score_is_the_mean_token_probability():
    ids = [10, 1, 2, 3, 4, 11]
    logits = logits_with(ids, {1: {1: 0.2}, 2: {2: 0.4}, 3: {3: 0.9}, 4: {4: 0.5}})
    assert decode_scored(Tokenizer([Point()], bins=10), [ids], logits, **SIZE)[0].scores == pytest.approx([0.3, 0.7])


def test_no_objects():
    assert decode_scored(TOK, [[10, 11]], logits_with([10, 11], {}), **SIZE)[0].scores.shape == (0,)


def test_logits_of_another_length_are_refused():
    with pytest.raises(ValueError, match=r"shape \(1, 6, at least 16\)"):
        decode_scored(TOK, [[10, 1, 1, 2, 2, 13, 11]], torch.zeros(1, 5, 16), **SIZE)
