"""Gate's calls for enforcers. `begin_call` and `finish_call` are all that a guarded call takes."""

from collections.abc import Sequence
from typing import Any

from narrowgate.api.gate import powers, prepare
from narrowgate.api.gate.base import GateBase
from narrowgate.api.gate.checks import Values
from narrowgate.api.gate.policy import CHECKPOINT_BYTES, attempt_at, id_of, one_of, parse_request_id
from narrowgate.api.wire.operation import AGENT, Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.flow import UNTRUSTED
from narrowgate.graph.base.names import parse_label, parse_task_id
from narrowgate.graph.base.request import parse_request
from narrowgate.graph.base.task import Task
from narrowgate.graph.base.terms import Begun, Finished, Objection, Terms
from narrowgate.graph.base.values import Json, parse_object
from narrowgate.graph.changes.flow import phrases_of
from narrowgate.graph.changes.flow_specs import VouchSpec


def _is_of_that_call(finished: Finished, sent: Json) -> None:
    if finished.decision.id != sent["decision_id"]:
        raise ValueError("the answer is to another question")


class EnforcerCalls(GateBase):
    @Operation(
        "POST /v1/calls/begin", AGENT, confine=powers.beginning, prepare=prepare.question, is_repeatable=True
    )
    def begin_call(
        self,
        subject: str,
        action: str,
        task: str | Task | None = None,
        args: Values = None,
        *,
        facts: Values = None,
        trace_id: str | None = None,
        address: str | None = None,
        paths_ref: str | None = None,
        applies: Sequence[str] = (),
        has_resolver: bool = False,
        objection: Values = None,
        preview: bool = False,
        request_id: str | None = None,
    ) -> Begun:
        """`terms` and `authorize` in one, with the credential's facts added. `preview` only checks.

        `address` is the URL of the tool's server; with none, `paths_ref` says what was looked up on the disk.
        `applies` names the constraints that the enforcer can apply, and `has_resolver` says that it can fetch
        a credential. With an `objection`, a `reason` and a `message`, the call is logged and refused.
        """
        from narrowgate.graph.engine import enforcing

        request = parse_request(subject, action, None, task, args, facts, trace_id)
        if not isinstance(address, str | None):
            raise InvalidInput("address is the URL of the tool's server")
        enforcer = enforcing.Enforcer(
            _server(request.facts.get("mcp_server")),
            address,
            paths_ref,
            _names(applies),
            has_resolver is True,
            _objection(objection),
        )
        attempt = attempt_at(request_id, "begin_call", request, address, applies)
        return enforcing.begin(self._engine, request, enforcer, spends=not preview, attempt=attempt)

    @Operation(
        "POST /v1/calls/finish",
        AGENT,
        confine=powers.reporting,
        prepare=prepare.question,
        verify=_is_of_that_call,
        body_bytes=CHECKPOINT_BYTES,
        is_repeatable=True,
    )
    def finish_call(
        self,
        decision_id: str,
        status: str,
        *,
        evidence: Values = None,
        answered: bool = False,
        args: Values = None,
        facts: Values = None,
        applies: Sequence[str] = (),
        objection: Values = None,
        result: Any = None,
        request_id: str | None = None,
    ) -> Finished:
        """`complete` and, given `facts`, the `output` checkpoint, in one transaction. It may be repeated.

        `args` are the call's, as the log may hide them. A read that is `unknown` is recorded as `failed`.
        An `objection` logs that the enforcer withheld the result. `result` is as in `complete`.
        """
        from narrowgate.graph.engine import enforcing

        return enforcing.finish(
            self._engine,
            id_of(decision_id),
            one_of(status, "status", ("succeeded", "failed", "unknown")),
            evidence=parse_object(evidence, "evidence"),
            answered=answered is True,
            args=args,
            facts=facts,
            applies=_names(applies),
            objection=_objection(objection),
            result=result,
            request_id=None if request_id is None else parse_request_id(request_id),
        )

    @Operation("POST /v1/terms", AGENT, confine=powers.asking_terms, prepare=prepare.question)
    def terms(
        self, subject: str, action: str | None, task: str | Task | None = None, *, server: str | None = None
    ) -> Terms:
        """The catalog entry and credential for a tool, or for listing an MCP server. It allows nothing."""
        from narrowgate.graph.engine import enforcing

        request = parse_request(subject, "any" if action is None else action, None, task)
        request = request._replace(action="") if action is None else request
        return enforcing.read_terms(self._engine, request, _server(server))

    @Operation("POST /v1/tasks/history", AGENT, confine=powers.in_own_task)
    def note_history(
        self,
        task: str | Task,
        *,
        prompt: str | None = None,
        follows_answer: bool = False,
        is_untrusted: bool = False,
        results: Sequence[str] = (),
        calls: Sequence[str] = (),
    ) -> None:
        """Tell data flow what a model is shown, and the ids of the tool `calls` that it makes.

        An id in `results` that is no call of this run adds `untrusted`. A `prompt` becomes the request of
        a person's root task, unless it has one or has called an untrusted tool. A later one does if it
        follows the model's answer. An empty one only makes the next a later one. `is_untrusted` says
        that more came with it, such as an attachment.
        """
        from narrowgate.graph.engine import conversations, vouching

        if not isinstance(prompt, str | None):
            raise InvalidInput("prompt is the user's message, as text")
        engine, task_id, ids = self._engine, parse_task_id(task), (_call_ids(results), _call_ids(calls))
        phrases = phrases_of(engine.graph, VouchSpec(request=prompt).request) if prompt else None
        with engine.writing("note_history") as draft:
            node = engine.known_task(task_id)
            if draft.graph.flow:
                if is_untrusted:
                    vouching.vouch(engine, draft, node, VouchSpec(labels=[UNTRUSTED]))
                if prompt is not None and not node.above:
                    conversations.note_prompt(engine, draft, node, prompt, follows_answer is True, phrases)
                conversations.note_calls(engine, draft, node, *ids)

    @Operation("POST /v1/decisions/report", AGENT, confine=powers.reporting)
    def report(self, decision_id: str | Decision, status: str, *, evidence: Values = None) -> None:
        """Log that an enforcer `refused` what was decided, or that a plan stopped there, `partial`.

        It changes no later decision; `complete` does that.
        """
        from narrowgate.graph.engine import enforcing

        status = one_of(status, "status", ("refused", "partial"))
        enforcing.report(self._engine, id_of(decision_id), status, parse_object(evidence, "evidence"))


def _call_ids(given: object) -> list[str]:
    if not isinstance(given, list | tuple) or len(given) > limits.NAMED_VALUES:
        raise InvalidInput(f"calls and results are lists of at most {limits.NAMED_VALUES} ids")
    return list(map(parse_label, given))


def _server(name: object) -> str | None:
    return None if name is None else parse_label(name)


def _names(applies: object) -> Sequence[str]:
    if not isinstance(applies, list | tuple) or not all(isinstance(name, str) for name in applies):
        raise InvalidInput("applies is a list of the names of constraints")
    return applies


def _objection(given: object) -> Objection | None:
    if given is None:
        return None
    fields = parse_object(given, "objection")
    if {name: type(value) for name, value in fields.items()} != {"reason": str, "message": str}:
        raise InvalidInput("an objection has a reason and a message, both text")
    return Objection(**fields)
