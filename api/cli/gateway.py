"""The gateway commands."""
