"""Putting a decision in the path of a call."""
