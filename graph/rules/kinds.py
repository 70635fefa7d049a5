"""Every kind of rule. A new one is a file in this folder, and its name in `KINDS`."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.bundles.active import Bound, active_bundles, binding
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.core.decide import call_of
from narrowgate.graph.core.restriction import Reads, Restriction
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rules.approvals import Approvals
from narrowgate.graph.rules.budgets import Budgets
from narrowgate.graph.rules.egress import Egress
from narrowgate.graph.rules.facts import Facts
from narrowgate.graph.rules.history import HISTORY, HistoryRules
from narrowgate.graph.rules.labels import LABELS, Labels
from narrowgate.graph.rules.predicates import Predicates
from narrowgate.graph.rules.repeats import Repeats
from narrowgate.graph.rules.table import ToolTable
from narrowgate.graph.rules.targets import Targets

# In the order in which their denials count. The last answers all that have asked for an approval.
KINDS = (Predicates, Repeats, HistoryRules, Budgets, Egress, Labels, Targets, Approvals)
_BUNDLE_BY_BUNDLE = (ToolTable, Facts)  # before the others


@lru_cache(maxsize=1024)
def restrictions_for(bound: Bound) -> tuple[Restriction, ...]:
    first = [kind((one,)) for one in bound for kind in _BUNDLE_BY_BUNDLE]
    return (*first, *(kind(bound) for kind in KINDS if bound or not kind.needs_bundle))


WITHOUT_BUNDLES = restrictions_for(())


def reads(bundles: Sequence[Bundle], action: str) -> Reads:
    """All that may be read for this tool, whomever the bundles bind."""
    return _reads(tuple(bundles), action)


@lru_cache(maxsize=4096)
def _reads(bundles: tuple[Bundle, ...], action: str) -> Reads:
    each = [r.reads(action) for r in restrictions_for(tuple((bundle, ()) for bundle in bundles))]
    args, facts, ledger = zip(*each, strict=True)
    args_read, facts_read = (None if None in names else frozenset().union(*names) for names in (args, facts))
    return Reads(args_read, facts_read, any(ledger))


def without_first_try(
    read: Callable[[str], Json | None], decision_id: str, seen: Json
) -> Callable[[str], Json | None]:
    """The ledger for a request that is sent again. `seen` is what its first decision saw of it.

    Its own charges, key and labels must not count against it. What its run has done since must.
    """

    def reading(key: str) -> Json | None:
        if key.startswith(LABELS):
            labels = (read(key) or {}).items()
            return {label: source for label, source in labels if source.get("decision") != decision_id}
        return seen[key] if key in seen and not key.startswith(HISTORY) else read(key)

    return reading


def permitted_tools(
    graph: TenantGraph, tools: list[str], subject: str, task: TaskNode | None, labels: Iterable[str] = ()
) -> list[str]:
    """Without those that some restriction always denies."""
    try:
        restrictions = restrictions_for(binding(active_bundles(graph), subject, task))
    except MALFORMED:
        return []
    calls = (call_of(graph, Request(subject, tool, None, None, {}, {}, None), task, ()) for tool in tools)
    held = tuple(labels)
    calls = (call._replace(labels=held) for call in calls)
    return [call.action for call in calls if not any(r.rules_out(graph, task, call) for r in restrictions)]
