import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from pix2seq_tok import Box, Label, LogitsProcessor, Point, Polygon, Tokenizer, decode_scored, generate, presets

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


def searched(seed, sharpness, steps, **search):
    """What a random GPT-2 generates for two prompts, and the objects scored by a pass over those sequences."""
    torch.manual_seed(seed)
    special = {"bos_token_id": TOK.bos_id, "eos_token_id": TOK.eos_id, "pad_token_id": TOK.pad_id}
    config = GPT2Config(vocab_size=16, n_embd=16, n_layer=1, n_head=2, initializer_range=sharpness, **special)
    model = GPT2LMHeadModel(config).eval()
    out = model.generate(
        torch.tensor([[1, TOK.bos_id], [2, TOK.bos_id]]),
        max_new_tokens=steps,
        logits_processor=[LogitsProcessor(TOK, max_new_tokens=steps, min_objects=2)],
        output_logits=True,
        return_dict_in_generate=True,
        **search,
    )
    ids = out.sequences[:, 1:]
    return ids, out, decode_scored(TOK, ids, model(out.sequences[:, :-1]).logits[:, 1:], **SIZE)


def assert_same(rows, expected):
    for row, other in zip(rows, expected, strict=True):
        assert row.replace(scores=None) == other.replace(scores=None)
        assert row.scores == pytest.approx(other.scores, abs=1e-4)


@pytest.mark.parametrize(("beams", "returned"), [(2, 2), (4, 4), (3, 1)])
@pytest.mark.parametrize("sharpness", [0.02, 0.7])
def test_beam_search_is_scored_by_its_indices_and_refused_without(beams, returned, sharpness):
    ids, out, expected = searched(0, sharpness, 16, num_beams=beams, num_return_sequences=returned)
    assert_same(decode_scored(TOK, ids, out.logits, beam_indices=out.beam_indices, **SIZE), expected)
    with pytest.raises(ValueError, match="beam_indices"):
        decode_scored(TOK, ids, out.logits, **SIZE)


def test_beams_that_share_no_token_are_noticed_when_they_change_rows():
    ids = torch.tensor([[10, 1, 1, 2, 2, 13, 11], [10, 3, 3, 4, 4, 14, 11]])
    logits = 9.0 * torch.nn.functional.one_hot(ids[:, 1:], 16)
    logits[:, 0] = logits[:, 0].sum(0)
    assert len(decode_scored(TOK, ids, logits.unbind(1), **SIZE)) == 2
    with pytest.raises(ValueError, match="beams that changed rows"):
        decode_scored(TOK, ids, logits.flip(0).unbind(1), **SIZE)


@pytest.mark.parametrize("sharpness", [0.02, 0.7])
def test_several_samples_of_one_prompt_are_not_taken_for_beams(sharpness):
    ids, out, expected = searched(1, sharpness, 16, do_sample=True, num_return_sequences=12)
    assert_same(decode_scored(TOK, ids, out.logits, **SIZE), expected)


class Recorder:
    """A decoder's step with random logits, which keeps what it was given and what it gave."""

    def __init__(self, width):
        self.width = width
        self.generator = torch.Generator().manual_seed(0)
        self.logits = []

    def __call__(self, ids):
        assert not torch.is_grad_enabled()
        self.ids = ids
        self.logits.append(2 * torch.randn(len(ids), self.width, generator=self.generator))
        return self.logits[-1]


@pytest.mark.parametrize("tok", [TOK, Tokenizer([Polygon()], bins=10)], ids=["labels", "no labels"])
@pytest.mark.parametrize("sampling", [{}, {"temperature": 1.5, "top_p": 0.9, "seed": 3}])
def test_generate_gives_what_decode_scored_does(tok, sampling):
    step = Recorder(tok.vocab_size + 2)
    rows = generate(tok, step, 5, max_new_tokens=30, min_objects=2, **SIZE, **sampling)
    ids = torch.nn.functional.pad(step.ids, (0, 1), value=tok.eos_id)
    assert_same(rows, decode_scored(tok, ids, torch.stack(step.logits, 1), errors="raise", **SIZE))
    assert min(map(len, rows)) >= 2


def test_sampling_follows_the_seed_the_temperature_and_top_p():
    tok = Tokenizer([Point()], bins=3, single=True)
    logits = torch.tensor([0.6, 0.3, 0.1, 0, 0, 0]).log()

    def shares(**options):
        step = lambda ids: logits.expand(len(ids), ids.shape[1], -1)  # noqa: E731
        rows = generate(tok, step, 1000, width=2, height=2, max_new_tokens=3, **options)
        return np.bincount(np.ravel([row.points for row in rows]).astype(int), minlength=3) / 2000

    assert shares().tolist() == [1, 0, 0]
    assert shares(temperature=1, seed=0) == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert shares(temperature=0.5, seed=0) == pytest.approx(np.array([36, 9, 1]) / 46, abs=0.03)
    assert shares(temperature=1, top_p=0.8, seed=0) == pytest.approx([2 / 3, 1 / 3, 0], abs=0.03)
    assert shares(temperature=1, seed=0).tolist() == shares(temperature=1, seed=0).tolist()
    assert shares(temperature=1, seed=0).tolist() != shares(temperature=1, seed=1).tolist()


def test_generate_keeps_what_a_prompt_gives_of_an_object():
    tok = presets.pix2seq_keypoints(count=2)
    step = Recorder(tok.vocab_size)
    start = np.array([[7, tok.eos_id, tok.bos_id, 1000, 1000, 1999, 1999, 105]])
    [person] = generate(tok, step, start, max_new_tokens=5, **SIZE)
    assert (person.boxes.tolist(), person.labels.tolist()) == ([[0, 0, 9, 9]], [5])
    joints = torch.stack(step.logits[:4], 1).softmax(2).gather(2, step.ids[:, -4:, None])
    assert person.scores == pytest.approx([joints.mean().item()])


def test_generate_with_nothing_to_find():
    only_eos = lambda ids: torch.eye(16)[[TOK.eos_id] * len(ids)]  # noqa: E731
    assert [row.scores.shape for row in generate(TOK, only_eos, 2, max_new_tokens=9, **SIZE)] == [(0,), (0,)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temperature": 1.0}, "a seed"),
        ({"top_p": 0.5, "seed": 0}, "temperature above 0"),
        ({"start": [[1, 2]]}, "BOS"),
        ({"step": lambda ids: torch.full((1, 16), torch.nan)}, "diverged"),
        ({"step": lambda ids: torch.zeros(2, 16)}, r"for 1 rows, got \(2, 16\)"),
        ({"step": lambda ids: {"logits": torch.zeros(1, 16)}}, "got dict"),
        ({"step": lambda ids: torch.eye(16)[TOK.eos_id].expand(1, 9, 16)}, "9 steps for 1 ids"),
    ],
)
def test_generate_refuses(changes, message):
    with pytest.raises(ValueError, match=message):
        generate(TOK, **{"step": Recorder(16), "start": 1, "max_new_tokens": 9, **SIZE} | changes)
