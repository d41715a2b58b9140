"""Plain values and the operations on them that need no layout."""
