"""Runs the processing step over recorded logs."""
