"""Putting a decision in the path of a call."""

from narrowgate.api.enforce.calls import Permit, ToolCall
from narrowgate.api.enforce.errors import ApprovalRequired, Denied
from narrowgate.api.enforce.routine import aenforce, enforce

__all__ = ["ApprovalRequired", "Denied", "Permit", "ToolCall", "aenforce", "enforce"]
