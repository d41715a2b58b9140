"""Take SmolVLM from an export to a score: fine-tune it, generate answers, read them and evaluate.

    python examples/smolvlm.py runs/smolvlm

The task is to find the one object of a generated scene. The model learns it in three ways, at equal steps:

    text      numbers as digits, as in "house [12,34,56,78]"
    resized   one new token a bin, with the embedding rows that `resize_token_embeddings` gives
    ordered   the same tokens, with ordered rows and soft targets

The defaults are small enough for one CPU core: images have 128 pixels a side and become four tokens, and the frozen
vision tower's features are computed once. All the layers of the language model are trained.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, get_linear_schedule_with_warmup

import pix2seq_tok as p2s
from pix2seq_tok import formats, metrics, nn, scenes, text

WAYS = ("text", "resized", "ordered")
PROMPT = "Find it."
BINS = 100
SOFT_BINS = 2.0
DIGITS = formats.Format("digits", formats.Phrases(box="[{},{},{},{}]"), formats.Numbers(bins=BINS))
MAX_NEW_TOKENS = 20
IGNORED = -100  # the target of a position that has no loss
PIXELS_PER_TOKEN = 64  # SmolVLM makes one token of 4 x 4 patches of 16 pixels


@dataclass(frozen=True)
class Settings:
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    image_size: int = 128
    training_images: int = 600
    validation_images: int = 100
    steps: int = 210
    batch_size: int = 4
    learning_rate: float = 1e-4
    new_rows_rate: float = 3e-3  # the new tokens start from nothing
    seed: int = 0


@dataclass(frozen=True)
class Sample:
    image_id: int
    features: torch.Tensor  # (image tokens, dim)
    prompt_ids: list[int]
    answer_ids: list[int]


def one_object_scenes(count: int, size: int, seed: int) -> p2s.Annotations:
    many = scenes.generate(5 * count + 50, size=size, seed=seed)  # a quarter of them have one object
    return many[[index for index, objects in enumerate(many) if len(objects) == 1][:count]]


def load_model(settings: Settings) -> tuple[Any, Any]:
    """The model, and a processor that shows it each image once, at its own size."""
    processor = AutoProcessor.from_pretrained(settings.model)
    processor.image_seq_len = (settings.image_size // PIXELS_PER_TOKEN) ** 2
    processor.image_processor.do_image_splitting = False
    processor.image_processor.size = {"longest_edge": settings.image_size}
    processor.image_processor.max_image_size = {"longest_edge": settings.image_size}

    model = AutoModelForImageTextToText.from_pretrained(settings.model, dtype=torch.float32)
    return model, processor


@torch.no_grad()
def load_samples(path: Path, model: Any, processor: Any, features: dict[Any, torch.Tensor]) -> list[Sample]:
    """The lines of an export as ids. `features` keeps the vision tower's output for each image id."""
    samples = []
    for line in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        question = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}
        prompt = processor.apply_chat_template([question], add_generation_prompt=True)
        conversation = processor.apply_chat_template([question, *line["completion"]])
        answer = conversation.removeprefix(prompt).rstrip()

        with Image.open(line["images"][0]) as image:
            inputs = processor(text=prompt, images=[image], return_tensors="pt")
        if line["image_id"] not in features:
            features[line["image_id"]] = model.get_image_features(inputs["pixel_values"]).pooler_output[0]
        answer_ids = processor.tokenizer.encode(answer, add_special_tokens=False)
        samples.append(
            Sample(line["image_id"], features[line["image_id"]], inputs["input_ids"][0].tolist(), answer_ids)
        )
    return samples


def pad_left(rows: list[list[int]], value: int) -> torch.Tensor:
    length = max(map(len, rows))
    return torch.tensor([[value] * (length - len(row)) + row for row in rows])


class NewRows:
    """The rows that resizing has added to the input and output layers, as trainable views of the model's own weights.

    Training all 49,280 rows of both would take longer than all the rest of a step.
    """

    def __init__(self, model: Any, first_id: int) -> None:
        self.first_id = first_id
        self.all_inputs = model.get_input_embeddings().weight.detach()
        self.all_outputs = model.get_output_embeddings().weight.detach()
        self.inputs = torch.nn.Parameter(self.all_inputs[first_id:])
        self.outputs = torch.nn.Parameter(self.all_outputs[first_id:])

    def embed(self, ids: torch.Tensor) -> torch.Tensor:
        is_new = ids >= self.first_id
        return self.all_inputs[ids].masked_scatter(is_new[..., None], self.inputs[ids[is_new] - self.first_id])

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        return torch.cat([hidden @ self.all_outputs[: self.first_id].T, hidden @ self.outputs.T], -1)


def model_inputs(model: Any, embed: Any, samples: list[Sample], rows: list[list[int]]) -> dict[str, torch.Tensor]:
    """Rows of ids as embeddings, with each image's features in the place of its image tokens."""
    ids = pad_left(rows, 0)  # (batch, length)
    is_image = ids == model.config.image_token_id
    features = torch.cat([sample.features for sample in samples])
    embeddings = embed(ids).masked_scatter(is_image[..., None], features)
    return {"inputs_embeds": embeddings, "attention_mask": pad_left([[1] * len(row) for row in rows], 0)}


