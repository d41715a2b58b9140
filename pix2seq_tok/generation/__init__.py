"""The logits mask, and scores for what was generated."""
