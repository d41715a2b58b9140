"""Real work for each extra, with checked results. .ci/installs runs it in fresh installs.

With no argument it lists the extras. Where the reference data is absent, generated scenes stand in for it.
"""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import metadata
from pathlib import Path

import pix2seq_tok as p2s
from pix2seq_tok import cli, readers, writers

ROOT = Path(__file__).absolute().parents[1]
DATA = Path(os.environ.get("PIX2SEQ_TOK_SHARED", ROOT.parent / "shared")).absolute() / "data"


def dataset(name):
    """The path of a real dataset, or of stick figures that have boxes, outlines and joints."""
    if DATA.is_dir():
        return DATA / name
    figures = Path("figures/labels.json")
    if not figures.exists():
        writers.write(p2s.scenes.generate(8, kind="figures"), figures)
    return figures


def program(*arguments, fails=False):
    """Run the installed program, and return what it prints."""
    path = Path(sys.executable).with_name("pix2seq-tok")
    done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True)
    assert bool(done.returncode) == fails and "Traceback" not in done.stderr, done.stderr
    return done.stderr if fails else done.stdout


def command(*arguments):
    """The same in this process, which spares each command the seconds of its imports."""
    sys.argv = ["pix2seq-tok", *map(str, arguments)]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            cli.main()
        except SystemExit as stop:
            assert not stop.code, sys.argv
    return printed.getvalue()


def ap(truth, results, *options):
    return json.loads(command("evaluate", truth, results, "--json", *options))["ap"]


def core():
    assert "roundtrip" in program("--help")
    assert "--bins" in command("encode", "--help")
    assert "--out" in program("encode", "data", fails=True)
    assert "AP ceiling" in command("roundtrip", dataset("aquarium"), "--bins", 224)
    if DATA.is_dir():
        report = json.loads(command("roundtrip", DATA / "coco_merged/instances.json", "--bins", "64,1000", "--json"))
        assert [round(result["ap"], 4) for result in report["results"]] == [0.6251, 0.9907]
    for name in ("bccd", "labelme_examples/primitives", "roboflow_yolo_screws", "yolo_pose_coco8"):
        assert sum(map(len, readers.read(dataset(name)))) > 0

    # Everything below is scored against one split, which has no other beside it.
    command("convert", dataset("yolo_segment_coco8"), "--format", "labelme", "--out", "converted")
    outlines = "outlines/labels.json"
    writers.write(readers.read("converted"), outlines)
    assert "AP ceiling" in command("roundtrip", outlines, "--task", "polygons", "--bins", 224)
    command("encode", outlines, "--task", "polygons", "--out", "tokens.jsonl")
    command("decode", "tokens.jsonl", "--results", "--out", "decoded.json")
    assert ap(outlines, "decoded.json") > 0.9
    command("show", outlines, "--tokens", "tokens.jsonl", "--count", 2, "--out", "pictures")
    assert len(list(Path("pictures").glob("*.png"))) >= 2

    Path("mine.yaml").write_text("base: qwen3-vl\nnumbers: {frame: pixels}")
    command("export", outlines, "--trainer", "llamafactory", "--format", "mine.yaml", "--out", "export.jsonl")
    command("decode", "export.jsonl", "--format", "mine.yaml", "--dataset", outlines, "--out", "answers.json")
    assert ap(outlines, "answers.json") > 0.9

    if DATA.is_dir():
        rotated = DATA / "yolo_obb_dota8"
        command("encode", rotated, "--split", "train", "--task", "rotated_boxes", "--out", "rotated.jsonl")
        command("decode", "rotated.jsonl", "--results", "--out", "rotated.json")
        assert ap(rotated, "rotated.json", "--split", "train") > 0.9


def plot():
    poses = dataset("yolo_pose_coco8")
    command("roundtrip", poses, "--task", "keypoints", "--bins", "64,224", "--html", "round-trip.html")
    truth = readers.read(poses)
    p2s.metrics.evaluate(truth, [objects[1:] for objects in truth]).to_html("scores.html")
    for page in ("round-trip.html", "scores.html"):
        assert Path(page).read_text(encoding="utf-8").count("data:image/") > 4


