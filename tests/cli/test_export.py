import json
import re
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from PIL import Image, ImageOps

import pix2seq_tok as p2s
from pix2seq_tok import formats, metrics, readers
from tests.cli.support import lines, make_coco, pets, save

OWL = '[{"bbox_2d": [600, 610, 720, 740], "label": "owl"}]'


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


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
    assert labels(listed[0]) == ["cat", "dog"] and "1 objects past --max-objects 2" in said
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


def test_lines_are_counted_as_the_trainer_counts_them():
    from trl.trainer.sft_trainer import DataCollatorForVisionLanguageModeling

    data = make_coco("a.json", {"a.png": [("cat", 11, 12, 13, 14)] * 30, "b.png": []}, size=(99, 50))
    processor = small_processor()
    written = formats.export(data, "qwen3-vl", "a.jsonl", trainer="trl", processor=processor)
    batch = DataCollatorForVisionLanguageModeling(processor)(lines("a.jsonl"))
    assert written.lengths == batch["attention_mask"].sum(1).tolist()
    assert any("1 of 2 lines are longer" in sentence for sentence in written.notes)

    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=100, num_classes=4)
    processor.save_pretrained("model")
    crowded, empty = formats.export(data, tok, "b.jsonl", trainer="trl", processor="model").lengths
    assert crowded - empty == 30 * 5


@pytest.mark.parametrize("trainer", [None, "trl", "ms-swift", "llamafactory"])
@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
def test_a_trainer_sees_a_turned_image_upright(trainer, name):
    data = make_coco("data/a.json", {"b.jpg": [], f"deep/{name}": [("cat", 0, 0, 30, 20)]}, size=(60, 40))
    upright = Image.new("RGB", (60, 40))
    upright.paste((255, 255, 255), (0, 0, 30, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(f"data/deep/{name}", exif=exif)
    for _ in range(2):  # the copies of an earlier export are replaced
        formats.export(data, "qwen3-vl", "a.jsonl", trainer=trainer)

    plain, turned = (line.get("image") or line["images"][0] for line in lines("a.jsonl"))
    seen = ImageOps.exif_transpose(Image.open(turned)) if trainer == "trl" else Image.open(turned)
    assert np.abs(np.asarray(seen, int) - np.asarray(upright)).mean() < 3
    assert Path(plain).samefile("data/b.jpg") and Path("a_images").exists() == (trainer != "trl")
    save("answers.jsonl", [{"images": [turned], "response": OWL}])
    assert list(map(len, formats.read_answers("answers.jsonl", "qwen3-vl", readers.read(data)))) == [0, 1]


def test_images_in_memory_or_of_16_bits_are_saved_as_copies():
    ramp = np.linspace(0, 65535, 64, dtype=np.uint16).reshape(8, 8)
    Image.fromarray(ramp).save("deep.png")
    cat = p2s.Objects(boxes=[[1, 2, 3, 4]], width=8, height=8)
    for number, image in enumerate(["deep.png", ramp]):
        formats.export(p2s.Annotations.from_objects([cat], images=[image]), "gemini", f"{number}.jsonl")
        copy = np.asarray(Image.open(lines(f"{number}.jsonl")[0]["image"]))
        assert copy.dtype == np.uint8 and np.abs(copy[..., 0] - ramp / 257).max() <= 1


def test_an_image_of_another_size_is_refused_unless_the_numbers_fit_it(export):
    data = make_coco("a.json", {"a.png": [("cat", 1, 2, 3, 4)]}, size=(600, 400))
    Image.new("L", (100, 67)).save("a.png")
    assert len(export(data=data)[0]) == 1
    assert "is 100x67" in export("--max-pixels", 10**6, data=data, name="qwen2.5-vl", fails=True)[1]
    Image.new("L", (400, 600)).save("a.png")
    assert "its annotation says 600x400" in export(data=data, fails=True)[1]


@pytest.mark.parametrize("command", [["export", "--format=gemini"], ["encode"]])
def test_only_the_training_split_is_written(run, command):
    for size, split in enumerate(["train", "val", "test"], 10):
        make_coco(f"data/{split}/labels.json", {f"{split}.png": [("cat", 1, 2, 3, 4)]}, size=(size, size))
    assert "'train'" in run(*command, "data", "--out", "a.jsonl").err
    assert [line["width"] for line in lines("a.jsonl")] == [10]
    run(*command, "data", "--split", "test", "--out", "a.jsonl")
    assert [line["width"] for line in lines("a.jsonl")] == [12]
    # The whole dataset has other ids than one split.
    found = formats.read_answers("a.jsonl", "gemini" if "export" in command else None, whole := readers.read("data"))
    assert [path.name for path, objects in zip(whole.image_paths, found, strict=True) if len(objects)] == ["test.png"]


def test_someones_lines_are_not_replaced(export):
    exported, _ = export()
    for edited in ([line | {"answer": "[]"} for line in exported], [{"image": "a.png", "prefix": "", "suffix": ""}]):
        Path("out/train.jsonl").write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in edited))
        assert "--overwrite" in export(fails=True)[1] and lines("out/train.jsonl") == edited
    assert export("--overwrite")[0] == exported


