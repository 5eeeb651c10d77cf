"""Runs batches through the counts: one compiled loop, into which each model puts its spec."""
