"""Rotated boxes, polylines, holes, further categories and users' fields, as tokens."""

import inspect
import json
import pickle

import numpy as np
import pytest
import torch

import pix2seq_tok as p2s
from pix2seq_tok import Label, Objects, Polygon, Polyline, RotatedBox, Slot, Tokenizer, columns
from pix2seq_tok._base.jit import light_kernel
from pix2seq_tok.fields import Run
from pix2seq_tok.grammar import Repeat
from pix2seq_tok.nn import token_loss
from tests.support import LAYOUTS, ROOT, every_column

NEW = {
    "rotated": [RotatedBox(), Label()],
    "lines": [Polyline("yx"), Label(column="colour", classes=12)],
    "holes": [Polygon(holes=True), Label()],
    "holes without end": [Polygon(holes=True, end=False, separators=2, order="yx"), Label()],
    "all": [Label(column="colour", classes=12), Polyline(), RotatedBox(36), Polygon(holes=True), Label()],
}
SIZE = {"width": 80, "height": 60}


def tokenizer(name, bins=1000, **settings):
    return Tokenizer((NEW | LAYOUTS)[name], bins=bins, num_classes=4, **settings)


@pytest.mark.parametrize("name", NEW)
@pytest.mark.parametrize("seed", range(4))
def test_round_trip(name, seed):
    tok, objects = tokenizer(name), every_column(seed, 5)
    ids = tok.encode(objects).ids
    back = tok.decode(ids, width=objects.width, height=objects.height)
    assert tok.encode(back).ids.tolist() == ids.tolist()
    for column, found in back.geometry().items():
        assert found.errors(objects.column(column))[0].max() < (12 if name == "all" else 3)
    if back.holes is not None:
        assert [list(map(len, holes)) for holes in back.holes] == [list(map(len, holes)) for holes in objects.holes]
    if hasattr(back, "colour"):
        assert back.colour.tolist() == objects.colour.tolist()
    assert tok.decode([tok.bos_id, tok.eos_id], **SIZE) == back[:0].replace(**SIZE)


def test_the_ids_of_the_new_fields():
    def ids(layout, **given):
        return Tokenizer(layout, bins=101).encode(Objects(**given, **SIZE)).ids.tolist()[1:-1]

    assert ids([RotatedBox()], rotated_boxes=[[40, 15, 10, 30, np.radians(-60)]]) == [50, 25, 30, 10, 104 + 90 + 30]
    assert ids([Polyline()], polylines=[[(8, 6), (80, 0)]]) == [10, 10, 100, 0, 104]
    outline, hole = [(0, 0), (80, 0), (0, 60)], [(8, 6), (16, 6), (8, 12)]
    assert ids([Polygon(holes=True)], polygons=[[outline]], holes=[[hole]])[6:] == [106, 10, 10, 20, 10, 10, 20, 105]
    assert ids([Label(column="colour", classes=3)], colour=columns.Categories([2])) == [106]


@pytest.mark.parametrize("angle_bins", [180, 90, 45, 7])
@pytest.mark.parametrize("sides", [(30, 10), (20, 20), (20.001, 20)])
def test_a_rectangle_has_one_spelling(angle_bins, sides):
    tok = Tokenizer([RotatedBox(angle_bins)], bins=101)
    for angle in np.radians(np.arange(-90, 90, 1.5)):
        boxes = [[40, 30, *sides[:: 1 - turns % 2 * 2], angle + turns * np.pi / 2] for turns in range(-2, 4)]
        records = tok.encode(Objects(rotated_boxes=boxes, **SIZE)).ids[1:-1].reshape(-1, 5)
        assert len(np.unique(records, axis=0)) == 1, np.degrees(angle)
        back = tok.decode([*records[0], tok.eos_id], **SIZE).column("rotated_boxes")
        assert back.errors(columns.RotatedBoxes(boxes[:1]))[0].max() < 0.5 + 16 * np.pi / 2 / angle_bins


def test_a_side_may_be_longer_than_the_image_is_high_or_wide():
    tok, ship = tokenizer("rotated"), Objects(rotated_boxes=[[40, 30, 2, 95, -0.93]], labels=[0], **SIZE)
    encoded = tok.encode(ship)
    assert encoded.clipped == 0 and tok.decode(encoded.ids, **SIZE).rotated_boxes[0, 2] == pytest.approx(95, abs=0.06)


def test_soft_targets_of_an_angle_wrap_round():
    tok = tokenizer("rotated", bins=20)
    angles, logits = tok.slots[5].ids, torch.zeros(1, 1, tok.vocab_size, requires_grad=True)
    token_loss(logits, torch.tensor([[angles[0]]]), torch.ones(1, 1), tok=tok, soft_bins=1).backward()
    taught = 1 / tok.vocab_size - logits.grad[0, 0]
    assert taught[angles[-1]] == pytest.approx(taught[angles[1]]) and taught[angles[1]] > 0.2
    assert taught[angles.start :].sum() == pytest.approx(1, abs=1e-4)


def test_lines_are_ordered_by_length():
    lines = Objects(polylines=[[(0, 0), (9, 9)], [(0, 5), (50, 5)]], **SIZE)
    assert Tokenizer([Polyline()], bins=9).encode(lines, order="area").index.tolist() == [1, 0]


