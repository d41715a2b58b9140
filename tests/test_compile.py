"""The loss, the embedding and the grammar under torch.compile and torch.export."""

import pickle

import pytest
import torch

from pix2seq_tok import Box, Label, LogitsProcessor, Polygon, RotatedBox, Tokenizer
from pix2seq_tok.nn import TokenEmbedding, token_loss


class Parts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tok = Tokenizer([Box(), Polygon(), RotatedBox(4), Label()], bins=6, num_classes=2)
        self.embedding = TokenEmbedding(self.tok, 8)
        self.grammar = LogitsProcessor(self.tok, max_new_tokens=90, min_objects=1, max_vertices=4, max_repeats=1)

    def forward(self, ids):
        logits = self.embedding.logits(self.embedding(ids), ids)
        loss = token_loss(logits, ids, torch.ones_like(ids), tok=self.tok, soft_bins=1.0)
        return loss, self.grammar(ids, logits[:, -1])


def sequences(parts, length):
    """Random ids under a grammar of their own, so that the one under test is called first when it is compiled."""
    tok = pickle.loads(pickle.dumps(parts.tok))
    grammar = LogitsProcessor(tok, max_new_tokens=90, min_objects=3)
    generator = torch.Generator().manual_seed(length)
    ids = torch.full((3, 1), tok.bos_id)
    while ids.shape[1] < length:
        scores = grammar(ids, torch.rand(3, tok.vocab_size, generator=generator))
        ids = torch.cat([ids, scores.argmax(1, keepdim=True)], 1)
    return ids


def test_they_compile_as_one_graph_from_the_first_call():
    parts = Parts()
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    compiled = torch.compile(parts, backend=backend, fullgraph=True)
    ids = sequences(parts, 13)
    first = compiled(ids)
    compiled(ids)
    assert len(graphs) == 1
    torch.testing.assert_close(first, parts(ids))


def test_they_export_for_any_length_and_leave_nothing_behind():
    parts = Parts()
    slots_before = pickle.dumps(parts.tok.slots)
    length = torch.export.Dim("length", min=2, max=64)
    exported = torch.export.export(parts, (sequences(parts, 5),), dynamic_shapes=({1: length},)).module()
    for count in (2, 13, 64):
        ids = sequences(parts, count)
        expected = parts(ids)
        assert {type(value) for value in expected} == {torch.Tensor}
        torch.testing.assert_close(exported(ids), expected)
    assert pickle.dumps(parts.tok.slots) == slots_before


@pytest.mark.parametrize("length", [1, 9])
def test_they_never_wait_for_the_device(length):
    """The meta device holds no values, so reading any of them back raises."""
    loss, scores = Parts().to("meta")(torch.zeros(3, length, dtype=torch.long, device="meta"))
    assert loss.is_meta and scores.is_meta
