"""Gate's calls that spend, that wait for people, and that change policy."""

import time
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from narrowgate.api.gate import powers, prepare
from narrowgate.api.gate.base import GateBase
from narrowgate.api.gate.checks import Values
from narrowgate.api.wire.operation import ADMIN, AGENT, READER, REVIEWER, RUNTIME, Operation
from narrowgate.graph.audit.results import BundleVersion
from narrowgate.graph.base import limits
from narrowgate.graph.base.approval import STATES, WATCH_SECONDS, Approval, parse_timeout
from narrowgate.graph.base.caller import Caller
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import parse_label, parse_name
from narrowgate.graph.base.request import parse_request
from narrowgate.graph.base.task import Task
from narrowgate.graph.base.values import Json, parse_object
from narrowgate.graph.bundles import active
from narrowgate.graph.changes import writes
from narrowgate.graph.changes.bundles import activation, keep
from narrowgate.graph.gaps.search import GapSearch
from narrowgate.graph.rules.budgets import parse_charge
from narrowgate.loaders.bundles import locate_faults, read_bundle
from narrowgate.loaders.documents import Source

if TYPE_CHECKING:
    from narrowgate.graph.engine.retries import Attempt

CHECKPOINT_BYTES = limits.BODY_BYTES + 2 * limits.OUTPUT_BYTES  # an output as JSON, with its quotes escaped
_CHECKPOINTS = ("input", "llm", "state", "tool_execution", "output", "handoff")


def parse_request_id(request_id: object) -> str:
    if not isinstance(request_id, str):
        raise InvalidInput("request_id must be text, such as str(uuid4())")
    try:
        return parse_label(request_id)
    except InvalidInput as error:
        raise InvalidInput(f"request_id: {error}") from None


def attempt_at(request_id: object, *content: object) -> "Attempt | None":
    if request_id is None:
        return None
    from narrowgate.graph.engine.retries import Attempt

    return Attempt(parse_request_id(request_id), content)


