"""An MCP proxy that puts the gate in front of other servers. It needs the `gateway` extra."""
