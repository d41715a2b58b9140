import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pix2seq_tok as p2s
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


def in_json(*shapes, label="cat"):
    keys = {2: "point_2d", 4: "bbox_2d"}
    return json.dumps([{keys[len(shape)]: shape} | ({"label": label} if label else {}) for shape in shapes])


@pytest.mark.parametrize(("name", "shape"), CASES, ids=str)
@settings(max_examples=12)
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
@settings(max_examples=12)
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
    owl = in_json([0, 0, 100, 80], label="Owl")
    answers = [owl, owl[:-1] + ",[1,2]]", owl.replace("Owl", "elk"), "[]"]
    assert Reward("qwen3-vl")(answers, solution=[truth] * 4) == pytest.approx([1.6 / 3, 1.6 / 4, 0, 0], rel=0.005)

    low = [owl.replace("80", "40")]
    nearness = 1 - 60 / 2000
    miss = 0.4**2 / 0.5 + 0.1 * nearness * (0.5 - 0.4**2 / 0.5)
    assert Reward("qwen3-vl")(low, solution=[truth]) == pytest.approx([2 * miss / 3])
    assert Reward("qwen3-vl", iou=0.3)(low, solution=[truth]) == pytest.approx([0.8 / 3])
    assert rewards("qwen3-vl", "[]", "[]", "", "<|im_end|>", "No idea.", owl) == [1, 0, 0, 0, 0]
    assert rewards("paligemma", "", "", "<eos>", "No idea.") == [1, 1, 0]


RING = np.array([(40.0, 40), (120, 50), (110, 130), (50, 100)])
GEOMETRY = {
    "boxes": (p2s.Box(), lambda ring: [*ring.min(0), *ring.max(0)]),
    "points": (p2s.Point(), lambda ring: ring[0]),
    "polygons": (p2s.Polygon(), lambda ring: [ring]),
    "polylines": (p2s.Polyline(), lambda ring: ring),
    "keypoints": (p2s.Keypoints(4), lambda ring: ring),
    "rotated_boxes": (p2s.RotatedBox(), lambda ring: [*ring.mean(0), 80, 40, 0.5]),
}


@pytest.mark.parametrize("column", GEOMETRY)
def test_it_rises_all_the_way_for_every_geometry_of_a_tokenizer(column):
    field, shape_of = GEOMETRY[column]
    tok = p2s.Tokenizer([field, p2s.Label()], bins=1001, num_classes=2)

    def placed(shift, label=1):
        return Objects(**{column: [shape_of(RING + shift)]}, labels=[label], width=1000, height=1000)

    shifts = [850, 600, 300, 150, 90, 60, 40, 25, 15, 8, 3, 0]
    answers = [formats.to_text(placed(0, label=0), tok)] + [formats.to_text(placed(shift), tok) for shift in shifts]
    for truth in (placed(0), answers[-1]):
        values = Reward(tok)(answers, solution=[truth] * len(answers))
        assert (values[0], values[-1]) == (0, 1)
        assert (np.diff(values) > 0).all()


def test_it_rises_towards_a_true_object_that_is_still_free():
    first, second = [100, 100, 200, 200], [800, 100, 900, 200]
    answers = [in_json(first, [x, 100, x + 100, 200]) for x in (210, 300, 450, 700, 750, 790, 800)]
    assert (np.diff(rewards("qwen3-vl", in_json(first, second), *answers)) > 0).all()


def test_copies_and_blind_grids_lose():
    truth = in_json([100, 100, 300, 300], [320, 100, 520, 300], [600, 650, 800, 850])
    poor, nudged = [200, 100, 400, 300], [215, 100, 415, 300]
    once, twice, almost_twice = rewards("qwen3-vl", truth, in_json(poor), in_json(poor, poor), in_json(poor, nudged))
    assert once > max(twice, almost_twice)

    grid = [[x, y, x + 250, y + 500] for x in (0, 250, 500, 750) for y in (0, 500)]
    one_hit, blind, whole_image = rewards(
        "qwen3-vl", truth, in_json([100, 100, 300, 200]), in_json(*grid), in_json([0, 0, 1000, 1000])
    )
    assert one_hit > 2 * max(blind, whole_image)


@pytest.mark.parametrize("true_count", [1, 3])
def test_a_flood_starts_above_twice_the_true_objects_and_two(true_count):
    boxes = [[100 * i, 0, 100 * i + 50, 50] for i in range(2 * true_count + 3)]
    answers = in_json(*boxes[:-1]), in_json(*boxes), in_json(*boxes[:-1]) + "[1, 2]"
    expected = 2 * true_count / (3 * true_count + 2)
    assert rewards("qwen3-vl", in_json(*boxes[:true_count]), *answers) == pytest.approx([expected, 0, 0])


