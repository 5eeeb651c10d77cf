"""Copies records between logs and topics, with no model."""
