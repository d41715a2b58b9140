"""Encoding, decoding and the saved form. Users take their names from the top level."""

from ._decode import Parsed as Parsed
from ._decode import find_records as find_records
from ._decode import many_rows as many_rows
from ._decode import read_objects as read_objects
from ._decode import without_noise as without_noise
from ._encode import encode_rows as encode_rows
from ._encoded import Encoded as Encoded
from ._options import BatchOptions as BatchOptions
from ._options import Order as Order
from ._options import checked as checked
from ._options import padder_from as padder_from
from ._options import spelt_out as spelt_out
from ._plan import Plan as Plan
from ._prompts import prompt_rows as prompt_rows
from ._sharing import share_vocabulary as share_vocabulary
from ._there_and_back import there_and_back as there_and_back
from ._there_and_back import with_bins as with_bins
from ._tokenizer import Tokenizer as Tokenizer
from ._tokenizer import tokenizer_json as tokenizer_json
