import json
import re
from pathlib import Path

import pytest
import tokenizers
from PIL import Image

import pix2seq_tok as p2s
from pix2seq_tok import formats, readers
from tests.cli.support import lines, make_coco, pets

OWL = '[{"bbox_2d": [600, 610, 720, 740], "label": "owl"}]'


@pytest.fixture
def export(run):
    def export(*options, data=None, name="qwen3-vl", fails=False):
        arguments = [data or pets(), "--format", name, "--out", "out/train.jsonl", "--prefix", "Find {}.", *options]
        said = run("export", *arguments, fails=fails).err
        return [] if fails else lines("out/train.jsonl"), said

    return export


def labels(line):
    return re.findall(r'"label": "(\w+)"', line["suffix"])


def test_the_default_line(export):
    asked = {"image_id": 12, "image": "../pets/night/a.png", "width": 1000, "height": 1000}
    assert export()[0][1] == asked | {"prefix": "Find cat, dog, owl, elk.", "suffix": OWL}


def test_prompts_name_the_classes_present(export):
    prompts = [line["prefix"] for line in export("--classes", "present")[0]]
    assert prompts == ["Find cat, dog.", "Find owl.", "Find cat, dog, owl, elk."]
    assert export("--classes", "present", "--max-objects", 1)[0][0]["prefix"] == "Find dog."


@pytest.mark.parametrize("share", [0, 0.2, 0.5])
def test_one_class_a_line_with_a_share_of_absent_ones(export, share):
    objects = [("cat", 1, 1, 5, 5), ("cat", 2, 2, 5, 5), ("elk", 0, 0, 9, 9, {"iscrowd": 1})]
    data = make_coco("many.json", {f"{i}.png": objects for i in range(20)}, size=(10, 10))
    listed, _ = export("--classes", "each", "--absent", share, data=data)
    asked = [(line["prefix"], labels(line)) for line in listed]
    assert asked.count(("Find cat.", ["cat", "cat"])) == 20
    in_vain = [prompt for prompt, found in asked if not found]
    assert len(in_vain) / len(asked) == share and set(in_vain) <= {"Find dog.", "Find owl."}
    assert export("--classes", "each", "--absent", share, data=data)[0] == listed
    assert (export("--classes", "each", "--absent", share, "--seed", 1, data=data)[0] == listed) == (share == 0)


@pytest.mark.parametrize("order", ["reverse", "random", "area", "raster", "distance"])
def test_the_order_is_the_tokenizers(run, export, order):
    answer = export("--order", order, "--seed", 4)[0][0]["suffix"]
    run("encode", "pets", "--order", order, "--seed", 4, "--out", "tokens.jsonl")
    size = {"width": 1000, "height": 1000}
    wanted = p2s.Tokenizer.load("tokens.tokenizer.json").decode(lines("tokens.jsonl")[0]["ids"], **size)
    assert formats.from_text(answer, "qwen3-vl", **size).boxes == pytest.approx(wanted.boxes, abs=0.51)


def test_a_cap_drops_whole_objects_and_counts_them(export, byte_text):
    listed, said = export("--order", "area", "--max-objects", 2)
    assert labels(listed[0]) == ["cat", "dog"] and "1 objects past --max-objects" in said
    Path("tokenizer.json").write_text(byte_text._definition)
    exact = len(byte_text.encode(listed[0]["suffix"]))
    for cap, kept in [(exact, 2), (exact - 1, 1)]:
        listed, said = export("--order", "area", "--max-tokens", cap, "--text-tokenizer", "tokenizer.json")
        assert len(json.loads(listed[0]["suffix"])) == kept and f"{3 - kept} objects past --max-tokens" in said
    listed, said = export("--max-tokens", 45)
    assert labels(listed[0]) == ["dog"] and "Tokens were estimated" in said


@pytest.mark.parametrize("trainer", ["ms-swift", "llamafactory"])
@pytest.mark.parametrize(("prefix", "prompt"), [("Find.", "<image>Find."), ("See <image>", "See <image>")])
def test_a_conversation_has_one_image_mark(export, trainer, prefix, prompt):
    record = export("--trainer", trainer, "--prefix", prefix)[0][1]
    assert record["messages"] == [{"role": "user", "content": prompt}, {"role": "assistant", "content": OWL}]
    assert record["images"] == [str(Path("pets/night/a.png").resolve())]


