import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, LogitsProcessorList

from pix2seq_tok import Box, Label, LogitsProcessor, Polygon, Polyline, Text, Tokenizer, presets
from tests.support import LAYOUTS, random_objects, tokenizer

SIZE = {"width": 9, "height": 9}


def generate(tok, steps, start=None, rows=60, dtype=torch.float32, **options):
    """Random choices among the tokens that are allowed, from a head wider than the vocabulary."""
    ids = torch.full((rows, 1), tok.bos_id) if start is None else start.expand(rows, -1)
    processor = LogitsProcessor(tok, max_new_tokens=steps, prompt_length=ids.shape[1], **options)
    generator = torch.Generator().manual_seed(steps)
    for _ in range(steps):
        scores = torch.rand(rows, tok.vocab_size + 3, generator=generator)
        scores[::2, tok.eos_id] = 0  # these rows would never end of their own accord
        ids = torch.cat([ids, processor(ids, scores.to(dtype)).argmax(1, keepdim=True)], 1)
    return ids


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("steps", [1, 6, 23, 58])
def test_every_random_generation_decodes_strictly(layout, steps):
    tok = tokenizer(layout, bins=8)
    ids = generate(tok, steps)
    rows = tok.decode_batch(ids, **SIZE)
    assert steps < 50 or min(map(len, rows[::2])) > 0
    for row in ids.tolist():
        assert set(row[row.index(tok.eos_id) + 1 :]) <= {tok.pad_id}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("spare", [0, 9])
def test_min_objects(layout, spare):
    tok = tokenizer(layout, bins=8)
    shortest = random_objects(0, 3, quads=True)
    steps = len(tok.encode(shortest, max_vertices=4 if layout == "quads" else 3).ids) - 1 + spare
    assert min(map(len, tok.decode_batch(generate(tok, steps, min_objects=3), **SIZE))) >= 3
    if not spare:
        with pytest.raises(ValueError, match="Raise max_new_tokens"):
            LogitsProcessor(tok, max_new_tokens=steps - 1, min_objects=3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_never_forbids_a_true_sequence(layout):
    tok = tokenizer(layout)
    ids = torch.from_numpy(tok.encode_batch([random_objects(s, quads=layout == "quads") for s in range(8)]).ids)
    processor = LogitsProcessor(tok, max_new_tokens=ids.shape[1] - 1)
    for length in torch.randperm(ids.shape[1] - 1, generator=torch.Generator().manual_seed(0)) + 1:  # it has no state
        scores = processor(ids[:, :length], torch.ones(8, tok.vocab_size))
        assert (scores.gather(1, ids[:, length, None]) == 1).all()


def test_box_maxima_follow_each_rows_own_minima():
    tok = Tokenizer([Box()], bins=8)
    scores = torch.zeros(2, tok.vocab_size)
    allowed = LogitsProcessor(tok, max_new_tokens=9)(torch.tensor([[8, 6, 0], [8, 2, 7]]), scores).isfinite()
    assert [row.nonzero().ravel().tolist() for row in allowed] == [[6, 7], [2, 3, 4, 5, 6, 7]]
    assert not scores.any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    tok = tokenizer("everything", bins=5000)
    assert any(tok.decode_batch(generate(tok, 40, dtype=dtype, rows=8), **SIZE))


@pytest.mark.parametrize("preset", [presets.pix2seq_keypoints, presets.pix2seq_polygons])
def test_a_box_as_the_start_of_the_object(preset):
    tok = preset()
    ids = generate(tok, 36, torch.tensor([[0, tok.bos_id, 1100, 1100, 1900, 1900, 101]]), rows=8)
    assert [len(row) for row in tok.decode_batch(ids, **SIZE)] == [1] * 8


def test_text_after_a_prompt(byte_text):
    tok = Tokenizer([Polygon(vertices=4), Text(byte_text)], bins=8, prompt=[Text(byte_text)])
    ids = generate(tok, 30, torch.from_numpy(tok.encode_prompts(["a cat"]).ids))
    assert min(len(row) for row in tok.decode_batch(ids, **SIZE)[::2]) > 0


@pytest.mark.parametrize("layout", ["boxes", "everything"])
def test_it_stays_on_the_device_and_reads_nothing_back(layout):
    """The meta device holds no values, so any synchronisation with the host raises."""
    tok = tokenizer(layout)
    ids, scores = torch.zeros(3, 9, dtype=torch.long, device="meta"), torch.zeros(3, 99, device="meta")
    assert LogitsProcessor(tok, max_new_tokens=99, prompt_length=2, min_objects=1, max_vertices=9, max_repeats=2)(
        ids, scores
    ).is_meta


@pytest.mark.parametrize("layout", ["boxes", "pose", "polygons"])
@pytest.mark.parametrize("search", [{}, {"do_sample": True}, {"num_beams": 4, "num_return_sequences": 4}])
def test_in_transformers(layout, search):
    tok = tokenizer(layout, bins=8)
    torch.manual_seed(0)
    special = {"bos_token_id": tok.bos_id, "eos_token_id": tok.eos_id, "pad_token_id": tok.pad_id}
    model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_embd=16, n_layer=1, n_head=2, **special)).eval()
    processors = LogitsProcessorList([LogitsProcessor(tok, max_new_tokens=30, min_objects=1)])
    ids = model.generate(torch.full((3, 1), tok.bos_id), max_new_tokens=30, logits_processor=processors, **search)
    assert all(tok.decode_batch(ids, **SIZE))


