"""The ways in: Python, the command line, HTTP, the gateway and the adapters."""
