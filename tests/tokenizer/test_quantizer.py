import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pix2seq_tok import Objects, Point, Quantizer, Tokenizer, dequantize, quantize

NAMES = ["default", "pix2seq", "truncate", "centered", "florence2"]


@given(st.floats(0, 1), st.integers(2, 10**6))
def test_half_bin_bound(u, bins):
    assert abs(dequantize(quantize(u, bins), bins) - u) <= 0.5 / (bins - 1) + 1e-15


@pytest.mark.parametrize("name", NAMES)
@given(size=st.integers(1, 4096), bins=st.integers(2, 2000))
def test_the_compiled_path_equals_the_rule_and_keeps_its_bound(name, size, bins):
    rule, values = Quantizer.named(name), np.arange(size + 1)
    tok = Tokenizer([Point()], bins=bins, quantizer=name)
    ids = tok.encode(Objects(points=np.column_stack([values, values]), width=size, height=size)).ids
    assert np.array_equal(ids[1:-1:2], rule.quantize(values, bins, size=size))
    errors = np.abs(tok.decode(ids, width=size, height=size).points[:, 0] - values)
    assert errors.max() <= rule.max_error(bins, size=size) + 1e-6 * size


def test_ties_go_to_the_even_bin():
    assert quantize([0.125, 0.375], 5).tolist() == [0, 2]


def test_florence2_has_float32_boundaries():
    assert Quantizer.named("florence2").quantize(27, 1000, size=1080) == 24  # exact arithmetic gives 25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quantize([np.nan], 10), "NaN"),
        (lambda: quantize([0.5], 1), "bins must be at least 2"),
        (lambda: dequantize([10], 10), "from 0 to 9"),
        (lambda: Quantizer(offset=0.5), "offset"),
        (lambda: Quantizer.named("round"), "must be one of"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
