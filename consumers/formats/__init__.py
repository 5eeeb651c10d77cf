"""Log files in every supported format become records."""
