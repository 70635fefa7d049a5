"""Comparing scopes, by searching for a call that one admits and another does not."""
