import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pix2seq_tok import Objects, formats, metrics
from pix2seq_tok.metrics import Reward
from tests.formats.samples import FERRET, SHIKRA, SIZE, limits, read, sample, write

CASES = [
    *((name, None) for name in ("paligemma", "florence2", "florence2-ocr", "kosmos2", "qwen2.5-vl", "glm-4.5v")),
    *((name, None) for name in ("gemini", "molmo", "molmo2", "internvl", SHIKRA)),
    ("rex-omni", "points"),
]
# On a coarse grid, so that boxes often overlap, tie, repeat or have no area.
BOX = st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(0, 4), st.integers(2, 4), st.sampled_from("aab"))


def objects_of(rows, name, shape=None):
    boxes = np.array([(x, y, x + w, y + h) for x, y, w, h, _ in rows], float).reshape(-1, 4)
    points = (shape or formats.get(name).shapes[0]) == "points"
    geometry = {"points": 8 * boxes[:, 2:]} if points else {"boxes": 60 * boxes}
    return Objects(**geometry, texts=[row[4] for row in rows], **SIZE)


def rewards(name, truth, *answers):
    columns = {key: [value] * len(answers) for key, value in {"solution": truth, **SIZE}.items()}
    return Reward(name, **limits(name))(completions=list(answers), prompts=None, trainer_state=None, **columns)


