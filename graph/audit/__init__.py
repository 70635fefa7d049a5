"""Reading the log back: searching, verifying, replaying, pruning and exporting it."""