def referring():
    objects = [("dog", 0, 0, 9, 9, {"text": "the left dog"}), ("dog", 20, 0, 9, 9, {"text": "its puppy"})]
    return make_coco("a.json", {"a.png": [*objects, ("owl", 40, 0, 9, 9)], "b.png": []}, size=(100, 100))


def test_objects_go_by_their_texts_and_come_back_with_their_classes(export):
    data = referring()
    assert export(data=data)[0][0]["prefix"] == "Find owl, its puppy, the left dog."
    assert labels(export("--no-texts", data=data)[0][0]) == ["dog", "dog", "owl"]
    for name in ("qwen3-vl", "glm-4.5v", "molmo"):
        listed, _ = export("--classes=each", "--absent=0", data=data, name=name)
        assert [line["prefix"] for line in listed] == ["Find owl.", "Find its puppy.", "Find the left dog."]
        found, unanswered = formats.read_answers("out/train.jsonl", name, readers.read(data))
        assert (found.texts, found.labels.tolist()) == (["owl", "its puppy", "the left dog"], [2, 1, 1])
        assert len(unanswered) == 0 and "no line" in str(unanswered.problems[0])
    save("answers.jsonl", [listed[1] | {"answer": '<point x="1" y="2" alt="pup">pup</point>'}])
    assert formats.read_answers("answers.jsonl", "molmo", readers.read(data))[0].labels.tolist() == [1]


def test_an_expression_is_found_only_at_its_own_object(export, run):
    data = referring()

    def dog_ap(answered):
        save("answers.jsonl", answered)
        run("decode", "answers.jsonl", "--format", "qwen3-vl", "--dataset", data, "--out", "results.json")
        direct = run("evaluate", data, "answers.jsonl", "--format", "qwen3-vl", "--json").out
        assert json.loads(run("evaluate", data, "results.json", "--json").out) == json.loads(direct)
        return json.loads(direct)["per_class"]["dog"]["ap50"]

    [line, _], _ = export("--no-texts", data=data)
    assert dog_ap([line]) == 1  # a class's name claims no text
    [_, puppy, dog], _ = export("--classes=each", "--absent=0", data=data)
    assert dog_ap([puppy, dog]) == 1
    assert dog_ap([puppy | {"answer": dog["suffix"]}, dog | {"answer": puppy["suffix"]}]) == 0
    for other_words in ("a pup", "dog"):
        right = puppy | {"answer": puppy["suffix"].replace("its puppy", other_words)}
        wrong = puppy | {"answer": dog["suffix"].replace("the left dog", other_words)}
        assert (dog_ap([right, dog | {"answer": dog["suffix"]}]), dog_ap([wrong])) == (1, 0)


def test_a_few_texts_do_not_make_the_prompts_give_the_classes_away(export):
    data = make_coco("a.json", {"a.png": [("dog", 0, 0, 9, 9, {"text": "Rex"}), *[("owl", 0, 0, 9, 9)] * 2]})
    [line], _ = export(data=data)
    assert (line["prefix"], labels(line)) == ("Find cat, dog, owl, elk.", ["Rex", "owl", "owl"])


def test_misread_text_is_still_an_object_of_the_only_class():
    data = make_coco("a.json", {"a.png": [("word", 1, 2, 30, 9, {"text": "Total"})]}, names=["word"], size=(50, 50))
    formats.export(data, "florence2-ocr", "a.jsonl")
    [line] = lines("a.jsonl")
    assert line["suffix"].startswith("Total<loc_20>")
    save("answers.jsonl", [line | {"answer": line["suffix"].replace("Total", "Tota1")}])
    [found] = formats.read_answers("answers.jsonl", "florence2-ocr", readers.read(data))
    assert (found.texts, found.labels.tolist()) == (["Tota1"], [0])
    assert metrics.evaluate(readers.read(data), [found]).as_dict()["ap50"] == 0
    assert metrics.evaluate(readers.read(data), [found.replace(texts=None)]).as_dict()["ap50"] == 1