def _waiting(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if (token := caller.token) is None:
        return powers.reviewing(gate, caller, arguments)
    with gate._engine.reading():
        approval = gate._engine.approvals.get(id_of(arguments.get("approval_id")))
    # The same answer whether or not the approval exists.
    if approval is None or (approval.subject, approval.task) != (token.agent, token.task):
        raise InvalidInput(f"this token waits only for the approvals of {token.task}")
    return None


def approvals_after(
    gate: GateBase, after: str | None, count: int | None, state: str | None = "pending"
) -> list[Approval]:
    """A page of `approvals`, from just past the one that the decision `after` asked for."""
    engine, wanted = gate._engine, None if state is None else one_of(state, "state", STATES)
    with engine.reading():
        return engine.approvals.in_state(wanted, "" if after is None else parse_label(after), count)


class PolicyCalls(GateBase):
    @Operation(
        "POST /v1/authorize",
        AGENT,
        prepare=prepare.question,
        confine=powers.as_subject,
        is_repeatable=True,
        is_strict=False,
    )
    def authorize(
        self,
        subject: str,
        action: str,
        resource: str | None = None,
        task: str | Task | None = None,
        args: Values = None,
        *,
        facts: Values = None,
        trace_id: str | None = None,
        charge: Mapping[str, Any] | None = None,
        request_id: str | None = None,
    ) -> Decision:
        """What runs before a tool does: check, use up the approval, charge and log, in one transaction.

        A call that is denied, or that waits for approval, is charged nothing. Report what came of one
        that goes ahead with `complete`. Sent again under its `request_id`, it spends nothing more.
        """
        from narrowgate.graph.engine import authorizing

        request = parse_request(subject, action, resource, task, args, facts, trace_id)
        try:
            extra = None if charge is None else parse_charge(charge)
            attempt = attempt_at(request_id, "authorize", request, extra)
        except InvalidInput as error:
            request, extra, attempt = request._replace(problem=request.problem or str(error)), None, None
        return authorizing.authorize(self._engine, request, charge=extra, attempt=attempt)

    @Operation(
        "POST /v1/decisions/complete",
        AGENT,
        confine=powers.reporting,
        prepare=prepare.outcome,
        is_repeatable=True,
    )
    def complete(
        self,
        decision_id: str | Decision,
        status: str,
        *,
        evidence: Values = None,
        answered: bool = False,
        result: Any = None,
    ) -> None:
        """Report `succeeded`, `failed` (nothing happened, so its charges go back) or `unknown`.

        With `unknown`, `answered` says that the tool replied with an error, and did not fall silent.
        Of the `result` of a call that succeeded, the fields in its tool's `vouches` are read.
        """
        from narrowgate.graph.engine import authorizing

        status = one_of(status, "status", ("succeeded", "failed", "unknown"))
        details = parse_object(evidence, "evidence")
        authorizing.settle(
            self._engine,
            id_of(decision_id),
            status,
            reconciling=False,
            evidence=details,
            answered=answered is True,
            result=result,
        )

    @Operation("POST /v1/decisions/reconcile", RUNTIME, is_repeatable=True)
    def reconcile(self, decision_id: str | Decision, status: str, *, evidence: Values = None) -> None:
        """Settle a call that is `unknown`, or that never completed, as `succeeded` or `failed`."""
        from narrowgate.graph.engine import authorizing

        status = one_of(status, "status", ("succeeded", "failed"))
        details = parse_object(evidence, "evidence")
        authorizing.settle(self._engine, id_of(decision_id), status, reconciling=True, evidence=details)

    @Operation(
        "POST /v1/checkpoint",
        RUNTIME,
        prepare=prepare.question,
        body_bytes=CHECKPOINT_BYTES,
        is_repeatable=True,
    )
    def checkpoint(
        self,
        name: str,
        subject: str,
        task: str | Task | None = None,
        facts: Values = None,
        *,
        action: str | None = None,
        args: Values = None,
        trace_id: str | None = None,
        request_id: str | None = None,
    ) -> Decision:
        """Run the rules of `input`, `llm`, `state` or `output`. `action` and `args` name the call, if any."""
        from narrowgate.graph.engine import authorizing

        name = one_of(name, "checkpoint", _CHECKPOINTS)
        request = parse_request(
            subject, name if action is None else action, None, task, args, facts, trace_id
        )
        request = request._replace(action="") if action is None else request
        attempt = attempt_at(request_id, name, request)
        return authorizing.authorize(self._engine, request, checkpoint=name, attempt=attempt)

    @Operation(
        "GET /v1/approvals",
        READER | REVIEWER,
        order=lambda _, a: a.decision_id,
        items_after=approvals_after,
        confine=powers.reviewing,
    )
    def approvals(self, state: str | None = "pending") -> list[Approval]:
        """The approvals in one state, or with None all of them, oldest first."""
        return approvals_after(self, None, None, state)

    @Operation("GET /v1/approvals/show", READER | REVIEWER, confine=powers.reviewing)
    def approval(self, approval_id: str) -> Approval:
        from narrowgate.graph.engine.approvals import find_approval

        engine = self._engine
        with engine.reading():
            return find_approval(engine, id_of(approval_id))

    @Operation("POST /v1/approvals/resolve", REVIEWER, confine=powers.answering)
    def resolve(
        self,
        approval_id: str | Approval,
        *,
        by: str,
        decision: str,
        remember: bool = False,
        comment: str | None = None,
    ) -> Approval:
        """Answer `approved` or `rejected`. Raises Refused unless `by` is one of its reviewers.

        A `comment` is logged, and that of a rejection is told to the agent.
        With `remember`, the last reviewer vouches for what flow asked about, for that tool and run.
        """
        from narrowgate.graph.engine.approvals import resolve

        decision = one_of(decision, "decision", ("approved", "rejected"))
        if not isinstance(remember, bool):
            raise InvalidInput("remember is true or false")
        return resolve(
            self._engine, id_of(approval_id), parse_name(by), decision, remember, _comment(comment)
        )

    @Operation("POST /v1/approvals/wait", READER | REVIEWER | AGENT, confine=_waiting)
    def wait(self, approval_id: str | Approval, *, timeout: float | None = None) -> Approval:
        """The approval, as soon as it is no longer pending, or as it is after `timeout` seconds.

        Over HTTP one request is held for 25 seconds at most, and the clients then send the next.
        """
        end = time.monotonic() + parse_timeout(timeout)
        while (approval := self.approval(id_of(approval_id))).state == "pending":
            if (left := end - time.monotonic()) <= 0:
                break
            time.sleep(min(left, WATCH_SECONDS))
        return approval

    @Operation(
        "POST /v1/bundles",
        ADMIN,
        prepare=prepare.bundle,
        confine=powers.inline_bundle,
        body_bytes=limits.FILE_BYTES,
    )
    def activate(self, path: Source) -> BundleVersion:
        """Put a bundle in force, in place of any other version of it: a folder, a file or a mapping."""
        from narrowgate.graph.audit.bundle_versions import describe_version

        engine = self._engine
        bundle = read_bundle(path)  # checks go on meanwhile
        with engine.reading() as now:
            try:
                GapSearch(engine.graph, now).check_bundle(bundle)
                with engine.writing("activate") as draft:
                    keep(draft, bundle)
                    writes.replace(draft, activation(draft, bundle))
            except InvalidInput as error:
                raise locate_faults(path, error.faults) from None
            return describe_version(engine.graph, engine.history, bundle, now)

    @Operation("POST /v1/bundles/rollback", ADMIN)
    def rollback(self, bundle_id: str, version: str) -> BundleVersion:
        """Put back in force a version that the store keeps."""
        from narrowgate.graph.audit.bundle_versions import describe_version

        engine = self._engine
        with engine.reading() as now:
            with engine.writing("activate") as draft:
                bundle = active.kept_bundle(draft.graph, parse_label(bundle_id), parse_label(version))
                if bundle is None:
                    raise InvalidInput(f"the store has no version {quoted(version)} of {quoted(bundle_id)}")
                writes.replace(draft, activation(draft, bundle))
            return describe_version(engine.graph, engine.history, bundle, now)

    @Operation("POST /v1/bundles/deactivate", ADMIN)
    def deactivate(self, bundle_id: str) -> None:
        with self._engine.writing("deactivate") as draft:
            writes.end_named(draft, "activates", parse_label(bundle_id), "active bundle")

    @Operation("GET /v1/bundles", READER)
    def bundles(self) -> list[BundleVersion]:
        """Every version that was ever in force, oldest first."""
        from narrowgate.graph.audit.bundle_versions import list_versions

        engine = self._engine
        with engine.reading() as now:
            return list_versions(engine.graph, engine.history, now)


def _comment(comment: object) -> str | None:
    if comment is None:
        return None
    if not isinstance(comment, str) or len(comment) > limits.COMMENT_LENGTH:
        raise InvalidInput(f"a comment is text, of at most {limits.COMMENT_LENGTH} characters")
    if any(unicodedata.category(c) in ("Cc", "Cs") and c not in "\t\r\n" for c in comment):
        raise InvalidInput("a comment holds no control characters but tabs and line breaks")
    return comment.replace("\r\n", "\n").strip() or None


def id_of(thing: object) -> str:
    return parse_label(getattr(thing, "id", thing))


def one_of(value: object, what: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInput(f"the {what} is one of {', '.join(choices)}, and not {quoted(value)}")
    return choices[choices.index(value)]