def test_llamafactory_finds_each_file_in_its_list(run, export):
    export("--trainer", "llamafactory")
    run("export", "pets", "--format", "gemini", "--trainer", "llamafactory", "--out", "out/val.jsonl")
    listed = json.loads(Path("out/dataset_info.json").read_text())
    assert {name: entry["file_name"] for name, entry in listed.items()} == {"train": "train.jsonl", "val": "val.jsonl"}
    entry, record = listed["val"], lines("out/val.jsonl")[0]
    tags, turns = entry["tags"], record[entry["columns"]["messages"]]
    assert [turn[tags["role_tag"]] for turn in turns] == [tags["user_tag"], tags["assistant_tag"]]
    assert turns[0][tags["content_tag"]].count("<image>") == len(record[entry["columns"]["images"]]) == 1
    other = ["--format", "gemini", "--trainer", "llamafactory", "--out", "out/val.json"]
    assert "another dataset called 'val'" in run("export", "pets", *other, fails=True).err


def small_processor():
    from transformers import CLIPImageProcessorPil, LlavaProcessor, PreTrainedTokenizerFast

    built = tokenizers.ByteLevelBPETokenizer()
    built.train_from_iterator([], 256, special_tokens=["<pad>", "<image>"], show_progress=False)
    text = PreTrainedTokenizerFast(tokenizer_object=built._tokenizer, pad_token="<pad>")
    template = (
        "{% for turn in messages %}{{ turn.role }}: {% for part in turn.content %}"
        "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}.{% endfor %}"
        "{{ 'assistant: ' if add_generation_prompt }}"
    )
    return LlavaProcessor(CLIPImageProcessorPil(size=8, crop_size=8), text, patch_size=4, chat_template=template)


def test_trl_collates_its_records(export):
    from datasets import load_dataset
    from trl.trainer.sft_trainer import DataCollatorForVisionLanguageModeling

    export("--trainer", "trl", "--prefix", "<image>Find {}")
    rows, processor = load_dataset("json", data_dir="out", split="train", cache_dir="cache"), small_processor()
    batch = DataCollatorForVisionLanguageModeling(processor, completion_only_loss=True)(list(rows))
    assert batch["pixel_values"].shape == (3, 3, 8, 8)
    seen, scored = batch["input_ids"][1][batch["attention_mask"][1] > 0], batch["labels"][1]
    assert processor.decode(seen) == f"user: {'<image>' * 4}Find cat, dog, owl, elk.assistant: {OWL}."
    assert processor.decode(scored[scored >= 0]) == f"{OWL}."


def test_a_model_without_a_chat_template_gets_plain_strings(export):
    record = export("--trainer", "trl", "--classes", "present", name="paligemma")[0][1]
    assert (record["prompt"], record["completion"]) == ("Find owl.", "<loc0624><loc0614><loc0757><loc0737> owl")


@pytest.mark.parametrize(("trainer", "warned"), [("trl", False), ("ms-swift", True), ("llamafactory", True)])
@pytest.mark.parametrize(("orientation", "stored"), [(6, (40, 60)), (3, (60, 40))])
def test_a_turn_that_the_trainer_ignores(export, trainer, warned, orientation, stored):
    data = make_coco("a.json", {"a.jpg": [("cat", 1, 2, 3, 4)], "b.jpg": []}, size=(60, 40))
    assert "warning" not in export("--trainer", trainer, data=data)[1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", stored).save("a.jpg", exif=exif)
    said = export("--trainer", trainer, data=data)[1]
    assert ("warning" in said, "1 images, such as a.jpg, have an EXIF turn" in said) == (warned, warned)


def test_a_second_resize_matters_only_to_numbers_in_pixels(export):
    pixels = ["--max-pixels", 10**7]
    assert "image_max_pixels: 1000000" in export("--trainer=llamafactory", *pixels, name="qwen2.5-vl")[1]
    assert "warning" not in export("--trainer=ms-swift", *pixels, name="qwen2.5-vl")[1]
    assert "warning" not in export("--trainer=llamafactory")[1]


@pytest.mark.parametrize(("trainer", "remedy"), [("trl", "max_length=None"), ("llamafactory", "cutoff_len")])
def test_a_line_that_the_trainer_would_cut(export, trainer, remedy):
    data = make_coco("a.json", {"a.png": [("cat", 11, 12, 13, 14)] * 100}, size=(99, 99))
    assert remedy in export("--trainer", trainer, data=data)[1]
    assert "warning" not in export("--trainer", trainer, "--max-tokens", 900, data=data)[1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a <image> b", ["--trainer=llamafactory"], "would not read <image>"),
        ("<|im_end|>", ["--trainer=trl"], "would not read <|im_end|>"),
        ("cat", ["--trainer=ms-swift", "--out=a.txt"], "End --out with .jsonl"),
        ("cat", ["--classes=each", "--prefix=Find."], "names no classes"),
        ("cat", ["--absent=0.5"], "without --classes each"),
    ],
)
def test_what_cannot_be_exported(export, name, options, message):
    data = make_coco("a.json", {"a.png": [(name, 1, 2, 3, 4)]}, names=[name], size=(9, 9))
    assert message in export(*options, data=data, fails=True)[1]
    assert len(readers.read(data)) == 1 and not list(Path().glob("out/*"))
