"""The gate's side of a guarded call: one commit before the tool runs, and one after."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.records import MUST_AUTHORIZE, call_key
from narrowgate.graph.base.request import Request, parse_request
from narrowgate.graph.base.terms import MAX_OUTPUT, TIMEOUT, Begun, Finished, Objection, Terms
from narrowgate.graph.base.values import Json, digest
from narrowgate.graph.core.decide import AUTHORIZE, CHECK, CHECKPOINT
from narrowgate.graph.engine.authorizing import authorize, settle
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.engine.hearsay import IS_HEARSAY
from narrowgate.graph.engine.records import protect_evidence
from narrowgate.graph.engine.retries import Attempt, Settled
from narrowgate.graph.engine.terms import credential_facts, terms_of
from narrowgate.graph.rights.addresses import read_url
from narrowgate.graph.rights.reach import objection_to
from narrowgate.graph.rights.real_paths import REAL_PATHS
from narrowgate.graph.store.horizon import position_of
from narrowgate.graph.store.log import Entry, read_entry

_CHANGED = Objection("terms_changed", "the task, the policy or the credential has just changed")


class Enforcer(NamedTuple):
    """What an enforcer says of itself."""

    server: str | None
    address: str | None
    paths_ref: str | None
    applies: Collection[str]
    has_resolver: bool
    objection: Objection | None


def begin(
    engine: Engine, request: Request, enforcer: Enforcer, *, spends: bool, attempt: Attempt | None = None
) -> Begun:
    with engine.connection.lock:
        terms = read_terms(engine, request, enforcer.server)
        paths_ref = digest(terms.paths) if terms.paths else None
        if terms.principal and enforcer.address is None and enforcer.paths_ref != paths_ref:
            return Begun(terms, paths_ref)
        objection = objection_to(terms, enforcer.address, has_resolver=enforcer.has_resolver)
        objection = objection or enforcer.objection
        facts = request.facts | credential_facts(terms, request.facts)
        if IS_HEARSAY.get() and not terms.paths:
            facts.pop(REAL_PATHS, None)  # made-up links would pass the call off as another
        if enforcer.address is not None and "allowed_egress" in (capability := terms.capability or {}):
            facts["server_address"] = _loggable(enforcer.address, capability["allowed_egress"])
        request = request._replace(facts=facts)
        # A call that will be refused anyway must not use up an approval, or open one.
        spends = spends and objection is None
        try:
            decision = authorize(engine, request, attempt=attempt) if spends else engine.check(request)
        except Settled as ended:  # perhaps by the objection below, in an answer that was lost
            objection = _unappliable(ended.decision.constraints, enforcer.applies, after_run=False)
            if objection is None:
                raise
            return Begun(terms, paths_ref, ended.decision, objection)
        if decision.outcome == "deny":
            return Begun(terms, paths_ref, decision)
        is_open = spends and decision.outcome != "approval_required"
        objection = objection or _unappliable(decision.constraints, enforcer.applies, after_run=False)
        if is_open and not objection and (terms.principal is None or terms.revision != decision.revision):
            # Another process wrote between the two looks at the store.
            fresh = read_terms(engine, request, enforcer.server)
            is_same = fresh == replace(terms, revision=fresh.revision, checked_at=fresh.checked_at)
            if not (is_same and terms.principal and terms.capability == decision.capability):
                objection = _CHANGED
        if objection and is_open:
            # The gate itself stops the call. But before terms changed, an earlier try may have been let run.
            evidence, never_ran = objection.to_dict(), objection is not _CHANGED
            settle(
                engine, decision.id, "failed", reconciling=False, evidence=evidence, is_witnessed=never_ran
            )
        elif objection:
            report(engine, decision.id, "refused", objection.to_dict())
        return Begun(terms, paths_ref, decision, objection)


def finish(
    engine: Engine,
    decision_id: str,
    status: str,
    *,
    evidence: Json,
    answered: bool,
    args: object,
    facts: object,
    applies: Collection[str],
    objection: Objection | None,
    result: object = None,
    request_id: str | None = None,
) -> Finished:
    """With no `facts`, it only records the outcome. Who called what is the decision's to say."""
    with engine.writing("complete", durable=facts is not None or status == "unknown") as draft:
        entry = _decision(engine, decision_id)
        decided = Decision(entry.id, entry.tenant, entry.at, entry.content(), ())
        if status == "unknown" and not (engine.ledger.read(call_key(decision_id)) or {}).get("same_call"):
            status = "failed"  # a read leaves nothing in doubt
        settle(
            engine,
            decision_id,
            status,
            reconciling=False,
            evidence=evidence,
            answered=answered,
            result=result,
        )
        called = parse_request(decided.subject, decided.action, None, decided.task)
        terms = terms_of(engine.graph, called, engine.find_task(called.task), draft.now, None)
        verdict = None
        if facts is not None and objection is None:
            request = parse_request(*called[:4], args, facts, decided.trace_id)
            if request.problem or "output" in request.facts or not terms.reads_output:
                attempt = Attempt(request_id, [decision_id, request]) if request_id else None
                verdict = authorize(engine, request, checkpoint="output", attempt=attempt)
                if verdict.outcome == "allow_with_constraints":
                    objection = _unappliable(verdict.constraints, applies, after_run=True)
        if objection:
            report(engine, decision_id, "refused", objection.to_dict())
        return Finished(terms, decided, verdict, objection)


