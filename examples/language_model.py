"""Teach a tiny language model to answer prompts with boxes, and let it generate under the grammar.

    python examples/language_model.py

The model has random weights and sees no image, so it only learns the answers by heart. A real
vision-language model takes the same calls.
"""

import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import pix2seq_tok as p2s
from pix2seq_tok.nn import token_loss
from pix2seq_tok.text import TextTokenizer, add_tokens

SIZE = {"width": 640, "height": 480}
ANSWERS = {
    "find the pets": p2s.Objects(boxes=[[48, 240, 195, 371], [400, 60, 600, 300]], texts=["dog", "grey cat"], **SIZE),
    "where can I sit?": p2s.Objects(boxes=[[200, 200, 500, 470]], texts=["armchair"], **SIZE),
}


def run(name: str = "openai-community/gpt2", steps: int = 80) -> list[p2s.Objects]:
    text = p2s.Text(TextTokenizer.from_pretrained(name))
    tok = add_tokens(AutoTokenizer.from_pretrained(name), p2s.Tokenizer([p2s.Box(), text], bins=100, prompt=[text]))

    torch.manual_seed(0)
    ids = {"bos_token_id": tok.bos_id, "eos_token_id": tok.eos_id, "pad_token_id": tok.pad_id}
    model = GPT2LMHeadModel(
        GPT2Config(n_positions=64, n_embd=32, n_layer=2, n_head=2, **ids, vocab_size=tok.vocab_size)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

    batch = p2s.training_batch(tok, ANSWERS.values(), prompts=list(ANSWERS), seeds=[0, 1], order="given")
    inputs, targets, weights = map(torch.from_numpy, (batch.inputs, batch.targets, batch.weights))
    for _ in range(steps):
        optimizer.zero_grad()
        token_loss(model(inputs).logits, targets, weights).backward()
        optimizer.step()

    start = tok.encode_prompts(list(ANSWERS))
    grammar = p2s.LogitsProcessor(tok, max_new_tokens=24, prompt_length=start.ids.shape[1])
    generated = model.eval().generate(
        torch.from_numpy(start.ids),
        attention_mask=torch.from_numpy(start.mask),
        max_new_tokens=24,
        logits_processor=[grammar],
    )
    return tok.decode_batch(generated, **SIZE)


if __name__ == "__main__":
    for prompt, found in zip(ANSWERS, run(), strict=True):
        print(prompt, "->", list(zip(found.texts, found.boxes.round().tolist(), strict=True)))
