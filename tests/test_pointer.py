from contextlib import nullcontext
from typing import ClassVar

import pytest
import torch

import pix2seq_tok as p2s
from pix2seq_tok import Box, Keypoints, Label, Objects, Point, Polygon, Polyline, RotatedBox, Tokenizer, Vocab
from pix2seq_tok.nn import PointerHead, token_loss
from tests.support import ROOT


class Stripe(p2s.Field, tag="test.stripe", frozen=True):
    """A position with no partner, and a size."""

    column: ClassVar[str] = "points"

    def slots(self):
        return [p2s.Slot.y("level"), p2s.Slot.height("thickness")]

    def write(self, column, frames):
        return column.values[:, ::-1]

    def read(self, values, frames):
        return p2s.columns.Points(values[:, ::-1])


OBJECTS = Objects(
    boxes=[[4, 8, 30, 28], [40, 10, 60, 44]],
    points=[[10, 20], [50, 30]],
    keypoints=[[[5, 9], [20, 20]], [[0, 0], [55, 40]]],
    visibility=[[2, 2], [0, 2]],
    polygons=[
        [[(4, 8), (30, 8), (20, 28)]],
        [[(40, 10), (60, 10), (60, 20)], [(40, 30), (50, 30), (50, 44), (40, 44)]],
    ],
    polylines=[[(4, 8), (30, 28)], [(40, 10), (50, 20), (60, 44)]],
    rotated_boxes=[[17, 18, 20, 10, 0.3], [50, 27, 30, 8, -1]],
    labels=[0, 1],
    width=64,
    height=48,
)
LAYOUTS = {
    "corners": [Box("yxyx"), Label()],
    "label first": [Label(), Box("cxcywh")],
    "joints": [Keypoints(2), Label()],
    "rings": [Polygon(), Label()],
    "lines": [Box("xywh"), Polyline(), Label()],
    "rotated": [RotatedBox(angle_bins=12), Label()],
    "own": [Stripe(), Label()],
    "no positions": [Label()],
}


def still(tok, channels=1):
    """A head whose heat map is the first channel, and which has no other opinion."""
    head = PointerHead(tok, 8, channels)
    for layer in (head.query, head.dense, head.others):
        for parameter in layer.parameters():
            torch.nn.init.zeros_(parameter)
    head.dense.weight.data[0, 0] = 1
    return head


def hills(*places):
    """A map of 12 x 16 cells with a hill at each (x, y, height)."""
    y, x = torch.meshgrid((torch.arange(12) + 0.5) / 12, (torch.arange(16) + 0.5) / 16, indexing="ij")
    return torch.stack([top - 300 * ((x - a) ** 2 + (y - b) ** 2) for a, b, top in places]).amax(0)[None, None]


def greedy(head, features, ids, count):
    for _ in range(count):
        logits = head(torch.zeros(1, 1, 8), features, torch.tensor([ids]))[0, 0]
        bins = head.tok.slots[head.tok.slots.first_position[0]].ids
        ids = [*ids, bins.start + int(logits[bins.start : bins.stop].argmax())]
    return ids[-count:]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_step_alone_equals_the_whole_sequence(layout):
    torch.manual_seed(0)
    tok = Tokenizer(LAYOUTS[layout], bins=37, num_classes=2)
    head, batch = (
        PointerHead(tok, 8, channels=5),
        p2s.training_batch(tok, [OBJECTS, OBJECTS[:1], OBJECTS[:0]], seeds=range(3)),
    )
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    ids, targets, weights = map(torch.from_numpy, (batch.inputs, batch.targets, batch.weights))
    hidden, features = torch.randn(*ids.shape, 8), torch.randn(3, 5, 6, 7, requires_grad=True)
    whole, seen = head(hidden, features, ids), head.glimpse(features, ids)
    assert whole.shape == (*ids.shape, tok.vocab_size)
    for step in range(ids.shape[1]):
        here, so_far = slice(step, step + 1), ids[:, : step + 1]
        torch.testing.assert_close(head(hidden[:, here], features, so_far), whole[:, here], atol=1e-3, rtol=1e-4)
        torch.testing.assert_close(head.glimpse(features, so_far, -1), seen[:, here])
    (token_loss(whole, targets, weights) + head.heat_loss(features, ids)).backward()
    assert features.grad.isfinite().all() and features.grad.any()