def read_terms(engine: Engine, request: Request, server: str | None) -> Terms:
    with engine.reading() as now:
        task = None if request.problem else engine.find_task(request.task)
        return terms_of(engine.graph, request, task, now, server)


def report(engine: Engine, decision_id: str, status: str, evidence: Json) -> None:
    with engine.writing("report", durable=False) as draft:
        entry = _decision(engine, decision_id)
        decided = entry.content()
        record: Json = {"decision": decision_id, "status": status, "operation": "report", "by": engine.actor}
        record |= {key: decided[key] for key in ("task", "principal", "action")}
        record |= {"agents_word": True} if IS_HEARSAY.get() else {}
        record["evidence"] = protect_evidence(evidence, draft.graph)
        engine.log.append("outcome", draft.now, entry.task, record)


def caller_of(engine: Engine, decision_id: str) -> tuple[str, str | None] | None:
    """The subject and the task of a logged decision."""
    with engine.reading():
        try:
            decided = _decision(engine, decision_id).content()
        except InvalidInput:
            return None
    return decided["subject"], decided["task"]


def _decision(engine: Engine, decision_id: str) -> Entry:
    entry = read_entry(engine.connection, engine.tenant, decision_id)
    if entry is None and (horizon := engine.history.horizon()).covers(position_of(decision_id)):
        raise horizon.gone(f"decision {decision_id}", "; if its call is still open, `complete` settles it")
    if entry is None or entry.kind not in (CHECK, AUTHORIZE, CHECKPOINT):
        raise InvalidInput(f"the log of {engine.graph.node} has no decision {quoted(decision_id)}")
    return entry


def _unappliable(
    constraints: Iterable[Json], applies: Collection[str], *, after_run: bool
) -> Objection | None:
    for constraint in constraints:
        name, value = constraint["name"], constraint["value"]
        if name in (TIMEOUT, MAX_OUTPUT):
            fits = type(value) in (int, float) and value > 0 and not (after_run and name == TIMEOUT)
        else:
            fits = name in applies or (name == MUST_AUTHORIZE and not after_run)
        if not fits:
            message = f"rule {constraint['rule']} sets {name}, which nothing here can apply"
            return Objection("constraint_unsupported", message)
    return None


def _loggable(address: str, allowed: Iterable[str]) -> str:
    """A server's URL may hold its key, so only as much of its path is kept as an allowed entry spells out."""
    url = read_url(address)
    if url is None:
        return ""
    prefixes = (read_url(entry, wildcard=True) for entry in allowed)
    segments = max((p.segments for p in prefixes if p and p.includes(url)), key=len, default=[])
    host = f"[{url.host}]" if ":" in url.host else url.host
    port = "" if url.port is None else f":{url.port}"
    return "/".join([f"{url.scheme}://{host}{port}", *map(quote, segments)])
