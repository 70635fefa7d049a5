"""Warrants: a task's part of the graph, signed, so that a service can decide with no store.

Only `issuing` knows the store. The rest is imported by programs that have none.
"""
