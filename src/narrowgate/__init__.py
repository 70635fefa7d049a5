"""An authorization graph for AI agents."""