def text():
    from pix2seq_tok.text import TextTokenizer

    gpt2 = TextTokenizer.from_pretrained("openai-community/gpt2")
    bert = TextTokenizer.from_pretrained("google-bert/bert-base-uncased")
    t5 = TextTokenizer.from_pretrained("google-t5/t5-small")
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

    from pix2seq_tok import nn, permutation

    cells = readers.read(dataset("bccd"))
    tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=100, num_classes=len(cells.class_names))
    batch = p2s.training_batch(tok, cells[:4], seeds=range(4))
    inputs, targets, weights = map(torch.as_tensor, (batch.inputs, batch.targets, batch.weights))
    embedding = nn.TokenEmbedding(tok, 16)

    def logits(ids):
        return embedding.logits(embedding(ids), ids)

    nn.token_loss(logits(inputs), targets, weights, tok=tok, soft_bins=1.0).backward()
    assert any(weight.grad is not None and weight.grad.any() for weight in embedding.parameters())
    torch.testing.assert_close(torch.compile(logits, fullgraph=True, backend="eager")(inputs), logits(inputs))
    generated = p2s.generate(tok, logits, 2, width=64, height=64, max_new_tokens=11, min_objects=2)
    assert [len(objects) for objects in generated] == [2, 2]

    roofs = readers.read(dataset("buildings_spacenet/original/coco_sample_2.json"))[0]
    assert len(permutation.to_polygons(*permutation.from_polygons(roofs, size=400, seed=0))) == len(roofs) > 0


def data():
    from pix2seq_tok.data import Config

    for config, name in (("bccd", "bccd"), ("pose", "yolo_pose_coco8"), ("buildings", "yolo_segment_coco8")):
        samples = Config(ROOT / f"configs/{config}.yaml").dataset(readers.read(dataset(name)))
        batch = samples.collate([samples[index] for index in range(4)])
        assert sum(map(len, samples.tok.decode_batch(batch["ids"], width=1, height=1, errors="skip"))) > 0


def geo():
    import rasterio

    from pix2seq_tok import geo

    roofs = readers.read(dataset("buildings_spacenet/original/coco_sample_2.json"))
    if DATA.is_dir():
        shutil.copy(DATA / "buildings_spacenet/original/sample_geotiff.tif", "a.tif")
    else:
        georeference = {"crs": "EPSG:32616", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 4e6)}
        with rasterio.open("a.tif", "w", "GTiff", 256, 256, 3, dtype="uint8", **georeference) as file:
            file.write(roofs.image(0).transpose(2, 0, 1))
    tile = geo.open_image("a.tif")[10:210, 50:250]
    assert tile.shape == (200, 200, 3) and tile.std() > 10
    assert geo.write_geojson("a.geojson", roofs[0].replace(keypoints=None, visibility=None), images="a.tif")
    assert abs(readers.read("a.geojson")[0].extents() - roofs[0].column("polygons").extents()).max() < 0.1


def model():
    """`train` and `predict` with their defaults, but for the number of steps, on eight photographs."""
    from pix2seq_tok import model

    photographs = readers.read(dataset("aquarium"))[:8]
    writers.write(photographs, "sample", format="yolo", splits=["train"] * 6 + ["val"] * 2)
    command("train", "sample", "--out", "run", "--steps", 4)
    command("predict", "run", "sample", "--split", "val", "--min-score", 0, "--out", "found.json", "--draw", "pictures")
    assert json.loads(Path("found.json").read_text())
    assert len(list(Path("pictures").iterdir())) == 2
    assert 0 <= ap("sample", "found.json", "--split", "val") <= 1
    assert list(model.load("run").class_names) == photographs.class_names


WORK = {job.__name__: job for job in (core, plot, text, torch, data, geo, model)}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*sorted(set(metadata("pix2seq-tok").get_all("Provides-Extra")) - {"all", "dev"}))
    else:
        assert not Path(p2s.__file__).is_relative_to(ROOT), "this is the checkout, and not an install"
        if not DATA.is_dir():
            print(f"{DATA} is absent, so generated scenes stand in for the real datasets.")
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            WORK[sys.argv[1]]()