def test_each_image_can_have_its_own_prompt(export):
    def asked(prompts, **options):
        formats.export(readers.read(pets()), "molmo", "a.jsonl", prompts=prompts, **options)
        return [line["prefix"] for line in lines("a.jsonl")]

    assert asked(["Click.", "Tap {}.", "Press."]) == ["Click.", "Tap cat, dog, owl, elk.", "Press."]
    assert asked({"12": "Tap.", "b.png": "Press."}, prefix="Click.") == ["Click.", "Tap.", "Press."]
    for prompts, message in [(["a"], "1 prompts for 3 images"), ({12: "a"}, "Image 11 has no"), ({1: "a"}, "No key")]:
        with pytest.raises(ValueError, match=message):
            asked(prompts)
    Path("prompts.json").write_text('{"13": "Anything?"}')
    assert export("--prompts", "prompts.json")[0][2]["prefix"] == "Anything?"
    assert asked("prompts.json", prefix="Find.") == ["Find.", "Find.", "Anything?"]
    assert asked("Answer as in a.json") == ["Answer as in a.json"] * 3
    with pytest.raises(FileNotFoundError):
        asked("absent.json")


def test_boxes_are_derived_from_outlines():
    roof = p2s.Objects(polygons=[[[(0, 0), (4, 0), (4, 2)]]], texts=["roof"], width=8, height=8)
    formats.export(p2s.Annotations.from_objects([roof]), "qwen3-vl", "a.jsonl")
    assert lines("a.jsonl")[0]["suffix"] == '[{"bbox_2d": [0, 0, 500, 250], "label": "roof"}]'


def test_a_tokenizer_is_exported_and_read_as_text_or_ids(export):
    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=101, num_classes=4)
    tok.save("tok.json")
    listed, _ = export(name="tok.json")
    owl = "<p2s_bos><p2s_bin_60><p2s_bin_61><p2s_bin_72><p2s_bin_74><p2s_class_2><p2s_eos>"
    assert listed[1]["suffix"] == owl
    truth = readers.read("pets")
    assert [found.labels.tolist() for found in formats.read_lines("out/train.jsonl").objects] == [[1, 0, 1], [2], []]
    answers = [owl, tok.encode(truth[1]).ids.tolist(), None]
    save("answers.jsonl", [line | {"answer": answer} for line, answer in zip(listed, answers, strict=True)])
    assert [found.labels.tolist() for found in formats.read_answers("answers.jsonl", tok, truth)] == [[2], [2], []]


def test_a_second_resize_matters_only_to_numbers_in_pixels(export):
    pixels = ["--max-pixels", 10**7]
    assert "image_max_pixels: 1000000" in export("--trainer=llamafactory", *pixels, name="qwen2.5-vl", fails=True)[1]
    assert len(export("--trainer=llamafactory", "--image-max-pixels", 10**6, *pixels, name="qwen2.5-vl")[0]) == 3
    assert "warning" not in export("--trainer=ms-swift", *pixels, name="qwen2.5-vl")[1]
    assert "warning" not in export("--trainer=llamafactory")[1]


@pytest.mark.parametrize(("trainer", "remedy"), [("trl", "max_length=None"), ("llamafactory", "cutoff_len")])
def test_no_fit_is_implied_that_was_not_counted(export, trainer, remedy):
    data = make_coco("a.json", {"a.png": [("cat", 11, 12, 13, 14)] * 100}, size=(99, 99))
    said = export("--trainer", trainer, "--max-tokens", 100, data=data)[1]
    assert "not counted" in said and remedy in said


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a <image> b", ["--trainer=llamafactory"], "would not read <image>"),
        ("<|im_end|>", ["--trainer=trl"], "would not read <|im_end|>"),
        ("cat", ["--trainer=ms-swift", "--out=a.txt"], "with .jsonl"),
        ("cat", ["--classes=each", "--prefix=Find."], "names no classes"),
        ("cat", ["--absent=0.5"], "without --classes each"),
    ],
)
def test_what_cannot_be_exported(export, name, options, message):
    data = make_coco("a.json", {"a.png": [(name, 1, 2, 3, 4)]}, names=[name], size=(9, 9))
    assert message in export(*options, data=data, fails=True)[1]
    assert len(readers.read(data)) == 1 and not list(Path().glob("out/*"))
