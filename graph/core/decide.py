"""The one place where a request becomes an answer: the walk, then the restrictions.

It reads no clock, and no store but through the ledger and the keyed digest that it is handed, so a past
decision can be run again from its record.
"""

import logging
import traceback
from collections.abc import Callable, Sequence
from typing import NamedTuple

from narrowgate.graph.base.digests import Digests
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.records import FlowRecord
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import Allowance, TooComplex
from narrowgate.graph.core.ledger import Ledger
from narrowgate.graph.core.restriction import STRICTNESS, Call, Case, Restriction
from narrowgate.graph.core.walk import GRANTED, OUT_OF_STEPS, Verdict, walk, walk_to_task
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph

CHECK = "check"
AUTHORIZE = "authorize"
CHECKPOINT = "checkpoint"
FAULTS = ("internal_error", "policy_error")  # of the walk, and of the restrictions

RULES_VERSION = 2
"""In each record. Raise it in a release that decides any request otherwise than the one before."""

_log = logging.getLogger("narrowgate")


class Occasion(NamedTuple):
    """Why a request is decided, and what its caller brings besides."""

    kind: str = CHECK
    charge: dict[str, str] | None = None
    checkpoint: str | None = None
    walked: Verdict | None = None  # what the walk gives, where the caller knows that already
    # These two are for a replay, which has no key and no vouched values.
    digests: Digests | None = None
    recorded_flow: FlowRecord | None = None


CHECKING, AUTHORIZING = Occasion(CHECK), Occasion(AUTHORIZE)


def decide(
    graph: TenantGraph,
    request: Request,
    task: TaskNode | None,
    now: int,
    restrictions: Sequence[Restriction],
    read_ledger: Callable[[str], Json | None],
    occasion: Occasion,
) -> tuple[Verdict, Case | None]:
    """The call is allowed only if the verdict is `GRANTED` and the case, if there is one, goes ahead.

    `task` is the one that the request names, ended or not, or None if there is no such task.
    """
    kind, charge, checkpoint, walked, digests, recorded_flow = occasion
    verdict, case = None, None
    try:
        if checkpoint is None:
            verdict = walked or walk(graph, request, task, now, demand_fields=kind == AUTHORIZE)
        else:
            verdict = walk_to_task(graph, request, task, now)
        if verdict.reason == GRANTED:
            for restriction in restrictions:
                if kind != CHECK or restriction.concerns(graph, request, task):
                    call = call_of(graph, request, task, verdict.resources)
                    ledger, digests = Ledger(read_ledger), digests or Digests(graph.digest)
                    case = Case(
                        graph, request, task, now, call, ledger, digests, checkpoint, charge, recorded_flow
                    )
                    with Allowance():
                        judge(case, restrictions)
                    break
        return verdict, case
    except TooComplex:
        return OUT_OF_STEPS, case
    except Unavailable:
        raise
    except Exception as error:
        return fault("internal_error" if verdict is None else "policy_error", error), case


def call_of(graph: TenantGraph, request: Request, task: TaskNode | None, resources: tuple[str, ...]) -> Call:
    run = (task.principal, task.environment) if task else (request.subject, "production")
    tool = graph.tools.get(request.action)
    return Call(request.action, resources, request.args, request.facts, *run, tool.mode if tool else None)


def judge(case: Case, restrictions: Sequence[Restriction]) -> None:
    """The first of the strictest findings decides. A denial ends the hearing, so no review lifts one."""
    for restriction in restrictions:
        if case.checkpoint is not None and not restriction.at_checkpoints:
            continue
        for finding in restriction.judge(case):
            case.findings.append(finding)
            is_stricter = case.decisive is None or STRICTNESS[finding.outcome] > STRICTNESS[case.outcome]
            if (is_stricter and finding[:2] != ("allow", "audited")) or finding.is_review:
                case.decisive = finding
            if finding.outcome == "deny":
                return


def fault(reason: str, error: Exception) -> Verdict:
    """The denial for a bug. Its traceback is logged without the error's text, which may quote a secret."""
    message = f"the request could not be decided ({type(error).__name__})"
    frames = "".join(traceback.format_tb(error.__traceback__))
    _log.error("%s, so it is denied\nTraceback (most recent call last):\n%s", message, frames.rstrip())
    return Verdict(reason, message)
