"""What a change does: whether it widens anything, and what else it touches."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from decimal import Decimal
from functools import cache
from itertools import islice

from narrowgate.graph.analysis.diff.differences import Differences
from narrowgate.graph.analysis.diff.flow import loosened_flow
from narrowgate.graph.analysis.diff.policy import changed_bundles, loosened, new_reviewers
from narrowgate.graph.analysis.diff.widening import ReadLedger, WideningSearch, is_more_lenient
from narrowgate.graph.analysis.results import Diff, Flip
from narrowgate.graph.audit.edge_text import edge_line, shown_edge
from narrowgate.graph.audit.logged import logged_decisions
from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import to_json
from narrowgate.graph.bundles.active import binding
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.changes.profiles import add_stand_ins
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.placeholders import may_have_placeholders
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.store.history import History

_HAD_NO_LIVE_TASK = ("unknown_task", "task_closed", "task_expired")


def compare(
    old: TenantGraph,
    new: TenantGraph,
    now: int,
    read_ledger: ReadLedger,
    history: History | None = None,
    *,
    vouched: Sequence[str] = (),
) -> Diff:
    """Both graphs are copies, and are spoilt. With `history`, its logged decisions are tried too.

    `vouched` says where the new model's tasks vouch for more, which the graphs do not show.
    """
    for graph in (old, new):
        add_stand_ins(graph, now)
    changes, bundles = Differences(old, new, now), changed_bundles(old, new)
    # Two files may give one version of a bundle different content.
    rewritten = [
        f"bundle {a.id} version {a.version}" for a, b in bundles if a and b and a.version == b.version
    ]
    added = [*_lines(changes.added), *sorted(changes.tasks & changes.new_tasks.keys()), *rewritten]
    ended = [*_lines(changes.ended), *sorted(changes.tasks & changes.old_tasks.keys()), *rewritten]
    flow, doubts = loosened_flow(changes)
    flow += vouched if old.flow and new.flow else ()
    if not (added or ended or flow):
        return Diff("no_change", [], [], [], [], [], [], [], [])
    tasks = _touched_tasks(changes, [bundle for pair in bundles for bundle in pair if bundle])
    flips, incomplete = _flips(changes, history) if history else ([], [])

    policy = [why for pair in bundles if (why := loosened(*pair))]
    tools = {
        name: why
        for name in sorted(changes.tools)
        if (why := _reshaped(old.tools.get(name), new.tools.get(name)))
    }
    undecided = [
        *policy,
        *tools.values(),
        *_relations(changes),
        *new_reviewers(changes),
        *_task_terms(changes),
        *_own_names_let_in(changes),
        *doubts,
    ]
    search = WideningSearch(changes, read_ledger, set(new.tools if policy else tools))
    search.run()
    undecided += search.doubts
    if search.is_cut_short:
        incomplete.append(f"the search stopped after {limits.WIDENINGS_SHOWN} widenings; there may be more")
    lifted = list(search.lifted.values())
    return Diff(
        "widens" if search.widenings or lifted or flow else "undecided" if undecided else "no_widening",
        *(added, ended, search.widenings, lifted, undecided, flips, tasks, incomplete, flow),
    )


def _lines(edges: Iterable[Edge]) -> list[str]:
    return [edge_line(shown_edge(edge)) for edge in edges]


def _reshaped(old: Tool | None, new: Tool | None) -> str | None:
    """What of a tool changed, of the things that the search does not compare."""
    if old is None or new is None:
        return None
    parts = {
        "its resource template": old.spec.get("resource") != new.spec.get("resource"),
        "the arguments that it takes": old.args is not None
        and (new.args is None or not new.args <= old.args),
        "its mode": new.mode != old.mode and (new.mode == "read" or old.mode == "write"),
        "what it charges": not old.charges.items() <= new.charges.items(),
        "its relation's context": bool(new.requires) and old.context != new.context,
    }
    changed = [part for part, differs in parts.items() if differs]
    return f"the tool {new.name} changed in {listing(changed)}" if changed else None


def _relations(changes: Differences) -> Iterator[str]:
    if changes.new.graph.relations.definition is None:
        return
    if changes.of("defines"):
        yield "the relation model changed"
    elif changes.of("tuple") and not changes.related_tools:
        yield "tuples changed, but no tool requires a relation, so no call shows what they now give"


def _own_names_let_in(changes: Differences) -> Iterator[str]:
    """Whoever joins later may have the very name that a new grant spells out."""

    def exclusions(edges: list[Edge]) -> dict[tuple[str, str, str], Edge]:
        return {
            (edge.source, name, excluded): edge
            for edge in edges
            if edge.relation == "grant" and may_have_placeholders(edge.data)
            for name, constraint in GrantOrBan(edge).args.items()
            for level in (constraint, constraint.each)
            if level and may_have_placeholders(excluded := to_json(level.spec.get("none_of")))
        }

    kept = exclusions(changes.added)
    for key, edge in exclusions(changes.ended).items():
        if key not in kept and any(added.relation == "grant" for added in changes.added):
            yield f"grant {edge.label} no longer keeps a principal's own name out of {key[1]}"


def _task_terms(changes: Differences) -> Iterator[str]:
    """What lets a task do more in the long run, though its next call is answered the same."""
    for name in sorted(changes.tasks & changes.old_tasks.keys() & changes.new_tasks.keys()):
        old, new = changes.old_tasks[name], changes.new_tasks[name]
        terms = {
            "a larger budget": any(
                key not in new.budget or Decimal(new.budget[key]) > Decimal(limit)
                for key, limit in old.budget.items()
            ),
            "more handoffs": new.max_handoffs > old.max_handoffs
            or new.allow_same_scope > old.allow_same_scope,
            "fewer labels": not {*old.edge.carried().get("labels", ())}
            <= {*new.edge.carried().get("labels", ())},
            "no seal, or other answers": old.edge.carried().get("returns")
            not in (None, new.edge.carried().get("returns")),
            "another run to continue": old.edge.carried().get("continues")
            != new.edge.carried().get("continues"),
            "another chain, origin, environment or pattern": _as_policy_sees(old) != _as_policy_sees(new),
        }
        if looser := [term for term, holds in terms.items() if holds]:
            yield f"{name} has {' and '.join(looser)}"


def _as_policy_sees(task: TaskNode) -> object:
    return task.principal, task.environment, [(h.id, h.agent, h.origin, h.pattern) for h in task.chain]


def _touched_tasks(changes: Differences, bundles: list[Bundle]) -> list[str]:
    is_flow_changed = bool(changes.of("restricts"))

    def is_touched(task: TaskNode) -> bool:
        if (
            is_flow_changed
            or binding(bundles, task.agent, task)
            or changes.tools_for(task.holders) & task.scope.by_action.keys()
        ):
            return True
        for action in task.scope.by_action if changes.moved else ():
            needs = changes.new.needs(Chain(task.agent, task, passing_on=True), action, changes.now)
            layers = (needs.bans, *needs.layers.values()) if needs else ()
            if any(changes.is_shifted(permission) for layer in layers for permission in layer.values()):
                return True
        return False

    return sorted(changes.tasks.union(name for name, task in changes.new_tasks.items() if is_touched(task)))


def _flips(changes: Differences, history: History) -> tuple[list[Flip], list[str]]:
    """Each call is decided under today's graph and the new one, at its own time and with what it had spent.

    Newest first, and with notes on what was left out.
    """
    old, new = changes.old.graph, changes.new.graph

    @cache
    def tasks(name: str) -> tuple[TaskNode | None, TaskNode | None]:
        """As it was while it ran, since a task that is over shows what the next like it will meet."""
        task = history.find_task(old, name)
        if task is None:
            return None, None
        before, after = copy(task), copy(task)
        before.closed, before.expired = None, False
        after.closed, after.expired = name if name in changes.tasks else None, False
        return before, after

    flips, hidden = [], 0
    decisions = logged_decisions(history, newest_first=True)
    for logged in counted(islice(decisions, limits.DECISIONS_REPLAYED), "trying logged decisions"):
        record = logged.record
        if logged.is_malformed or record["reason"] in _HAD_NO_LIVE_TASK:
            continue
        hidden += logged.is_redacted or bool(record.get("digested"))
        then, now = tasks(record["task"]) if record["task"] else (None, None)
        before, after = logged.decide(old, then).record, logged.decide(new, now).record
        if is_more_lenient(after, before) or is_more_lenient(before, after):
            whose = (
                record["subject"],
                record["task"],
                record["action"] or f"checkpoint {record['checkpoint']}",
            )
            flips.append(Flip(logged.id, *whose, record["resources"], before["outcome"], after["outcome"]))
    notes = []
    if hidden:
        notes.append(f"logged decisions whose arguments are hidden may flip otherwise than shown: {hidden}")
    if next(decisions, None):
        notes.append(f"only the latest {limits.DECISIONS_REPLAYED:,} logged decisions were tried")
    return flips, notes
