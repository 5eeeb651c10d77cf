"""The count storage that every model shares."""
