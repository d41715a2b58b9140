"""The tokenizer: encoding, decoding and the saved form."""
