"""Making a decision's record fit to keep: no secrets, and no bulk that nothing read."""

from collections.abc import Collection, Sequence

from narrowgate.graph.edges import Edge
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.policy.active import active_bundles
from narrowgate.graph.policy.bundle import Bundle
from narrowgate.graph.redaction import REDACTED, digest_of, is_plain, is_redacted, long_names, redact
from narrowgate.graph.request import Request
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.values import Json

_QUOTING_RIGHTS = ("outside_scope", "no_grant")  # their messages give the nearest permission's values


def redacted_names(bundles: Sequence[Bundle] | None) -> Collection[str]:
    """Every active bundle's redactions count, whomever it binds. None means that policy could not be read."""
    return ("*",) if bundles is None else tuple([name for bundle in bundles for name in bundle.redacted])


def redacted_now(graph: TenantGraph) -> Collection[str]:
    try:
        return redacted_names(active_bundles(graph))
    except MALFORMED:
        return redacted_names(None)


def protect(
    record: Json,
    graph: TenantGraph,
    bundles: Sequence[Bundle] | None,
    request: Request,
    task: TaskNode | None,
    now: int,
    path: Sequence[Edge],
) -> Json:
    """Changes `record`, and returns the fields that it had to hide but that the caller may still see."""
    patterns = redacted_names(bundles)
    if is_plain(request.args, patterns) and (not request.facts or is_plain(request.facts, patterns)):
        if request.facts:
            record["facts"] = request.facts
        return {}
    hidden: dict[str, dict[str, None]] = {"args": {}, "facts": {}}
    # A fingerprint reads every argument, so a decision that rests on one cannot be replayed from a digest.
    may_digest = "approval_id" not in record and record["reason"] != "side_effect_unknown"
    for part, values in (("args", request.args), ("facts", request.facts)):
        kept = record[part] = redact(values, patterns, hidden[part])
        if may_digest and bundles is not None and (long := long_names(kept)):
            read = _names_read(part, graph, bundles, request, task, now)
            for name in (name for name in long if read is not None and name not in read):
                kept[name] = digest_of(kept[name])
                record.setdefault("digested", []).append(f"{part}.{name}")
    if names := [f"{part}.{name}" for part in hidden for name in hidden[part]]:
        record["redacted"] = names
    if not hidden["args"]:
        return {}
    if record["reason"] in _QUOTING_RIGHTS and any(name in record["message"] for name in hidden["args"]):
        record["message"] = _withheld(record["reason"])
    tool = graph.tools.get(request.action)
    fields = [field.name.replace("[]", "") + "." for field in tool.fields] if tool else []
    if not any(field.startswith(f"{name}.") for field in fields for name in hidden["args"]):
        return {}
    # The resources were made from a hidden argument, and would give it away.
    shown = {"resource": record["resource"], "resources": record["resources"]}
    record["message"] = _withheld(record["reason"])
    record["resource"], record["resources"] = request.resource and REDACTED, [REDACTED]
    record["path"] = [edge.id for edge in path if edge.relation not in ("contains", "tuple")]
    return shown


def protect_refusal(record: Json, graph: TenantGraph) -> Json:
    """A refused scope, and its witness, may state the values of arguments."""
    patterns = redacted_now(graph)
    hidden: dict[str, None] = {}
    request, witness = record["request"], record["witness"]

    def without_secrets(part: Json) -> Json:
        return part | {"args": redact(part["args"], patterns, hidden)} if "args" in part else part

    record = record | {
        "request": request | {"scope": [without_secrets(permission) for permission in request["scope"]]},
        "witness": witness and without_secrets(witness),
    }
    return record | {"message": _withheld(record["reason"])} if hidden and witness else record


def chain_for_reviewers(task: TaskNode | None, patterns: Collection[str]) -> list[Json]:
    """What a task gave up is told in terms of its scope, which may fix the value of a redacted argument."""
    chain = []
    for hop in task.chain if task else ():
        data = hop.edge.carried()
        hidden = [name for p in data["scope"] for name in p.get("args", ()) if is_redacted(name, patterns)]
        lines = [
            _withheld("narrower") if any(name in line for name in hidden) else line
            for line in data.get("narrowed", ())
        ]
        chain.append({"task": hop.id, "agent": hop.agent, "narrowed": lines})
    return chain


def _withheld(reason: str) -> str:
    return f"{reason.replace('_', ' ')}; the details would show a redacted argument"


def _names_read(
    part: str,
    graph: TenantGraph,
    bundles: Sequence[Bundle],
    request: Request,
    task: TaskNode | None,
    now: int,
) -> set[str] | None:
    """None means any."""
    tool = graph.tools.get(request.action)
    if part == "facts" and tool and tool.requires:
        return None
    read = (
        _arguments_read(graph, request, task, now) | {"idempotency_key"}
        if part == "args"
        else {"approval_binding"}
    )
    for bundle in bundles:
        names = bundle.reads(request.action)[part == "facts"]
        if names is None:
            return None
        read |= names
    return read


def _arguments_read(graph: TenantGraph, request: Request, task: TaskNode | None, now: int) -> set[str]:
    """The top-level arguments that a walk over this request may look at."""
    tool = graph.tools.get(request.action)
    if tool is None:
        return set()
    names = [
        name
        for hop in (task.chain if task else ())
        for p in hop.scope.for_action(tool.name)
        for name in p.args
    ]
    for holder in task.holders if task else (request.subject,):
        for grants, _ in graph.standing(holder, now).grants:
            constrained = (grant for grant in grants.rules() if grant.args)
            names += (n for g in constrained if g.names(tool.name, graph.roles_of(tool.name)) for n in g.args)
    names += (name for name in (*tool.context.values(), *tool.charges.values()) if isinstance(name, str))
    return {name.split(".")[0] for name in names} | tool.field_arguments