@pytest.mark.parametrize("bins", [33, 1001])
@pytest.mark.parametrize("order", ["xy", "yx"])
def test_it_points_between_cells_and_then_at_the_next_object(order, bins):
    tok = Tokenizer([Point(order)], bins=bins, vocab=Vocab(coord_start=5, bos=0, eos=1, pad=2))
    ids = greedy(still(tok), hills((0.25, 0.69, 3), (0.81, 0.28, 2)), [0], 4)
    found = tok.decode([0, *ids, 1], width=1, height=1).points
    assert found.ravel().tolist() == pytest.approx([0.25, 0.69, 0.81, 0.28], abs=0.5 / (bins - 1) + 0.004)


def test_a_second_coordinate_follows_the_first():
    tok = Tokenizer([Point()], bins=101)
    assert greedy(still(tok), hills((0.25, 0.69, 3), (0.81, 0.28, 2)), [tok.bos_id, 81], 1) == [28]


def test_a_position_without_a_partner_points_along_its_axis():
    tok = Tokenizer([Stripe()], bins=101)
    head, features = still(tok), hills((0.25, 0.69, 3), (0.81, 0.28, 2), (0.6, 0.69, 3))
    assert greedy(head, features, [tok.bos_id], 1) == [69]
    assert greedy(head, features, [tok.bos_id, 69, 5], 1) == [28]


@pytest.mark.parametrize("layout", ["corners", "joints", "rings", "lines"])
def test_only_first_positions_are_kept_from_repeating(layout):
    torch.manual_seed(0)
    tok = Tokenizer(LAYOUTS[layout], bins=37, num_classes=2)
    head, ids = PointerHead(tok, 8), torch.from_numpy(tok.encode(Objects.concat([OBJECTS[:1]] * 2)).ids)[None, :-1]
    arguments = torch.randn(*ids.shape, 8), torch.randn(1, 8, 6, 7), ids
    before = head(*arguments)
    head.log_penalty.data += 1
    changed = (head(*arguments) != before).any(-1)[0]
    first = torch.isin(tok.slots.upcoming(ids)[0], torch.tensor(tok.slots.first_position))
    assert changed.tolist() == [False, False, *first[2:].tolist()]


def test_a_repeat_scores_nothing_within_its_objects_size():
    tok = Tokenizer([Box("cxcywh")], bins=101)
    head, features = still(tok), torch.full((2, 1, 24, 24), 9.0)
    ids = torch.tensor([[tok.bos_id, 40, 50, size, size, 48, 50, size, size] for size in (80, 8)])
    (first, repeat), (_, neighbour) = head.scores(features, ids).tolist()
    assert first > 0.99 and repeat < 0.05 and neighbour > 0.75


def test_the_heat_loss_teaches_where_objects_remain():
    tok = Tokenizer([Box("cxcywh")], bins=101)
    head, features = still(tok), torch.zeros(1, 1, 10, 10, requires_grad=True)
    ids = torch.tensor([[tok.bos_id, 25, 65, 20, 20, 75, 35, 40, 40]])
    optimizer = torch.optim.Adam([features], lr=0.3)
    for _ in range(60):
        optimizer.zero_grad()
        head.heat_loss(features, ids).backward()
        optimizer.step()
    assert head.scores(features, ids).min() > 0.8
    assert head.remaining(features, ids[:, :5]) > 0.8 and head.remaining(features, ids) < 0.1


def test_half_precision_keeps_the_bins_apart():
    tok = Tokenizer([Point()], bins=1001)
    with torch.autocast("cpu", torch.bfloat16):
        assert greedy(still(tok), hills((0.253, 0.697, 3)), [tok.bos_id], 2) == pytest.approx([253, 697], abs=2)