def test_a_head_narrower_than_the_vocabulary_is_refused():
    processor = LogitsProcessor(Tokenizer([Box(), Label()], bins=8, num_classes=2), max_new_tokens=9)
    with pytest.raises(ValueError, match="12 ids, but the tokenizer has 13"):
        processor(torch.tensor([[8]]), torch.zeros(1, 12))


def stuck(tok, favourites, steps=60, **options):
    """What a decoder writes that wants these ids over and over, and otherwise the lowest id that is allowed."""
    ids = torch.tensor([[tok.bos_id]])
    processor = LogitsProcessor(tok, max_new_tokens=steps, **options)
    while ids[0, -1] != tok.eos_id:
        scores = -torch.arange(tok.vocab_size).float()[None]
        scores[0, favourites[(ids.shape[1] - 1) % len(favourites)]] = 1
        ids = torch.cat([ids, processor(ids, scores).argmax(1, keepdim=True)], 1)
    return tok.decode(ids[0], **SIZE), ids[0, 1:-1].tolist()


@pytest.mark.parametrize(
    "layout", [[Polygon(holes=True)], [Box(), Polygon(separators=2, end=False), Label()], [Label(), Polygon(end=False)]]
)
def test_max_vertices_limits_each_ring_and_nothing_else(layout):
    tok = Tokenizer(layout, bins=30, num_classes=2)
    rows = tok.decode_batch(generate(tok, 70, max_vertices=5, min_objects=2), **SIZE)
    lengths = [len(ring) for row in rows for rings in row.polygons for ring in rings]
    assert max(lengths) == 5
    assert min(map(len, rows)) >= 2


def test_max_vertices_limits_lines_and_spares_fixed_shapes():
    tok = Tokenizer([Polygon(vertices=4), Polyline()], bins=30)
    rows = tok.decode_batch(generate(tok, 40, max_vertices=2), **SIZE)
    assert {len(line) for row in rows for line in row.polylines} == {2}
    with pytest.raises(ValueError, match="max_vertices must be at least 3"):
        LogitsProcessor(tokenizer("polygons"), max_new_tokens=9, max_vertices=2)


@pytest.mark.parametrize(("repeats", "vertices"), [(1, 4), (2, 7)])
def test_a_ring_closes_when_it_keeps_coming_back_to_a_vertex(repeats, vertices):
    tok = Tokenizer([Polyline()], bins=9, single=True)
    # The pair (1, 1) also stands across two vertices, where it is no repeat.
    _, ids = stuck(tok, [1, 1, 2, 1, 1, 3], max_repeats=repeats)
    assert len(ids) == 2 * vertices + 1


@pytest.mark.parametrize(("options", "count"), [({"max_repeats": 1}, 3), ({"max_repeats": 2}, 5), ({}, 11)])
def test_a_row_ends_when_it_keeps_writing_one_object(options, count):
    tok = Tokenizer([Box(), Label()], bins=9, num_classes=2)
    found, _ = stuck(tok, [1, 2, 3, 4, 12, 0, 2, 3, 4, 12], **options)
    assert len(found) == count


def test_only_a_whole_record_is_a_repeat_and_min_objects_comes_first():
    tok = Tokenizer([Label(), Polygon(end=False)], bins=9, num_classes=1)
    triangle = [12, 1, 1, 5, 1, 5, 5]
    assert len(stuck(tok, [*triangle, 1, 5, *triangle], max_repeats=1)[0]) == 3
    assert len(stuck(tok, triangle, max_repeats=1, min_objects=4)[0]) == 4


@pytest.mark.parametrize("layout", ["boxes", "polygons"])
@pytest.mark.parametrize("ending", ["bos", "text"])
def test_a_prompt_is_found_without_prompt_length(layout, ending):
    tok = tokenizer(layout, bins=8)
    foreign = tok.vocab_size + 1
    prompt = [tok.pad_id, foreign, 3, tok.eos_id, *[foreign] * 30, tok.bos_id if ending == "bos" else foreign]
    told = generate(tok, 24, torch.tensor([prompt]), rows=6, min_objects=2)
    processor = LogitsProcessor(tok, max_new_tokens=24, min_objects=2)
    exact = LogitsProcessor(tok, max_new_tokens=24, min_objects=2, prompt_length=len(prompt))
    scores = torch.zeros(6, tok.vocab_size)
    for length in range(len(prompt), told.shape[1]):
        assert torch.equal(processor(told[:, :length], scores), exact(told[:, :length], scores))
    assert min(map(len, tok.decode_batch(told[:, len(prompt) :], **SIZE))) >= 2