def test_options_reach_lines_and_holes():
    objects, tok = every_column(0, 6), tokenizer("all")
    ids = tok.encode(objects, max_vertices=3).ids
    for found, line in zip(tok.decode(ids, width=objects.width, height=objects.height).polylines, objects.polylines):  # noqa: B905
        assert len(found) == min(len(line), 3) and np.abs(found[[0, -1]] - line[[0, -1]]).max() < 1
    back = tok.decode(tok.encode(objects, winding="counterclockwise", max_vertices=9).ids, **SIZE).column("polygons")
    assert back.values.signed_areas().max() < 0 < back.holes().signed_areas().min()
    assert (np.diff(back.values.vertex_bounds) + np.diff(back.holes().vertex_bounds)).max() == 9


@pytest.mark.parametrize("name", NEW)
@pytest.mark.parametrize("least", [0, 2])
def test_whatever_the_grammar_allows_decodes(name, least):
    tok, steps = tokenizer(name, bins=8), 60
    logits = torch.randn(32, steps, tok.vocab_size, generator=torch.Generator().manual_seed(0))
    logits[..., tok.bins :] += 1
    grammar, ids = p2s.LogitsProcessor(tok, max_new_tokens=steps, min_objects=least), torch.full((32, 1), tok.bos_id)
    for step in range(steps):
        ids = torch.cat([ids, grammar(ids, logits[:, step]).argmax(1, keepdim=True)], 1)
    counts = [len(found) for found in p2s.decode_scored(tok, ids, logits, errors="raise", **SIZE)]
    assert min(counts) >= least and max(counts) > 1


def test_a_further_category_is_not_the_label_in_scores_weights_or_errors():
    tok, objects = tokenizer("all"), every_column(1, 2)
    batch = p2s.training_batch(tok, [objects], seeds=[0], order="given", weights={"colour": 0.5})
    assert (batch.weights == 0.5).sum() == 2 and batch.weights[0, 0] == 0.5
    [found] = p2s.decode_scored(tok, batch.ids, 9 * np.eye(tok.vocab_size)[batch.targets], **SIZE)
    assert (found.labels.tolist(), found.colour.tolist()) == (objects.labels.tolist(), objects.colour.tolist())
    with pytest.raises(ValueError, match="object 1: colour 12 is outside 0-11"):
        tok.encode(objects.replace(colour=[0, 12]))


@pytest.mark.parametrize("name", NEW)
def test_a_new_layout_is_saved_as_version_2(name, tmp_path):
    tok = tokenizer(name)
    tok.save(tmp_path / "tok.json")
    assert json.loads((tmp_path / "tok.json").read_text())["version"] == 2
    assert Tokenizer.load(tmp_path / "tok.json") == pickle.loads(pickle.dumps(tok)) == tok


def test_the_second_file_format_still_opens():
    assert Tokenizer.load(ROOT / "tests/saved/tokenizer_v2.json") == tokenizer("all")


@pytest.mark.parametrize("name", [*NEW, "everything", "cxcywh"])
@pytest.mark.parametrize("quantizer", ["default", "pix2seq", "florence2"])
def test_the_first_objects_get_the_same_results_as_compiled_code_gives(name, quantizer, monkeypatch):
    tok, images = tokenizer(name, quantizer=quantizer), [every_column(seed) for seed in range(3)]

    def results(budget):
        monkeypatch.setattr(light_kernel, "budget", budget)
        batch = tok.encode_batch(images, order="random", truncation="random", max_objects=4, seeds=[1, 2**64 - 1, 3])
        found = tok.decode_batch(np.delete(batch.ids, 4, axis=1), width=641, height=333.3, errors="skip")
        return batch.ids.tolist(), found, [one.problems for one in found], tok.slots.walk(batch.ids).tolist()

    assert results(10**9) == results(0)


def test_options_are_checked_and_shown_in_signatures():
    assert inspect.signature(Tokenizer.encode).parameters["truncation"].default == "head"
    assert inspect.signature(p2s.training_batch).parameters["order"].default == "random"
    with pytest.raises(TypeError, match="'padding'"):
        tokenizer("boxes").encode(every_column(0), padding=9)


class Dashes(p2s.Field):
    """A field of any length, which writes the slots that it is told to."""

    column: str = "points"
    written: tuple[int, ...] = (0, 0, 1)

    def slots(self):
        return [Repeat([Slot.x("x")], least=2), Slot.token("end", "end")]

    def write(self, column, frames):
        count, length = len(column), len(self.written)
        return Run(np.repeat(column.values[:, 0], length), np.tile(self.written, count), np.arange(count + 1) * length)

    def read(self, values, frames):
        return columns.Points(values.values[values.offsets[:-1, None] + [0, 1]])


def test_a_field_of_ones_own_may_repeat_but_not_break_its_slots():
    dot = Objects(points=[[8, 0]], **SIZE)
    tok = Tokenizer([Dashes()], bins=11)
    assert tok.decode(tok.encode(dot).ids, **SIZE).points.tolist() == [[8, 8]]
    for written in ((0, 1), (0, 0), (0, 0, 7), (0, 0, 1, 0)):
        with pytest.raises(ValueError, match="object 0: Dashes.write gave slots that"):
            Tokenizer([Dashes(written=written)], bins=11).encode(dot)
