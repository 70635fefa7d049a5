"""What a credential fixes about a call, beyond its role: who acts, in which task, and who approves."""

import pydantic_core

from narrowgate.api.gate.base import GateBase
from narrowgate.graph.base import limits
from narrowgate.graph.base.caller import FORBIDDEN, Caller, TokenClaims
from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.names import parse_label, parse_task_id
from narrowgate.graph.base.values import Json
from narrowgate.graph.core.holders import holder_fault
from narrowgate.graph.rights.real_paths import REAL_PATHS
from narrowgate.loaders.inline import require_inline_bundle, require_inline_model

_FROM_THE_RUNTIME = ("facts", "pattern", "charge")
_RESTRICTING = ("leads", "links", "ignores_case")  # of the disk; the rest can let a search or a write pass


def as_itself(token: TokenClaims, arguments: Json, agent: str = "subject") -> None:
    for name in _FROM_THE_RUNTIME:
        if arguments.get(name) not in (None, {}):
            raise Refused(FORBIDDEN, f"only the runtime supplies {name}, and a task token cannot")
    _fix(arguments, agent, token.agent, "this token")
    _fix(arguments, "task", token.task, "this token")


def as_subject(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if caller.token is not None:
        as_itself(caller.token, arguments)


def in_own_task(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if caller.token is not None:
        _fix(arguments, "task", caller.token.task, "this token")


def asking_terms(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if caller.token is not None:
        _refuse_from_token(arguments, "server")
        as_itself(caller.token, arguments)


def beginning(gate: GateBase, caller: Caller, arguments: Json) -> None:
    """An agent's guard may say where its paths lead, which can only take a right away."""
    if caller.token is None:
        return
    _refuse_from_token(arguments, "address")
    disk = _facts_without_plan(arguments).pop(REAL_PATHS, None)
    as_itself(caller.token, arguments)
    if isinstance(disk, dict):
        arguments["facts"] = {REAL_PATHS: {key: disk[key] for key in _RESTRICTING if key in disk}}


def reporting(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if (token := caller.token) is None:
        return
    from narrowgate.graph.engine.enforcing import caller_of

    # The same answer whether or not the decision exists.
    if caller_of(gate._engine, parse_label(arguments.get("decision_id"))) != (token.agent, token.task):
        raise Refused(FORBIDDEN, f"this token reports only on the calls of {token.task}")
    if _facts_without_plan(arguments).keys() - {"output"}:
        _refuse_from_token(arguments, "facts")


def _facts_without_plan(arguments: Json) -> Json:
    """An agent's steps are judged as single calls, or a new plan would get round a reviewer's rejection."""
    facts = arguments.get("facts")
    if not isinstance(facts, dict):
        return {}
    if "plan" in facts and facts.get("approval_binding") == [None, facts["plan"]]:
        del facts["plan"], facts["approval_binding"]
    return facts


def as_giver(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if caller.token is not None:
        _refuse_from_token(arguments, "returns")
        as_itself(caller.token, arguments, "by")


def filtering(gate: GateBase, caller: Caller, arguments: Json) -> None:
    """Each resource is a logged decision on all the arguments, for which other checks wait."""
    if caller.token is None:
        return
    as_itself(caller.token, arguments)
    resources = arguments.get("resources")
    count = len(resources) if isinstance(resources, list | dict) else 1
    if count > limits.BATCH_CHECKS:
        raise InvalidInput(f"the list is over the limit of {limits.BATCH_CHECKS} resources for a task token")
    if count * len(pydantic_core.to_json(arguments.get("args"))) > limits.BODY_BYTES:
        most = f"{limits.BODY_BYTES // 2**20} MiB"
        raise InvalidInput(
            f"args, counted once for each resource, are over the limit of {most} for a task token"
        )


def closing(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if (token := caller.token) is None:
        return
    _refuse_from_token(arguments, "result")
    task = arguments["task"] = token.task if arguments.get("task") is None else arguments["task"]
    with gate._engine.reading():
        node = gate._engine.find_task(parse_task_id(task))
    # The same answer whether or not the task exists.
    if node is None or token.task not in (hop.id for hop in node.chain):
        raise Refused(FORBIDDEN, f"this token closes only {token.task} and the tasks below it")


def reviewing(gate: GateBase, caller: Caller, arguments: Json) -> None:
    """Approvals show the arguments of calls, which someone who has left may no longer read."""
    if caller.role != "reviewer":
        return
    with gate._engine.reading() as now:
        fault = holder_fault(gate._engine.graph, (str(caller.principal),), now)
    if fault:
        raise Refused(FORBIDDEN, fault[1])


def answering(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if caller.principal is None:
        raise Refused(FORBIDDEN, "only a key that was made with a principal can answer approvals")
    _fix(arguments, "by", caller.principal, "this key" if caller.key else "this sign-in")


def inline_model(gate: GateBase, caller: Caller, arguments: Json) -> None:
    """Gate would take text for a path, and read a file of the server's."""
    if "source" in arguments:
        require_inline_model(arguments["source"])


def inline_bundle(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if "path" in arguments:
        require_inline_bundle(arguments["path"])


def _refuse_from_token(arguments: Json, name: str) -> None:
    if arguments.get(name) is not None:
        raise Refused(FORBIDDEN, f"only the runtime supplies {name}, and a task token cannot")


def _fix(arguments: Json, name: str, value: str, holder: str) -> None:
    if arguments.get(name) not in (None, value):
        raise Refused(FORBIDDEN, f"with {holder}, {name} is {value}")
    arguments[name] = value
