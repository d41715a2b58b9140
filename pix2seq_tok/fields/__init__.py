"""How each column is written as tokens."""
