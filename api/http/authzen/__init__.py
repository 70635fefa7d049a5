"""OpenID AuthZEN 1.0, with its profiles for approvals and obligations."""

from narrowgate.api.http.authzen.routes import router

__all__ = ["router"]
