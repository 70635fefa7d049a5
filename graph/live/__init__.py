"""The live edges of one tenant, held in memory and indexed for the walk."""
