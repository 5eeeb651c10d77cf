"""A replay's HTML report."""