@pytest.mark.parametrize("name", ["qwen3-vl", "qwen2-vl", "molmo", p2s.Tokenizer([p2s.Box()], bins=100)], ids=repr)
def test_junk_costs_and_wrappers_do_not(name):
    size = {"width": 1000, "height": 1000}
    truth = formats.to_text(Objects(boxes=[[1, 2, 300, 400]], points=[[5, 6]], texts=["cat"], **size), name)
    wrapped = [
        f" {truth}\n<|im_end|>",
        f"```json\n{truth}\n```",
        f"<think>{'Hm. ' * 99}</think><answer>{truth}</answer>",
    ]
    junk = [f"Here is the cat:\n{truth}", f"{'So. ' * 30}\n{truth}", f"{'Well, ' * 500}\n{truth}"]
    values = Reward(name)([*wrapped, *junk, f"{truth}<think> Hm"], solution=[truth] * 7)
    assert values[:3] == [1, 1, 1]
    assert 1 > values[3] > values[4] > values[5] > 0.5
    assert values[6] == 0


def test_clicks_are_judged_as_match_does():
    buttons = in_json([100, 100, 300, 300], [150, 150, 250, 250])
    inside, both, copied, near, far = rewards(
        "qwen3-vl",
        buttons,
        in_json([110, 110]),
        in_json([200, 200], [200, 210]),
        in_json([200, 200], [200, 200]),
        in_json([320, 200]),
        in_json([900, 900]),
    )
    assert (inside, both, copied) == pytest.approx((2 / 3, 1, 1 / 2))
    assert 0.05 > near > far > 0
    assert Reward("qwen3-vl", task="boxes")([in_json([110, 110])], solution=[buttons])[0] < 0.05

    wedge = Objects(polygons=[[[(0, 0), (640, 0), (0, 480)]]], texts=["roof"], **SIZE)
    clicks = [write(Objects(points=[xy], texts=["roof"], **SIZE), "molmo") for xy in [(50, 50), (600, 400)]]
    on_it, beside_it = rewards("molmo", wedge, *clicks)
    assert on_it == 1
    assert 0 < beside_it < 0.05


@pytest.mark.parametrize(
    "name", ["molmo", "qwen3-vl", p2s.Tokenizer([p2s.Point(), p2s.Label()], bins=99, num_classes=2)], ids=repr
)
@pytest.mark.parametrize("outlined", [False, True])
def test_an_export_of_clicks_pays_a_click_anywhere_in_its_shape(name, outlined, tmp_path):
    wedges = [[[(500, 400), (600, 400), (550, 470)]], [[(0, 0), (400, 0), (200, 300)]]]
    shapes = Objects(polygons=wedges, labels=[0, 1], **SIZE)
    if not outlined:
        shapes = Objects(boxes=shapes.extents(), labels=[0, 1], **SIZE)
    dataset = p2s.Annotations.from_objects([shapes, shapes[:0]], class_names=["Quit", "Save"])
    formats.export(dataset, name, tmp_path / "a.jsonl", trainer="trl", task="points", classes="each", order="raster")
    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]

    def paid(line, *answers, keys=("solution", "click_targets", "width", "height")):
        return Reward(name)(answers, **{key: [line[key]] * len(answers) for key in keys})

    save = lines[1]
    clicks = [(60, 20), (380, 280), (450, 280), (520, 410)]
    answers = [formats.to_text(Objects(points=[xy], labels=[1], texts=["Save"], **SIZE), name) for xy in clicks]
    for keys in [save.keys() - {"completion"}, ("solution", "click_targets")]:
        inside, in_corner, near, on_other = paid(save, *answers, keys=keys)
        assert inside == 1
        assert (in_corner == 1) != outlined
        assert 0.05 > near > on_other > 0
    assert [paid(line, line["solution"]) for line in lines] == [[1]] * len(lines)
    assert paid(lines[-1], answers[0]) == [0]


def exported_line(objects, name, folder):
    dataset = p2s.Annotations.from_objects([objects], class_names=["Quit", "Save"])
    formats.export(dataset, name, folder / "a.jsonl", trainer="trl", task="points")
    return {key: [value] for key, value in json.loads((folder / "a.jsonl").read_text()).items()}


