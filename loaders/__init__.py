"""Files in, validated objects out, with errors that point at file, line and key."""
