"""Summaries as text for a terminal, and a replay's HTML report."""
