"""The textbook's formulas, a file each. One that has a form for whole matrices keeps it there."""