def test_dropout_hides_only_the_maps_of_later_positions_and_only_in_training():
    torch.manual_seed(0)
    tok = Tokenizer(LAYOUTS["corners"], bins=37, num_classes=2)
    head, ids = PointerHead(tok, 8, dropout=0.999), torch.from_numpy(tok.encode(OBJECTS).ids)[None, :-1]
    arguments = torch.randn(*ids.shape, 8), torch.randn(1, 8, 6, 7), ids
    seeing = head.eval()(*arguments)
    assert torch.equal(head(*arguments), seeing)
    changed = (head.train()(*arguments) != seeing).any(-1)[0]
    assert changed.tolist() == [False, False, True, True, False] * 2 + [False]
    with pytest.raises(ValueError, match="below 1, got 1"):
        PointerHead(tok, 8, dropout=1)


def test_the_cells_votes_find_the_middle_of_a_flat_object():
    tok = Tokenizer([Point()], bins=101)
    head = still(tok, channels=3)
    head.dense.weight.data[3:, 1:] = torch.eye(2)
    y, x = torch.meshgrid((torch.arange(12) + 0.5) / 12, (torch.arange(16) + 0.5) / 16, indexing="ij")
    size = head.dense.cells(torch.zeros(1, 3, 1, 1)).sizes[0, 0, 0].item()
    features = torch.stack([torch.zeros_like(x), 8 * (0.72 - x) / size, 8 * (0.29 - y) / size])[None]
    assert greedy(head, features, [tok.bos_id], 2) == pytest.approx([72, 29], abs=2)


class Training(torch.nn.Module):
    def __init__(self, tok):
        super().__init__()
        self.head = PointerHead(tok, 8, 5)

    def forward(self, features, ids):
        return self.head(self.head.glimpse(features, ids), features, ids), self.head.heat_loss(features, ids)


def test_it_compiles_as_one_graph_and_exports_for_any_length():
    tok = Tokenizer([Box("cxcywh"), Label(), Polygon()], bins=37, num_classes=2)
    module, features = Training(tok).eval(), torch.randn(2, 5, 6, 7)
    ids = torch.from_numpy(tok.encode_batch([OBJECTS, OBJECTS[:1]]).ids)
    compiled = torch.compile(module, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(features, ids), module(features, ids))
    shapes = (None, {1: torch.export.Dim("length", min=2, max=500)})
    exported = torch.export.export(module, (features, ids[:, :9].contiguous()), dynamic_shapes=shapes).module()
    torch.testing.assert_close(exported(features, ids), module(features, ids))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_never_waits_for_the_device(layout, monkeypatch):
    """The meta device holds no values, so reading any of them back raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which that device lacks
    module = Training(Tokenizer(LAYOUTS[layout], bins=37, num_classes=2)).to("meta")
    features = torch.zeros(2, 5, 6, 7, device="meta")
    ids = torch.zeros(2, 9, dtype=torch.long, device="meta")
    logits, heat_loss = module(features, ids)
    assert logits.is_meta and heat_loss.is_meta


def test_a_head_that_was_pickled_by_the_last_release_gives_the_same_answers():
    saved = torch.load(ROOT / "tests/saved/pointer_head_v2.pt", weights_only=False)
    head, features, ids = saved["head"], saved["features"], saved["ids"]
    torch.testing.assert_close(head.glimpse(features, ids), saved["glimpse"], atol=1e-4, rtol=1e-4)
    chances = head(saved["hidden"], features, ids).softmax(-1)
    # A pair's first coordinate is now summed over the other axis before it is interpolated, and not after.
    slots = head.slots.upcoming(ids)
    begins_pair = head.is_position[slots] & ~head.is_second[slots]
    errors = (chances - saved["logits"].softmax(-1)).abs().amax(-1)
    assert errors[~begins_pair].max() < 1e-4 and errors[begins_pair].max() < 0.05
