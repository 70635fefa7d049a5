"""Policy: bundles, their rules, approvals, budgets and history. It can only tighten what the graph allows."""
