"""Questions about a whole tenant: who can do what, and what a change would do."""
