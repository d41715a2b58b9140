"""Draw the README's picture: python docs/make_picture.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import pix2seq_tok as p2s

SIZE = {"width": 384, "height": 384}

scenes = p2s.scenes.generate(20, size=384)
row = next(i for i, objects in enumerate(scenes) if len(set(objects.labels)) == len(objects) == 3)
tok = p2s.Tokenizer([p2s.Box(), p2s.Label()], bins=100, num_classes=len(scenes.class_names))
ids = tok.encode(scenes[row], order="raster").ids
decoded = tok.decode(ids, **SIZE)

figure, panels = plt.subplots(1, 3, figsize=(12, 4), width_ratios=[1, 1.1, 1], layout="constrained")
for panel, title in zip(panels, ("Image", "Tokens", "Decoded"), strict=True):
    panel.set_title(title, fontsize=15)
    panel.axis("off")
panels[0].imshow(scenes.image(row))
panels[2].imshow(p2s.draw.objects(scenes.image(row), decoded, class_names=scenes.class_names))

lines = [[(ids[0], "BOS", "#e5e7eb")]]
for record, label in zip(ids[1:-1].reshape(-1, 5), decoded.labels, strict=True):
    names = ["x1", "y1", "x2", "y2", scenes.class_names[label]]
    lines.append(list(zip(record, names, ["#dbeafe"] * 4 + ["#fde68a"], strict=True)))
lines.append([(ids[-1], "EOS", "#e5e7eb")])
for y, line in enumerate(lines):
    for x, (token, name, colour) in enumerate(line):
        place = (x + 0.6) / 5.3, 1 - (y + 0.35) / len(lines)
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "none"}
        panels[1].text(*place, str(token), fontsize=16, ha="center", va="center", bbox=box)
        panels[1].text(place[0], place[1] - 0.09, name, fontsize=10, ha="center", va="center", color="#555555")
figure.savefig(Path(__file__).with_name("picture.png"), dpi=90)
