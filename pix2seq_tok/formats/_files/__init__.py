"""Whole datasets as JSON lines, both ways: prompts and answers for a trainer, or token ids."""