@pytest.mark.parametrize(("name", "shape"), CASES, ids=str)
@settings(max_examples=30)
@given(true=st.lists(BOX, max_size=4), found=st.lists(BOX, max_size=4), data=st.data())
def test_only_better_objects_gain(name, shape, true, found, data):
    def text(rows):
        return write(objects_of(rows, name, shape), name)

    found = data.draw(st.sampled_from([found, true, true[1:], true[:1] + found]))
    truth, answer = text(true), text(found)
    best, plain = rewards(name, truth, truth, answer)
    assert 0 <= plain <= best == 1

    flood = found + [(x, y, w, 3, "a") for x in range(4) for y in (0, 1) for w in (1, 3)] + true
    drafted, unfinished, flooded = rewards(
        name, truth, f"<think>{truth}</think>{answer}", f"<think>{truth}", text(flood)
    )
    assert (drafted, unfinished, flooded) == (plain, 0, 0)

    if found:
        whole = text(true + found)
        tail = text([data.draw(BOX)])
        tail = tail[: data.draw(st.integers(1, len(tail) // 3))]
        assert max(rewards(name, truth, answer + tail, f"{answer}\n{tail}")) <= plain
        assert rewards(name, truth, whole)[0] < 1
        written = read(truth, name)
        if len(written) == len({(*one.texts, *one.extents()[0]) for one in written}):  # else a copy may be right
            copied = rewards(name, truth, text([*found, data.draw(st.sampled_from(found))]))[0]
            assert copied < plain or copied == plain == 0


@pytest.mark.parametrize("name", [*formats.NAMES, FERRET], ids=str)
@settings(max_examples=25)
@given(data=st.data())
def test_no_text_raises(name, data):
    truth = answer = write(sample(name), name)
    for _ in range(3):
        at, span = data.draw(st.integers(0, len(answer))), data.draw(st.integers(0, 9))
        junk = data.draw(st.sampled_from(["\ud800", "\0", "9" * 5000, "nan", "1e999", "-", *'<>{}[]"\\;,.\n٣']))
        answer = answer[:at] + junk + answer[at + span :]
    assert 0 <= rewards(name, truth, answer)[0] <= 1


def test_the_value():
    truth = Objects(boxes=[[0, 0, 100, 100], [200, 0, 300, 100]], texts=["owl", "fox"], width=1000, height=1000)
    owl = '{"bbox_2d": [0, 0, 100, 80], "label": "Owl"}'
    answers = [f"[{owl}]", f"[{owl}, [1, 2]]", f"[{owl.replace('80', '40')}]", f"[{owl.replace('Owl', 'fox')}]", "[]"]
    assert Reward("qwen3-vl")(answers, solution=[truth] * 5) == pytest.approx([1.6 / 3, 1.6 / 4, 0, 0, 0])
    assert Reward("qwen3-vl", iou=0.3)(answers[2:3], solution=[truth]) == pytest.approx([0.8 / 3])
    assert rewards("qwen3-vl", "[]", "[]", "", "No idea.", f"[{owl}]") == [1, 0, 0, 0]


@pytest.mark.parametrize("count", [6, 70])
def test_it_is_the_f1_of_match_weighted_by_overlap(count):
    rng, name = np.random.default_rng(0), "qwen3-vl"
    boxes = np.add([[64 * (i % 10), 60 * (i // 10)] * 2 for i in range(count)], (0, 0, 40, 40))
    truths, answers, expected = [], [], []
    for _ in range(8):
        truth = Objects(boxes=boxes, texts=rng.choice(["a", "b"], count), **SIZE)
        found = truth.replace(boxes=boxes + rng.uniform(0, 15, (count, 4)), texts=rng.choice(["a", "b"], count))[1:]
        truths.append(write(truth, name))
        answers.append(write(found, name))
        truth, found = read(truths[-1], name), read(answers[-1], name)
        result = metrics.match(truth, found)
        overlaps = truth[result.pairs[:, 0]].column("boxes").overlaps(found[result.pairs[:, 1]].column("boxes"))
        expected.append(result.f1 * overlaps.mean() if len(overlaps) else 0)
    assert max(expected) > 0.1
    assert Reward(name)(answers, solution=truths) == pytest.approx(expected)


def test_each_shape_is_judged_as_it_was_written():
    box, point, polygon = "<0><0><90><90>", "<45><45>", "<0><0><90><0><90><90><0><90>"
    texts = [f"<|box_start|>{body}<|box_end|>" for body in (f"{box},{point},{polygon}", box, f"{point},{polygon}")]
    assert rewards("rex-omni", texts[0], *texts) == pytest.approx([1, 0.5, 0.8])
    assert rewards("rex-omni", texts[1], *texts) == pytest.approx([0.5, 1, 0])


def test_conversations_and_special_tokens():
    truth = write(sample("paligemma"), "paligemma")
    said = [{"role": "assistant", "content": content} for content in (truth, [{"type": "text", "text": truth}], None)]
    reward = pickle.loads(pickle.dumps(Reward("paligemma")))
    assert reward([[message] for message in said] + [[]], suffix=[truth] * 4) == [1, 1, 0, 0]
    tokenizer = SimpleNamespace(
        decode=lambda ids, skip_special_tokens: "cat" if skip_special_tokens else f"{truth}<eos>"
    )
    assert Reward("paligemma", tokenizer=tokenizer)(["cat"], completion_ids=[[1]], solution=[truth]) == [1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Reward("gemini")(["[]"], answer=["[]"]), 'a column "solution"'),
        (lambda: Reward("gemini")(["[]"], solution="[]"), "one entry for each"),
        (lambda: Reward("gemini")(["[]"] * 2, solution=["[]", "cat"]), "completion 1 cannot be read"),
        (lambda: Reward(SHIKRA)([""], solution=[""]), '"width" and "height"'),
        (lambda: Reward("qwen2.5-vl"), "max_pixels"),
    ],
)
def test_a_wrong_setup_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_trl_calls_it_as_it_is(run, dataset, tmp_path):
    import datasets
    import trl
    from tokenizers import Tokenizer, models
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed

    run("export", dataset, "--format", "qwen3-vl", "--trainer", "trl", "--out", "train.jsonl")
    lines = datasets.load_dataset("json", data_files="train.jsonl", split="train", cache_dir=tmp_path / "cache")
    lines = lines.remove_columns("images").select([0])
    # Each word is a whole answer, so an untrained model is sometimes right.
    words = Tokenizer(models.WordLevel({"<eos>": 0, lines[0]["solution"]: 1, "no": 2}, "no"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<eos>", pad_token="<eos>", chat_template="no"
    )
    set_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=3, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0))
    sizes = {"per_device_train_batch_size": 16, "num_generations": 16, "max_completion_length": 1, "max_steps": 1}
    config = trl.GRPOConfig(tmp_path / "run", **sizes, use_cpu=True, bf16=False, logging_steps=1, save_strategy="no")
    trainer = trl.GRPOTrainer(model, Reward("qwen3-vl"), config, train_dataset=lines, processing_class=tokenizer)
    trainer.train()
    assert 0 < trainer.state.log_history[0]["rewards/Reward/mean"] < 1