@pytest.mark.parametrize("name", ["molmo", p2s.Tokenizer([p2s.Point(), p2s.Label()], bins=99, num_classes=2)], ids=repr)
@pytest.mark.parametrize(
    "shape",
    [
        {"polygons": [[[(100, 100), (500, 100), (500, 150), (150, 150), (150, 500), (100, 500)]]]},
        {"rotated_boxes": [[300, 300, 500, 50, -0.8]]},
    ],
    ids=["concave", "rotated"],
)
def test_an_exported_click_must_be_on_its_shape_and_of_its_class(name, shape, tmp_path):
    line = exported_line(Objects(**shape, labels=[1], **SIZE), name, tmp_path)
    click = formats.from_text(line["solution"][0], name, **SIZE)
    other_class = click.replace(labels=[0], texts=["Quit"])
    only_in_its_box = click.replace(points=[[450, 450]])
    paid = [Reward(name)([formats.to_text(one, name)], **line)[0] for one in (click, other_class, only_in_its_box)]
    assert paid[:2] == [1, 0]
    assert 0 < paid[2] < 0.05


def test_an_object_without_a_label_is_of_any_class():
    named, bare = in_json([0, 0, 90, 90]), in_json([0, 0, 90, 90], label=None)
    assert rewards("qwen3-vl", bare, named) == rewards("qwen3-vl", named, bare) == [1]


@pytest.mark.parametrize("count", [6, 70])
def test_without_near_misses_it_is_the_f1_of_match_weighted_by_overlap(count):
    rng, name = np.random.default_rng(0), "qwen3-vl"
    boxes = np.add([[64 * (i % 10), 60 * (i // 10)] * 2 for i in range(count)], (0, 0, 40, 40))
    truths, answers, expected = [], [], []
    for _ in range(8):
        truth = Objects(boxes=boxes, texts=rng.choice(["a", "b"], count), **SIZE)
        found = truth.replace(boxes=boxes + rng.uniform(0, 5, (count, 4)))
        found = found.replace(texts=np.where(rng.random(count) < 0.3, "c", truth.texts))[1:]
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
    assert rewards("rex-omni", texts[1], *texts) == pytest.approx([0.5, 1, 2 / 3])
    assert 0 < rewards("rex-omni", f"<|box_start|>{point}<|box_end|>", texts[1])[0] < 0.05


def test_a_pickle_keeps_the_limits_of_resizing():
    columns = {"solution": [in_json([0, 0, 90, 90])], "width": [640], "height": [480]}
    reward = Reward("qwen2.5-vl", max_pixels=90_000)
    assert pickle.loads(pickle.dumps(reward)) == reward
    reward.__dict__["format"] = formats.get("qwen2.5-vl")  # as version 0.1 held it
    assert pickle.loads(pickle.dumps(reward))(columns["solution"], **columns) == [1]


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
        (lambda: Reward("gemini", task="keypoints"), "task"),
        (lambda: Reward(p2s.Tokenizer([p2s.Label()], bins=9, num_classes=2)), "layout with geometry"),
        (lambda: Reward(p2s.Tokenizer([p2s.Box()], bins=9))([""], completion_ids=[[9, 10]]), "tokenizer="),
    ],
)
def test_a_wrong_setup_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_poor_answers_give_trl_a_gradient(run, dataset, tmp_path):
    import datasets
    import trl
    from tokenizers import Tokenizer, models
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed

    run("export", dataset, "--format", "qwen3-vl", "--trainer", "trl", "--out", "train.jsonl")
    lines = datasets.load_dataset("json", data_files="train.jsonl", split="train", cache_dir=tmp_path / "cache")
    lines = lines.remove_columns("images").select([0])
    # Each word is a whole answer: a speck in a corner, which touches no true object.
    label = json.loads(lines[0]["solution"])[0]["label"]
    specks = {in_json([x, y, x + 1, y + 1], label=label): i for i, (x, y) in enumerate([(0, 0), (0, 999), (999, 0)])}
    words = Tokenizer(models.WordLevel({**specks, "<eos>": 3}, "<eos>"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<eos>", pad_token="<eos>", chat_template="<eos>"
    )
    set_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=4, n_embd=8, n_layer=1, n_head=1, bos_token_id=3, eos_token_id=3))
    options = {"per_device_train_batch_size": 16, "num_generations": 16, "max_completion_length": 1, "max_steps": 1}
    options["generation_kwargs"] = {"suppress_tokens": [3]}
    config = trl.GRPOConfig(tmp_path / "run", **options, use_cpu=True, bf16=False, logging_steps=1, save_strategy="no")
    trainer = trl.GRPOTrainer(model, Reward("qwen3-vl"), config, train_dataset=lines, processing_class=tokenizer)
    trainer.train()
    step = trainer.state.log_history[0]
    assert 0 < step["rewards/Reward/mean"] < 0.05
    assert step["rewards/Reward/std"] > 0
    assert step["grad_norm"] > 0
