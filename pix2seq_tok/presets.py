"""Tokenizers that give the ids of published implementations."""

from typing import Any

from ._base.text_codec import TextCodec
from .fields import Box, Field, Keypoints, Label, Point, Polygon, Text
from .grammar import Vocab
from .tokenizer import Tokenizer

__all__ = ["pix2poly", "pix2seq", "pix2seq_captions", "pix2seq_keypoints", "pix2seq_polygons"]


def pix2poly(*, bins: int = 224) -> Tokenizer:
    """Pix2Poly's vertices: y before x, as its datasets hand them to its tokenizer."""
    return Tokenizer([Point("yx")], bins=bins)


def pix2seq(*, num_classes: int = 900) -> Tokenizer:
    """Google's detection. Its checkpoints take raw COCO category ids as labels."""
    return _google([Box("yxyx"), Label()], task=10, num_classes=num_classes, noise=True)


def pix2seq_keypoints(*, count: int = 17, num_classes: int = 900) -> Tokenizer:
    """Google's keypoints: one person a sequence, whose box and class are the prompt."""
    return _google([Box("yxyx"), Label(), Keypoints(count, "yx")], task=12, num_classes=num_classes, single=True)


def pix2seq_polygons(*, num_classes: int = 900) -> Tokenizer:
    """Google's instance segmentation: one instance a sequence, whose box and class are the prompt."""
    outline = Polygon(order="yx", separators=2, end=False)
    return _google([Box("yxyx"), Label(), outline], task=11, num_classes=num_classes, single=True)


def pix2seq_captions(text_tokenizer: TextCodec) -> Tokenizer:
    """Google's captions: text from id 3000, ended by the text tokenizer's own `</s>` as in SentencePiece.

    A text tokenizer without that token ends with id 42, which Google leaves free.
    """
    field = Text(text_tokenizer)
    own_end = text_tokenizer._backend.token_to_id("</s>")
    end = 3000 + own_end if own_end in text_tokenizer._control_ids else 42
    vocab = Vocab(bos=13, eos=0, pad=0, coord_start=1000, noise=30, end=end, text_start=3000)
    return Tokenizer([field], bins=1000, noise=True, single=True, quantizer="pix2seq", vocab=vocab)


def _google(layout: list[Field], task: int, **settings: Any) -> Tokenizer:
    vocab = Vocab(bos=task, eos=0, pad=0, coord_start=1000, class_start=100, noise=30, sep=40, missing=41, size=3000)
    return Tokenizer(layout, bins=1000, quantizer="pix2seq", vocab=vocab, **settings)
