"""Fields, and the grammar that a list of them makes."""
