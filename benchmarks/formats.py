"""Parsing answers beside supervision, rewarding them beside parsing, and the time that junk takes."""

from functools import partial

import numpy as np
import supervision as sv

from pix2seq_tok import Objects, formats, metrics

from .common import best, compare

SIZE = {"width": 640, "height": 480}
RESIZED = {"qwen2.5-vl": {"resized_width": 644, "resized_height": 476}}
PEERS = {
    "paligemma": (sv.VLM.PALIGEMMA, {}),
    "qwen2.5-vl": (sv.VLM.QWEN_2_5_VL, {"input_wh": (644, 476)}),
    "qwen3-vl": (sv.VLM.QWEN_3_VL, {}),
    "gemini": (sv.VLM.GOOGLE_GEMINI_2_0, {}),
}
# Each is repeated to make a text that begins many objects and ends none.
JUNK = [
    *'<{[]"9 \\\n',
    *("<loc", "<loc0001>", "<loc_1>", "<poly>", "<1>", "<phrase>", "<box>(", "<ref>a</ref>", "<think>", "</think>"),
    *('{"a":', "'a':[", '["', "[1,", "(1,2)", "1, ", "x=1 ", '{"bbox_2d":[1],"box_2d":[1]}'),
    *("<point ", '<points coords="1 '),
]


def parsing(name: str, count: int) -> None:
    boxes = np.sort(np.random.default_rng(0).uniform(0, 480, (count, 2, 2)), axis=1).reshape(-1, 4)
    text = formats.to_text(Objects(boxes=boxes, texts=["traffic light"] * count, **SIZE), name, **RESIZED.get(name, {}))
    text = text if name == "paligemma" else f"```json\n{text}\n```"
    parse = partial(formats.from_text, text, name, **SIZE, **RESIZED.get(name, {}))
    vlm, peer_options = PEERS[name]
    peer = partial(sv.Detections.from_vlm, vlm, text, resolution_wh=(640, 480), **peer_options)
    np.testing.assert_allclose(parse().boxes, peer().xyxy, atol=1)
    compare(f"{name}, {count} boxes", parse, peer)


def rewarding(name: str, group: int) -> None:
    """1,000 answers of ten boxes, of which each `group` share a truth."""
    rng = np.random.default_rng(0)
    truths = []
    answers = []
    for _ in range(1000 // group):
        boxes = np.sort(rng.uniform(0, 480, (10, 2, 2)), axis=1).reshape(-1, 4)
        truth = Objects(boxes=boxes, texts=rng.choice(["cat", "dog", "traffic light"], 10), **SIZE)
        truths += [formats.to_text(truth, name)] * group
        moves = np.tile(rng.normal(0, 8, (group, 10, 2)), 2)
        answers += [formats.to_text(truth.replace(boxes=boxes + move), name) for move in moves]
    reward = partial(metrics.Reward(name), answers, solution=truths, width=[640] * 1000, height=[480] * 1000)
    read = partial(formats.from_text, name=name, errors="skip", **SIZE)
    seconds, parsing_seconds = best(reward, lambda: [read(text) for text in answers])
    ratio = seconds / parsing_seconds
    print(f"{name}, {group} answers a truth: the reward takes {seconds * 1e3:.0f} ms, {ratio:.2f}x their parsing")


def junk(name: str) -> None:
    read = partial(formats.from_text, name=name, errors="skip", **SIZE, **RESIZED.get(name, {}))
    times = {piece: best(partial(read, piece * (20_000 // len(piece))), rounds=1) for piece in JUNK}
    piece = max(times, key=times.__getitem__)
    large, small = best(*(partial(read, piece * (size // len(piece))) for size in (10**6, 10**5)), rounds=1)
    print(
        f"{name}: the slowest megabyte of junk, of {piece!r}, takes {large:.2f} s, {large / small:.0f}x a tenth of it"
    )


if __name__ == "__main__":
    for name in PEERS:
        for count in (1, 10, 100):
            parsing(name, count)
    for name in ("qwen3-vl", "paligemma", "qwen2-vl", "kosmos2"):
        for group in (8, 1):
            rewarding(name, group)
    for name in formats.NAMES:
        junk(name)
