"""Making a decision's record fit to keep: no secrets, and no bulk that nothing read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, cast

from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.names import argument_steps
from narrowgate.graph.base.records import DecisionRecord
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.secret_shapes import holds_secret, scrub
from narrowgate.graph.base.values import Json
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.core.walk import GRANTED
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rights.real_paths import CWD, REAL_PATHS
from narrowgate.graph.rights.redaction import REDACTED, is_plain, is_redacted, redact, scrubbed, shorten
from narrowgate.graph.rules import kinds
from narrowgate.graph.rules.targets import arguments_read

_QUOTING_RIGHTS = ("outside_scope", "no_grant")  # their messages give the nearest permission's values
_TEXTS = ("message", "subject", "action", "resource", "task", "principal", "resources", "trace_id")
_PLAN_REF = "plan_ref"


def redacted_names(bundles: Sequence[Bundle] | None) -> Collection[str]:
    """Every active bundle's redactions count, whomever it binds. None means that policy could not be read."""
    return ("*",) if bundles is None else tuple([name for bundle in bundles for name in bundle.redacted])


def redacted_now(graph: TenantGraph) -> Collection[str]:
    try:
        return redacted_names(active_bundles(graph))
    except MALFORMED:
        return redacted_names(None)


def needs_no_protection(request: Request, reason: str) -> bool:
    """Where no bundle is active. False proves nothing."""
    return not request.facts and is_plain(request.args) and _has_plain_names(request, reason)


def _has_plain_names(request: Request, reason: str) -> bool:
    if holds_secret(request.resource) or (request.trace_id and holds_secret(request.trace_id)):
        return False
    # The other names of a granted call are the graph's own.
    return reason == GRANTED or not (
        request.problem or any(map(holds_secret, (request.subject, request.action, request.task)))
    )


def protect(
    decided: DecisionRecord,
    graph: TenantGraph,
    bundles: Sequence[Bundle] | None,
    request: Request,
    task: TaskNode | None,
    now: int,
    path: Sequence[Edge],
    is_asked_again: bool,
) -> tuple[DecisionRecord, Json]:
    """The record to keep, and the fields that it had to hide but that the caller may still see.

    While an approval waits, a caller may ask again without end, and the approval has the arguments whole.
    """
    patterns = redacted_names(bundles)
    if (
        is_plain(request.args, patterns)
        and not is_asked_again
        and (not request.facts or is_plain(request.facts, patterns))
        and _has_plain_names(request, decided["reason"])
    ):
        return {**decided, "facts": request.facts} if request.facts else decided, {}
    record: Json = dict(decided)
    hidden: dict[str, dict[str, None]] = {"args": {}, "facts": {}}
    for part, values in (("args", request.args), ("facts", with_keyed_refs(request.facts, graph))):
        if bundles is not None:
            reading = _Reading(part, graph, bundles, request, task, now)
            values = _without_bulk(record, values, reading, is_asked_again)
        record[part] = redact(values, patterns, hidden[part])
    if is_asked_again:  # many short arguments are bulk too
        short = shorten({"*": record["args"]}, graph.digest, most=limits.LOGGED_REPEAT_BYTES)
        if short["*"] is not record["args"]:
            record["args"], record["abridged"] = short, True
    shown = {
        name: record[name] for name in _TEXTS if name in record and scrubbed(record[name]) != record[name]
    }
    record |= scrubbed(shown)
    shown.pop("message", None)
    names = [f"{part}.{name}" for part in hidden for name in hidden[part]]
    if names := names + [name for name in shown if name != "trace_id"]:
        record["redacted"] = names
    if by_name := {name for name in hidden["args"] if is_redacted(name, patterns)}:
        _hide_traces(record, graph, by_name, _arguments_read(graph, request, task, now))
    tool = graph.tools.get(request.action)
    fields = [_dotted(field.steps) for field in tool.fields] if tool else []
    if tool and not tool.fields and len(record["resources"]) > max(1, len(tool.templates)):
        fields += _arguments_read(graph, request, task, now)  # a shell line added the files that it writes
    elif tool and tool.shell and len(record["resources"]) > 1:
        fields += tool.named_arguments
    # A template may have put a secret into lower case, and so out of its shape.
    if not _any_under(fields, by_name if "resources" in shown else hidden["args"]):
        return cast("DecisionRecord", record), shown
    # The resources were made from a hidden argument, and would give it away.
    shown = {"resource": record["resource"], "resources": record["resources"]} | shown
    record["message"] = _withheld(record["reason"])
    record["resource"], record["resources"] = request.resource and REDACTED, [REDACTED]
    record["path"] = [edge.id for edge in path if edge.relation not in ("contains", "tuple")]
    return cast("DecisionRecord", record), shown


def _hide_traces(record: Json, graph: TenantGraph, hidden: Collection[str], read: Collection[str]) -> None:
    """What else in a record is made from its redacted arguments, besides the resources."""
    quotes_a_file = record["message"].startswith("the command writes") and _any_under(read, hidden)
    if quotes_a_file or (record["reason"] in _QUOTING_RIGHTS and any(n in record["message"] for n in hidden)):
        record["message"] = _withheld(record["reason"])
    if REAL_PATHS in record["facts"] and _any_under(read, hidden):
        record["facts"][REAL_PATHS], record["message"] = REDACTED, _withheld(record["reason"])
    for event in record.get("audit", ()):
        if "fingerprints" in event:  # a history rule's, whose request covers the amount that it counts
            event["fingerprints"] = re.sub(
                r"(?<=request\[sha256:)\w+", lambda found: graph.digest(found[0]), event["fingerprints"]
            )


