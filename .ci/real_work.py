"""Real work for each extra, on real data, with checked results. .ci/installs runs it in fresh installs.

With no argument it lists the extras.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import metadata
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]
DATA = Path(os.environ.get("PIX2SEQ_TOK_SHARED", ROOT.parent / "shared")).absolute() / "data"


def command(*arguments, fails=False):
    program = Path(sys.executable).with_name("pix2seq-tok")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert bool(done.returncode) == fails and "Traceback" not in done.stderr, done.stderr
    return done.stderr if fails else done.stdout


def score(dataset, results, *options):
    return json.loads(command("evaluate", dataset, results, "--json", *options))["ap"]


def core():
    from pix2seq_tok import readers

    assert "roundtrip" in command("--help") and "--bins" in command("encode", "--help")
    assert "--out" in command("encode", "data", fails=True)
    report = json.loads(command("roundtrip", DATA / "coco_merged/instances.json", "--bins", "64,1000", "--json"))
    assert [round(result["ap"], 4) for result in report["results"]] == [0.6251, 0.9907]
    for name in ("bccd", "labelme_examples/primitives", "roboflow_yolo_screws", "yolo_pose_coco8"):
        assert sum(map(len, readers.read(DATA / name))) > 0

    outlines = DATA / "yolo_segment_coco8"
    assert "AP ceiling" in command("roundtrip", outlines, "--task", "polygons", "--bins", 224)
    command("encode", outlines, "--task", "polygons", "--out", "tokens.jsonl")
    command("decode", "tokens.jsonl", "--results", "--out", "decoded.json")
    assert score(outlines, "decoded.json") > 0.9
    command("show", outlines, "--tokens", "tokens.jsonl", "--count", 2, "--out", "pictures")
    assert len(list(Path("pictures").iterdir())) == 2
    turned = DATA / "yolo_obb_dota8"
    command("encode", turned, "--task", "rotated_boxes", "--out", "turned.jsonl")
    command("decode", "turned.jsonl", "--results", "--out", "turned.json")
    assert score(turned, "turned.json") > 0.9
    Path("mine.yaml").write_text("base: qwen3-vl\nnumbers: {frame: pixels}")
    command("export", outlines, "--trainer", "llamafactory", "--format", "mine.yaml", "--out", "export.jsonl")
    command("decode", "export.jsonl", "--format", "mine.yaml", "--dataset", outlines, "--out", "answers.json")
    assert score(outlines, "answers.json") > 0.9


def plot():
    command("roundtrip", DATA / "yolo_pose_coco8", "--task", "keypoints", "--bins", "64,224", "--html", "report.html")
    assert Path("report.html").read_text(encoding="utf-8").count("data:image/") > 4


def text():
    import pix2seq_tok as p2s
    from pix2seq_tok.text import TextTokenizer

    gpt2, bert, t5 = map(
        TextTokenizer.from_pretrained, ["openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"]
    )
    page = (ROOT / "README.md").read_text(encoding="utf-8")
    assert gpt2.decode(gpt2.encode(page)) == page
    assert bert.encode_batch(["A dog"], [page], max_tokens=8).ids[0, :4].tolist() == [101, 1037, 3899, 102]
    assert t5.encode_batch(["a </s> b"]).tokens[0].count("</s>") == 1
    tok = p2s.Tokenizer([p2s.Box(), p2s.Text(gpt2)], bins=100)
    tok.save("words.json")
    ids = tok.encode(p2s.Objects(boxes=[[1, 2, 3, 4]], texts=["Café"], width=9, height=9)).ids
    assert p2s.Tokenizer.load("words.json").decode(ids, width=9, height=9).texts == ["Café"]


def torch():
    import torch

    import pix2seq_tok as p2s
    from pix2seq_tok import nn, permutation, readers

    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=100, num_classes=3)
    batch = p2s.training_batch(tok, list(readers.read(DATA / "bccd"))[:4], seeds=range(4))
    inputs, targets, weights = map(torch.as_tensor, (batch.inputs, batch.targets, batch.weights))
    embedding = nn.TokenEmbedding(tok, 16)
    nn.token_loss(embedding.logits(embedding(inputs), inputs), targets, weights, tok=tok, soft_bins=1.0).backward()
    assert any(weight.grad is not None and weight.grad.any() for weight in embedding.parameters())
    roofs = readers.read(DATA / "buildings_spacenet/original/coco_sample_2.json")[0]
    assert len(permutation.to_polygons(*permutation.from_polygons(roofs, size=400, seed=0))) == len(roofs) == 43


def data():
    from pix2seq_tok import readers
    from pix2seq_tok.data import Config

    for config, name in (("bccd", "bccd"), ("pose", "yolo_pose_coco8"), ("buildings", "yolo_segment_coco8")):
        dataset = Config(ROOT / f"configs/{config}.yaml").dataset(readers.read(DATA / name))
        batch = dataset.collate([dataset[i] for i in range(4)])
        assert sum(map(len, dataset.tok.decode_batch(batch["ids"], width=1, height=1, errors="skip"))) > 0


def geo():
    from pix2seq_tok import geo, readers

    folder = DATA / "buildings_spacenet/original"
    tile = geo.open_image(folder / "sample_geotiff.tif")[100:300, 200:500]
    assert tile.shape == (200, 300, 3) and tile.std() > 10
    image, roofs = shutil.copy(folder / "sample_geotiff.tif", "a.tif"), readers.read(folder / "coco_sample_2.json")[0]
    assert geo.write_geojson("a.geojson", roofs, images=image)
    assert abs(readers.read("a.geojson")[0].extents() - roofs.column("polygons").extents()).max() < 0.1


def model():
    from pix2seq_tok import model

    dataset = DATA / "yolo_segment_coco8"
    Path("small.yaml").write_text("train: {image_size: [64, 64], max_tokens: 40, checks: 1}")
    options = ["--task", "boxes", "--config", "small.yaml", "--encoder", "microsoft/resnet-50"]
    command("train", dataset, "--out", "run", "--steps", 4, *options)
    command("predict", "run", dataset, "--split", "val", "--min-score", 0, "--out", "found.json", "--draw", "pictures")
    assert json.loads(Path("found.json").read_text()) and len(list(Path("pictures").iterdir())) == 4
    assert 0 <= score(dataset, "found.json", "--split", "val") <= 1
    assert len(model.load("run").class_names) == 80


WORK = {job.__name__: job for job in (core, plot, text, torch, data, geo, model)}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*sorted(set(metadata("pix2seq-tok").get_all("Provides-Extra")) - {"all", "dev"}))
    else:
        import pix2seq_tok

        assert not Path(pix2seq_tok.__file__).is_relative_to(ROOT), "this is the checkout, and not an install"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            WORK[sys.argv[1]]()
