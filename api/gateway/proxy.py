"""What a caller may see of the servers, and its calls on their way through the enforcement routine."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from mcp import MCPError
from mcp.types import CONNECTION_CLOSED, Tool
from referencing import Registry

from narrowgate.api.enforce import Denied, Permit, ToolCall
from narrowgate.api.enforce.calls import Resolver
from narrowgate.api.enforce.conditions import Objection, objection_to
from narrowgate.api.enforce.routine import Enforcement, resolve
from narrowgate.api.enforce.waiting import AWAITING
from narrowgate.api.gateway.catalogs import Catalog, Catalogs, definition_digest
from narrowgate.api.gateway.settings import Server
from narrowgate.api.gateway.upstream import Listing, Upstream
from narrowgate.graph.errors import InvalidInput, Unavailable, quoted
from narrowgate.graph.prose import listing
from narrowgate.graph.terms import Terms
from narrowgate.graph.values import Json

# Resources and prompts are granted as these two tools, which no server's own tool may stand for.
READ_RESOURCE, GET_PROMPT = "resources/read", "prompts/get"

logger = logging.getLogger("narrowgate.gateway")
Send = Callable[[Any, Json], Awaitable[Any]]  # takes a session and the authorized arguments


class Caller(NamedTuple):
    subject: str
    task: str | None


def clashes(offers: Iterable[tuple[Upstream, str]]) -> dict[str, list[str]]:
    """Each name that several servers offer, with those servers."""
    servers: dict[str, dict[str, None]] = {}
    for upstream, name in offers:
        servers.setdefault(upstream.server.prefix + name, {})[upstream.name] = None
    return {name: list(names) for name, names in servers.items() if len(names) > 1}


def refuse_clashes(offers: Iterable[tuple[Upstream, str]]) -> None:
    if found := clashes(offers):
        servers = listing(list(dict.fromkeys(server for names in found.values() for server in names)))
        names = listing(list(map(quoted, found)))
        raise InvalidInput(f'the servers {servers} offer the same tools ({names}); give one a "prefix"')


class Gateway:
    def __init__(
        self,
        gate: Any,
        servers: Mapping[str, Server],
        credentials: Resolver | None = None,
        observe: bool = False,
    ) -> None:
        self.gate, self.credentials, self.observe = gate, credentials, observe
        self.upstreams = [Upstream(name, server) for name, server in servers.items()]
        self.catalogs = Catalogs()
        # A name stays with the server that had it first, so no other can come to stand in for it.
        self._owners: dict[str, Upstream] = {}

    async def start(self) -> None:
        """Raises InvalidInput if two servers offer one name."""

        async def names(upstream: Upstream) -> list[str]:
            found = [] if upstream.server.credential_env else (await upstream.list("tools")).items
            return [tool.name for tool in found]

        offers = await self._from_each(names)
        refuse_clashes(offers)
        self._assign(offers)

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams))

    async def tools(self, caller: Caller) -> list[Tool]:
        usable = set(await AWAITING.call(self.gate.tools, *caller))
        offers = await self._offered_tools(caller) if usable or self.observe else []
        named = ((upstream, upstream.server.prefix + tool.name, tool) for upstream, tool in offers)
        return [
            tool.model_copy(update={"name": name})
            for upstream, name, tool in named
            if self._owners.get(name) is upstream and (self.observe or name in usable)
        ]

    async def call_tool(self, caller: Caller, name: str, args: Json) -> Json:
        if name not in self._owners:
            await self._offered_tools(caller)
        upstream = self._owners.get(name)
        missing = Objection("tool_unavailable", f"no server offers {quoted(name)} now")
        if upstream is None:
            await self._refuse(self._attempt(caller, name, args), missing)
        own_name = name.removeprefix(upstream.server.prefix)
        try:
            catalog = await self._catalog(caller, upstream)
        except Unavailable as error:
            await self._refuse(
                self._attempt(caller, name, args, upstream), missing._replace(message=str(error))
            )
        if catalog is None or own_name not in catalog.tools:
            await self._refuse(self._attempt(caller, name, args, upstream), missing)
        tool = catalog.tools[own_name]
        definition = definition_digest(tool)
        facts = {"approval_binding": [upstream.name, definition], "catalog_cache_evidence": catalog.evidence}
        attempt = self._attempt(caller, name, args, upstream, facts)

        async def confirm(permit: Permit) -> None:
            """An approval is for the tool as it is now, and not as it was cached."""
            if permit.decision.approval_id and catalog.evidence["cache_hit"]:
                fresh = await self._catalog(caller, upstream, refresh=True)
                current = fresh.tools.get(own_name) if fresh else None
                if current is None or definition_digest(current) != definition:
                    raise Denied(permit.decision, "tool_changed", f"{name} has changed since it was approved")

        if not self.observe and (misfit := _misfit(tool, args)):
            await self._refuse(attempt, misfit)
        return await self._send(attempt, upstream, lambda session, a: session.call_tool(own_name, a), confirm)

    async def granted(self, caller: Caller, kind: str) -> list[Any]:
        """The `resources`, `resource_templates` or `prompts` that the caller may ask for."""
        action, shown = GET_PROMPT if kind == "prompts" else READ_RESOURCE, []
        for upstream, item in await self._offered(caller, action, kind):
            key = {"name": item.name} if kind == "prompts" else {"uri": _uri_of(item)}
            with suppress(Denied):
                if not self.observe:
                    await self._attempt(caller, action, {"server": upstream.name, **key}, upstream).preview()
                name = upstream.server.prefix + item.name if kind == "prompts" else item.name
                shown.append(item.model_copy(update={"name": name}))
        return shown

    async def read_resource(self, caller: Caller, uri: str) -> Json:
        owners = {u for u, item in await self._offered(caller, READ_RESOURCE, "resources") if item.uri == uri}
        templates = [] if owners else await self._offered(caller, READ_RESOURCE, "resource_templates")
        owners |= {u for u, item in templates if uri.startswith(item.uri_template.partition("{")[0])}
        if ".." in re.split(r"[/\\]", unquote(unquote(uri))) and not self.observe:
            owners = set()
        return await self._fetch(
            caller, READ_RESOURCE, owners, {"uri": uri}, lambda session, a: session.read_resource(a["uri"])
        )

    async def get_prompt(self, caller: Caller, name: str, arguments: Json | None) -> Json:
        offers = await self._offered(caller, GET_PROMPT, "prompts")
        owners = {u: item.name for u, item in offers if u.server.prefix + item.name == name}
        args = {"name": next(iter(owners.values()), name), "arguments": arguments or {}}
        return await self._fetch(
            caller,
            GET_PROMPT,
            set(owners),
            args,
            lambda session, a: session.get_prompt(a["name"], a["arguments"]),
        )

    async def _fetch(
        self, caller: Caller, action: str, owners: set[Upstream], args: Json, send: Send
    ) -> Json:
        if len(owners) != 1:
            objection = Objection(
                "not_offered", f"{len(owners) or 'no'} servers offer this; it takes just one"
            )
            await self._refuse(self._attempt(caller, action, {"server": "-", **args}), objection)
        upstream = owners.pop()
        attempt = self._attempt(caller, action, {"server": upstream.name, **args}, upstream)
        return await self._send(attempt, upstream, send)

    def _attempt(
        self,
        caller: Caller,
        action: str,
        args: Json,
        upstream: Upstream | None = None,
        facts: Json | None = None,
    ) -> Enforcement:
        facts = (facts or {}) | ({"observed": True} if self.observe else {})
        call = ToolCall(
            caller.subject,
            action,
            caller.task,
            args,
            facts | {"mcp_server": upstream.name} if upstream else facts,
            credentials=self.credentials if upstream is None or upstream.takes_credentials else None,
            address=upstream.server.url if upstream else None,
        )
        return Enforcement(self.gate, call, AWAITING)

    async def _refuse(self, attempt: Enforcement, objection: Objection) -> NoReturn:
        """The gate is asked even so: the attempt is logged, and its denial tells a model more."""
        raise Denied(await attempt.preview(objection), *objection)

    async def _send(
        self,
        attempt: Enforcement,
        upstream: Upstream,
        send: Send,
        confirm: Callable[[Permit], Awaitable[None]] | None = None,
    ) -> Json:
        is_tool = attempt.call.action not in (READ_RESOURCE, GET_PROMPT)

        async def tool(permit: Permit) -> Json:
            permit.sent = False
            if confirm:
                await confirm(permit)
            try:
                async with upstream.session(permit.credential) as session:
                    if is_tool and permit.credential:  # a new session must learn the schemas
                        await session.list_tools()
                    permit.sent = is_tool
                    result = await send(session, permit.args)
                answer = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
            except Exception as error:
                said = isinstance(error, MCPError) and error.code != CONNECTION_CLOSED
                answer = failure(
                    f"The server {upstream.name} failed: {error if said else type(error).__name__}"
                )
            permit.is_error = bool(answer.get("isError"))
            return upstream.without_secrets(answer)

        if self.observe:
            return await tool(await self._observed(attempt))
        answer: Json = await attempt.run(tool)
        return answer

    async def _observed(self, attempt: Enforcement) -> Permit:
        """Logs the decision, and permits the call whatever it is. Credentials stay their owners'."""
        try:
            verdict = str(await attempt.preview())
        except Denied as denial:
            verdict = f"deny ({denial.reason}): {denial.message}"
        if not verdict.startswith("allow"):
            logger.warning("NOT ENFORCED: %s would be %s", quoted(attempt.call.action), verdict)
        credential = await self._credential(attempt.call, attempt.terms)
        return Permit(attempt.decision, dict(attempt.call.args), credential=credential)

    async def _credential(self, call: ToolCall, terms: Terms) -> str | None:
        if terms.credential is None:
            return None
        secret = None
        if terms.binding and call.credentials and not objection_to(call, terms):
            secret, _ = await resolve(call.credentials, terms.binding, AWAITING)
        if secret is None:
            raise Unavailable(f"{terms.credential['connection_ref']} has no usable credential")
        return secret

    async def _reach(
        self, caller: Caller, upstream: Upstream, kind: str
    ) -> tuple[Terms, Callable[[], Awaitable[Listing]]] | None:
        """The terms on which the caller may list this server, and how; None if it may not."""
        terms = await AWAITING.call(self.gate.terms, caller.subject, None, caller.task, server=upstream.name)
        call = self._attempt(caller, f"{kind}/list", {}, upstream).call
        if not self.observe and (
            terms.principal is None or terms.mcp["blocked"] or objection_to(call, terms)
        ):
            return None

        async def fetch() -> Listing:
            return await upstream.list(kind, await self._credential(call, terms))

        return terms, fetch

    async def _catalog(self, caller: Caller, upstream: Upstream, *, refresh: bool = False) -> Catalog | None:
        reach = await self._reach(caller, upstream, "tools")
        return reach and await self.catalogs.get(upstream.name, caller.subject, *reach, refresh=refresh)

    async def _offered_tools(self, caller: Caller) -> list[tuple[Upstream, Tool]]:
        async def tools(upstream: Upstream) -> Iterable[Tool]:
            catalog = await self._catalog(caller, upstream)
            return catalog.tools.values() if catalog else ()

        offers = await self._from_each(tools)
        self._assign([(upstream, tool.name) for upstream, tool in offers])
        return offers

    async def _offered(self, caller: Caller, action: str, kind: str) -> list[tuple[Upstream, Any]]:
        async def items(upstream: Upstream) -> list[Any]:
            reach = await self._reach(caller, upstream, kind)
            return (await reach[1]()).items if reach else []

        is_open = self.observe or action in await AWAITING.call(self.gate.tools, *caller)
        return await self._from_each(items) if is_open else []

    async def _from_each(
        self, read: Callable[[Upstream], Awaitable[Iterable[Any]]]
    ) -> list[tuple[Upstream, Any]]:
        """A server that is down takes only its own items with it."""

        async def items(upstream: Upstream) -> list[tuple[Upstream, Any]]:
            try:
                return [(upstream, item) for item in await read(upstream)]
            except Unavailable as error:
                logger.warning("%s", error)
                return []

        return [offer for offers in await asyncio.gather(*map(items, self.upstreams)) for offer in offers]

    def _assign(self, offers: list[tuple[Upstream, str]]) -> None:
        disputed = clashes(offers)
        for name, servers in disputed.items():
            logger.warning('%s offer %s; give one a "prefix"', listing(servers), quoted(name))
        for upstream, own_name in offers:
            name = upstream.server.prefix + own_name
            if name not in disputed and name not in (READ_RESOURCE, GET_PROMPT):
                self._owners.setdefault(name, upstream)


def failure(line: str) -> Json:
    return {"content": [{"type": "text", "text": line}], "isError": True}


def _uri_of(item: Any) -> str:
    return str(getattr(item, "uri", None) or item.uri_template)


def _misfit(tool: Tool, args: Json) -> Objection | None:
    """A server may coerce what does not fit its schema, and so run other values than were authorized."""
    schema = tool.input_schema
    try:
        # The empty registry keeps a `$ref` from being fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        error = next(iter(validator.iter_errors(args)), None)
    except Exception:
        return Objection("invalid_arguments", f"the server's schema for {tool.name} cannot be applied")
    if error is None:
        return None
    # The library's other messages quote the value, which may be secret.
    names_only = error.validator in ("required", "additionalProperties")
    rule = error.message if names_only else f"must meet {error.validator}: {error.validator_value}"
    return Objection("invalid_arguments", f"{'.'.join(map(str, error.path)) or 'arguments'}: {rule}"[:300])
