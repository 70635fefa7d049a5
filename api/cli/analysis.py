"""The analysis commands."""
