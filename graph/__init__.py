"""The engine: types, the walk, narrowing, policy, the store, the log and analysis."""