def _any_under(names: Collection[str], hidden: Collection[str]) -> bool:
    return any(parent in hidden for name in names for parent in _with_parents(name))


def _without_bulk(record: Json, values: Json, reading: "_Reading", is_asked_again: bool) -> Json:
    digested: dict[str, None] = {}

    def may_digest(path: str, value: Any) -> bool:
        is_read = reading.reads(path, value)
        if is_read and not (is_asked_again and type(value) is str):
            return False
        if is_read is not False:
            record["abridged"] = True
        digested[f"{reading.part}.{scrub(path)}"] = None
        return True

    short = shorten(values, reading.graph.digest, may_digest)
    if digested:
        record.setdefault("digested", []).extend(digested)
    return short


def protect_evidence(evidence: Json, graph: TenantGraph) -> Json:
    """No decision rests on evidence, but people read it: its long texts go first, and then what is huge."""
    short = shorten(with_keyed_refs(evidence, graph), graph.digest, lambda _, value: type(value) is str)
    short = shorten(short, graph.digest, most=limits.LOGGED_EVIDENCE_BYTES)
    protected: Json = redact(short, redacted_now(graph), {})
    return protected


def with_keyed_refs(value: Any, graph: TenantGraph) -> Any:
    """A plan's reference is a digest of all its arguments, made by an enforcer, which has no key."""
    if type(value) is list:
        return [with_keyed_refs(item, graph) for item in value]
    if type(value) is not dict:
        return value
    return {k: graph.digest(v) if k == _PLAN_REF else with_keyed_refs(v, graph) for k, v in value.items()}


def protect_refusal(record: Json, graph: TenantGraph) -> Json:
    """A refused scope, and its witness, may state the values of arguments."""
    patterns = redacted_now(graph)
    hidden: dict[str, None] = {}
    request, witness = scrubbed(record["request"]), scrubbed(record["witness"])

    def without_secrets(part: Json) -> Json:
        return part | {"args": redact(part["args"], patterns, hidden)} if "args" in part else part

    kept: Json = scrubbed(record) | {
        "request": request | {"scope": [without_secrets(permission) for permission in request["scope"]]},
        "witness": witness and without_secrets(witness),
    }
    return kept | {"message": _withheld(kept["reason"])} if hidden and witness else kept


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
        chain.append({"task": hop.id, "agent": hop.agent, "narrowed": scrubbed(lines)})
    return chain


def _withheld(reason: str) -> str:
    return f"{reason.replace('_', ' ')}; the details would show a redacted argument"


@dataclass
class _Reading:
    """What a decision may have read of a call's `args` or `facts`. Worked out only if a value is long."""

    part: str
    graph: TenantGraph
    bundles: Sequence[Bundle]
    request: Request
    task: TaskNode | None
    now: int

    def reads(self, path: str, value: Any) -> bool | None:
        """Whether the value, or a part of it, is read. None if a rule reads around it and never names it."""
        whole, above = self._by_rights
        if path in above or not whole.isdisjoint(_with_parents(path)):
            return True
        names, words = self._by_policy
        if names is not None and names.isdisjoint(_with_parents(path)):
            return False
        is_named = "." not in path or path.rpartition(".")[2] in words or path in (names or ())
        return True if is_named or type(value) is not str else None

    @cached_property
    def _by_rights(self) -> tuple[set[str], set[str]]:
        tool = self.graph.tools.get(self.request.action)
        if self.part == "args":
            whole = _arguments_read(self.graph, self.request, self.task, self.now)
        else:
            whole = set(self.request.facts) if tool and tool.requires else {REAL_PATHS, CWD}
        return whole, {parent for name in whole for parent in _with_parents(name)}

    @cached_property
    def _by_policy(self) -> tuple[frozenset[str] | None, set[str]]:
        """The top-level names, where None means any, and every word of the rules."""
        action = self.request.action
        read = kinds.reads(self.bundles, action)
        names = read.facts if self.part == "facts" else read.args
        rules = [b.checkpoints.rules[index] for b in self.bundles for index in b.checkpoints.about(action)]
        words = {word for rule in rules for word in re.findall(r"[\w-]+", rule.predicate or "")}
        return names, words


def _dotted(steps: Sequence[str]) -> str:
    """As `redact` and `shorten` name a value: the items of a list have the name of the list."""
    return ".".join(step for step in steps if step != "[]")


def _with_parents(path: str) -> list[str]:
    return list(accumulate(path.split(".", limits.ARGUMENT_DEPTH), "{}.{}".format))


def _arguments_read(graph: TenantGraph, request: Request, task: TaskNode | None, now: int) -> set[str]:
    """The dotted names of the arguments that a walk over this request may look at."""
    tool = graph.tools.get(request.action)
    if tool is None:
        return set()
    names = [
        name
        for hop in (task.chain if task else ())
        for p in hop.scope.for_action(tool.name)
        for name in p.args
    ]
    for holder in graph.holders(task.holders if task else (request.subject,), now):
        for grants, _ in holder.grants:
            constrained = (grant for grant in grants.compiled() if grant.args)
            names += (n for g in constrained if g.names(tool.name, graph.roles_of(tool.name)) for n in g.args)
    names += (name for name in (*tool.context.values(), *tool.charges.values()) if isinstance(name, str))
    names += tool.named_arguments
    names += arguments_read(graph, tool)
    return set(map(_dotted, (*map(argument_steps, names), *(field.steps for field in tool.fields))))
