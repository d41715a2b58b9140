"""Encoding, decoding and the saved form."""

from ._decode import Parsed, find_records, many_rows, read_objects, without_noise
from ._encode import encode_rows
from ._encoded import Encoded
from ._options import BatchOptions, Order, checked, padder_from, spelt_out
from ._plan import Plan
from ._prompts import prompt_rows
from ._sharing import share_vocabulary
from ._there_and_back import there_and_back, with_bins
from ._tokenizer import Tokenizer, tokenizer_json

__all__ = [
    "BatchOptions",
    "Encoded",
    "Order",
    "Parsed",
    "Plan",
    "Tokenizer",
    "checked",
    "encode_rows",
    "find_records",
    "many_rows",
    "padder_from",
    "prompt_rows",
    "read_objects",
    "share_vocabulary",
    "spelt_out",
    "there_and_back",
    "tokenizer_json",
    "with_bins",
    "without_noise",
]
