"""OpenID AuthZEN 1.0, with its profiles for approvals and obligations."""
