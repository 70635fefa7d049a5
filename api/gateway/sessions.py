"""Each task's share of the gateway's HTTP sessions, so that one token cannot take them all."""

from collections import Counter
from contextlib import suppress

from mcp.server.streamable_http_manager import DEFAULT_MAX_SESSIONS, StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from narrowgate.graph.base.limits import TASK_SESSIONS

SESSION = "mcp-session-id"


class SharedSessions:
    """A task that opens one too many loses the one that has been idle longest, most likely abandoned."""

    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        self._manager = manager
        self._of_task: dict[str, list[str]] = {}  # in both, the last used is last
        self._busy = Counter[str]()  # the requests under way in each session

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            is_served = message["type"] == "http.response.start" and message["status"] < 400
            if is_served and (session := Headers(raw=message["headers"]).get(SESSION)):
                await self._note(scope, session)
            await send(message)

        named = Headers(scope=scope).get(SESSION, "")
        self._busy[named] += 1
        try:
            await self._manager.handle_request(scope, receive, noting)
        finally:
            self._busy[named] -= 1
            if not self._busy[named]:
                del self._busy[named]

    async def _note(self, scope: Scope, session: str) -> None:
        task = scope["user"].access_token.subject
        held = self._of_task[task] = self._of_task.pop(task, [])
        with suppress(ValueError):
            held.remove(session)
        if scope["method"] != "DELETE":
            held.append(session)
        if len(self._of_task) > DEFAULT_MAX_SESSIONS:  # the manager does not say when one has timed out
            del self._of_task[next(iter(self._of_task))]
        if len(held) > TASK_SESSIONS:
            held.remove(stalest := min(held[:-1], key=lambda each: each in self._busy))
            ending = {**scope, "method": "DELETE", "headers": [(SESSION.encode(), stalest.encode())]}
            await self._manager.handle_request(ending, _no_body, _unheard)


async def _no_body() -> Message:
    return {"type": "http.request", "body": b""}


async def _unheard(message: Message) -> None:
    pass
