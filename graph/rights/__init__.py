"""What a permission says, and whether it admits a call."""