def fine_tune(
    model: Any, new_rows: NewRows, samples: list[Sample], settings: Settings, soft_tok: p2s.Tokenizer | None
) -> None:
    """With `soft_tok`, the target of each of its coordinates is spread over the neighbouring bins."""
    language_model = model.model.text_model
    pretrained = [*language_model.layers.parameters(), *language_model.norm.parameters()]
    new = [new_rows.inputs, new_rows.outputs]
    groups = [{"params": pretrained, "lr": settings.learning_rate}, {"params": new, "lr": settings.new_rows_rate}]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.95), fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, settings.steps // 20, settings.steps)

    generator = np.random.default_rng(settings.seed)  # so every way sees the same batches
    epochs = settings.steps * settings.batch_size // len(samples) + 1
    order = np.concatenate([generator.permutation(len(samples)) for _ in range(epochs)])
    model.train()
    for step in range(settings.steps):
        batch = [samples[index] for index in order[step * settings.batch_size :][: settings.batch_size]]
        rows = [sample.prompt_ids + sample.answer_ids[:-1] for sample in batch]
        hidden = language_model(**model_inputs(model, new_rows.embed, batch, rows), use_cache=False).last_hidden_state
        targets = pad_left([sample.answer_ids for sample in batch], IGNORED)  # (batch, answer length)
        logits = new_rows.logits(hidden[:, -targets.shape[1] :].contiguous())  # only the answer has a loss
        soft_bins = SOFT_BINS if soft_tok else 0.0
        loss = nn.token_loss(logits, targets, torch.ones(targets.shape), tok=soft_tok, soft_bins=soft_bins)

        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(pretrained + new, 1.0)
        optimizer.step()
        schedule.step()
        if (step + 1) % 25 == 0:
            print(f"step {step + 1}: loss {loss.item():.3f}", flush=True)


@torch.no_grad()
def write_answers(model: Any, processor: Any, samples: list[Sample], path: Path) -> None:
    """Greedy answers, without a constraint. The new tokens are special tokens, so decoding must keep those."""
    inputs = model_inputs(model, model.get_input_embeddings(), samples, [sample.prompt_ids for sample in samples])
    generated = model.eval().generate(**inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)
    with path.open("w", encoding="utf-8") as file:
        for sample, ids in zip(samples, generated, strict=True):
            answer = processor.tokenizer.decode(ids, skip_special_tokens=False)
            print(json.dumps({"image_id": sample.image_id, "answer": answer}), file=file)


def train_and_answer(
    way: str, training: p2s.Annotations, validation: p2s.Annotations, out: Path, settings: Settings, features: Any
) -> formats.Format | p2s.Tokenizer:
    """Write `answers.jsonl` in `out`, and return the format that reads it."""
    torch.manual_seed(settings.seed)
    model, processor = load_model(settings)
    word_count = len(processor.tokenizer)
    format = DIGITS
    if way != "text":
        layout = p2s.Tokenizer([p2s.Label(), p2s.Box()], bins=BINS, num_classes=len(training.class_names))
        format = text.add_tokens(processor.tokenizer, layout)
        model.resize_token_embeddings(format.vocab_size)
    if way == "ordered":
        nn.order_embeddings(model, format)

    samples = {}
    for name, dataset in {"train": training, "val": validation}.items():
        formats.export(dataset, format, out / f"{name}.jsonl", trainer="trl", prefix=PROMPT, overwrite=True)
        samples[name] = load_samples(out / f"{name}.jsonl", model, processor, features)
    soft_tok = format if way == "ordered" else None
    fine_tune(model, NewRows(model, word_count), samples["train"], settings, soft_tok)
    write_answers(model, processor, samples["val"], out / "answers.jsonl")
    return format


def mean_box_answers(training: p2s.Annotations, validation: p2s.Annotations) -> list[p2s.Objects]:
    """What can be done without looking: the training set's mean box, with its most common class."""
    box = np.mean([objects.boxes[0] for objects in training], axis=0)
    label = np.bincount([objects.labels[0] for objects in training]).argmax()
    return [p2s.Objects(boxes=[box], labels=[label], width=truth.width, height=truth.height) for truth in validation]


def score(validation: p2s.Annotations, predictions: list[p2s.Objects]) -> dict[str, float]:
    """AP50, and figures that still tell models apart where few boxes reach an IoU of 0.5."""
    ious = []
    corner_errors = []
    right_classes = []
    for truth, predicted in zip(validation, predictions, strict=True):
        if len(predicted):
            ious.append(truth.column("boxes").overlaps(predicted[:1].column("boxes"))[0])
            corner_errors.append(np.abs(truth.boxes[0] - predicted.boxes[0]).mean())
            right_classes.append(truth.labels[0] == predicted.labels[0])
    return {
        "readable": len(ious) / len(validation),
        "right_class": float(sum(right_classes)) / len(validation),
        "mean_iou": float(sum(ious)) / len(validation),
        "error_px": float(np.mean(corner_errors)) if corner_errors else float("nan"),
        "ap50": metrics.evaluate(validation, predictions, task="boxes").as_dict()["ap50"],
    }


def run(out: Path, settings: Settings) -> dict[str, dict[str, float]]:
    """The scores of each way, and of the mean box. They are written to `scores.json` too."""
    count = settings.training_images
    dataset = one_object_scenes(count + settings.validation_images, settings.image_size, settings.seed)
    training = dataset[:count]
    validation = dataset[count:]

    features: dict[Any, torch.Tensor] = {}
    scores = {"mean box": score(validation, mean_box_answers(training, validation))}
    for way in WAYS:
        print(f"Training: {way}", flush=True)
        format = train_and_answer(way, training, validation, out / way, settings, features)
        scores[way] = score(validation, formats.read_answers(out / way / "answers.jsonl", format, validation))
    (out / "scores.json").write_text(json.dumps(scores, indent=2), encoding="utf-8")
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="The folder for the exports, the answers and the scores.")
    for name, default in vars(Settings()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    arguments = vars(parser.parse_args())
    for way, figures in run(arguments.pop("out"), Settings(**arguments)).items():
        print(f"{way:10}", "  ".join(f"{name} {value:.3f}" for name, value in figures.items()))
