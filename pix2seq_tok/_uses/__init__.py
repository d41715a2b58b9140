"""What follows from a tokenizer: targets, scores, constrained decoding, the round-trip check."""
