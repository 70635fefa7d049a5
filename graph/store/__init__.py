"""Where edges, the log and the ledger are kept."""
